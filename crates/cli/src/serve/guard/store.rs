//! Stow's folder in a guarded workspace.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use stow_core::GUARD_FOLDER;

/// Far more than Stow writes to any file here.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Store(PathBuf);

impl Store {
    pub fn of(workspace: &Path) -> Self {
        Self(workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned()).join(GUARD_FOLDER))
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    /// Creates the file if need be, and leaves its content as it is.
    pub fn open(&self, name: &str) -> io::Result<File> {
        let path = self.0.join(name);
        self.prepare(&path)
            .and_then(|()| File::options().read(true).write(true).create(true).truncate(false).open(&path))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// A checked-out repository could hold links here, which would turn Stow's writes on other files.
    fn prepare(&self, path: &Path) -> io::Result<()> {
        let is = |path: &Path, wanted: fn(&fs::Metadata) -> bool| match fs::symlink_metadata(path) {
            Ok(found) if wanted(&found) => Ok(true),
            Ok(_) => Err(io::Error::other("a link or another kind of file is in the way")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        };
        if !is(&self.0, fs::Metadata::is_dir)? {
            match fs::create_dir(&self.0) {
                // Another host got there first.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created.and_then(|()| fs::write(self.0.join(".gitignore"), "*\n"))?,
            }
        }
        is(path, fs::Metadata::is_file).map(drop)
    }
}

pub fn read(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// One write, so that a kill leaves the old content or the new. Spaces cover the rest of the old.
pub fn rewrite(mut file: &File, text: &str) -> io::Result<()> {
    let padding = file.metadata()?.len().min(MAX_BYTES).saturating_sub(text.len() as u64);
    file.rewind()?;
    file.write_all([text, &" ".repeat(padding as usize)].concat().as_bytes())?;
    file.set_len(text.len() as u64)
}
