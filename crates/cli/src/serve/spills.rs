//! Reads the host's spill files, and nothing else, whatever path a tool's output names.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};
use stow_core::SpillStore;

use super::protocol::SpillOwners;

const MAX_BYTES: u64 = 64 << 20;
const GONE: &str = "its file is gone";

pub struct Spills<'a> {
    pub session: &'a str,
    pub temp: &'a Path,
    pub owners: &'a SpillOwners,
}

/// The host's name for a session's spill folder.
pub fn folder_of(session: &str) -> String {
    format!("session-{}", hex::encode(&Sha256::digest(session)[..6]))
}

impl Spills<'_> {
    /// Each host process makes a root of its own in the temporary folder, unless one is configured.
    fn is_root(&self, root: &Path) -> bool {
        let is =
            |known: &Path, path: Option<&Path>| known.canonicalize().is_ok_and(|known| Some(&*known) == path);
        let is_default =
            root.file_name().and_then(OsStr::to_str).is_some_and(|name| name.starts_with("dsh-spill-"));
        is_default && is(self.temp, root.parent())
            || self.owners.root.as_ref().is_some_and(|known| is(known, Some(root)))
    }
}

impl SpillStore for Spills<'_> {
    fn load(&self, path: &str, inherited: bool) -> Result<String, &'static str> {
        const FOREIGN: &str = "its file is not in this session's spill folder";
        let ancestors = self.owners.ancestors.iter().map(String::as_str).filter(|_| inherited);
        let folders: Vec<_> = ancestors.chain([self.session]).map(folder_of).collect();
        let is_ours = |folder: &Path| folders.iter().any(|name| folder.file_name() == Some(name.as_ref()));

        // Checked before touching the disk, so that the answer tells nothing about other files.
        let path = Path::new(path);
        let folder = path.parent().filter(|folder| folder.is_absolute() && is_ours(folder)).ok_or(FOREIGN)?;
        let folder = folder.canonicalize().map_err(|_| GONE)?;
        if !is_ours(&folder) || !folder.parent().is_some_and(|root| self.is_root(root)) {
            return Err(FOREIGN);
        }
        let path = folder.join(path.file_name().ok_or(FOREIGN)?);
        match fs::symlink_metadata(&path).map_err(|_| GONE)? {
            metadata if !metadata.is_file() => Err("its file is not a regular file"),
            metadata if metadata.len() > MAX_BYTES => {
                Err("its file is over 64 MiB; read or grep it by its path")
            }
            _ => fs::read_to_string(&path).map_err(|_| "its file cannot be read as text"),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_regular_file_in_the_sessions_own_or_inherited_folder_is_served() {
        let temp = tempfile::tempdir().unwrap();
        let put = |root: &str, session: &str| {
            let folder = temp.path().join(root).join(folder_of(session));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("a.b.txt"), session).unwrap();
            folder.join("a.b.txt")
        };
        let owners =
            SpillOwners { root: Some(temp.path().join("configured")), ancestors: vec!["parent".into()] };
        let spills = Spills { session: "tools", temp: temp.path(), owners: &owners };
        let load = |path: &Path, inherited| spills.load(path.to_str().unwrap(), inherited);

        let (own, parents, strangers) =
            (put("dsh-spill-1", "tools"), put("dsh-spill-2", "parent"), put("dsh-spill-1", "other"));
        assert!(
            own.ends_with("session-f9d35d43770d/a.b.txt"),
            "the name that the real host gave this session's folder"
        );
        assert_eq!(load(&own, false).as_deref(), Ok("tools"));
        assert_eq!(load(&put("configured", "tools"), false).as_deref(), Ok("tools"));
        assert_eq!(load(&parents, true).as_deref(), Ok("parent"));
        assert_eq!(load(&own.with_file_name("missing"), false), Err(GONE));

        symlink(&strangers, own.with_file_name("link")).unwrap();
        let linked_folder = temp.path().join("dsh-spill-2").join(folder_of("tools"));
        symlink(strangers.parent().unwrap(), &linked_folder).unwrap();
        let climbing = own.with_file_name("..").join(folder_of("other")).join("a.b.txt");
        let refused = [
            parents,
            strangers,
            climbing,
            own.with_file_name("link"),
            linked_folder.join("a.b.txt"),
            put("elsewhere", "tools"),
            put("ws/dsh-spill-3", "tools"),
        ];
        for path in refused {
            assert!(load(&path, false).is_err_and(|reason| reason != GONE), "{}", path.display());
        }
    }
}
