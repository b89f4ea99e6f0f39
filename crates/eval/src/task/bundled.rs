//! The tasks that come in the binary.

use include_dir::{Dir, DirEntry, File, include_dir};
use memchr::memmem;

use crate::files::{Entry, Tree, is_litter};

static TASKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/tasks");
/// A shorter file could by chance equal bytes that the program needs.
const DISTINCT_BYTES: usize = 64;

pub fn names() -> Vec<&'static str> {
    TASKS.dirs().filter_map(|folder| folder.path().to_str()).filter(|name| !is_litter(name)).collect()
}

fn files(folder: &'static Dir<'_>) -> Vec<&'static File<'static>> {
    let within = |entry: &'static DirEntry<'_>| match entry {
        DirEntry::Dir(inner) => files(inner),
        DirEntry::File(file) => vec![file],
    };
    folder.entries().iter().flat_map(within).collect()
}

pub fn named(name: &str) -> Option<Tree> {
    let folder = TASKS.get_dir(name).filter(|_| names().contains(&name))?;
    let entry = |file: &File<'_>| {
        let path = file.path().to_str()?.strip_prefix(name)?.strip_prefix('/')?;
        (!path.split('/').any(is_litter)).then(|| (path.to_owned(), Entry::plain(file.contents())))
    };
    Some(Tree(files(folder).into_iter().filter_map(entry).collect()))
}

/// Blanks the tasks in a copy of this program. As Stow's engine it runs inside the candidate's sandbox,
/// where the model could otherwise read prompts, graders and solutions out of it.
pub fn erase_bundled(program: &mut [u8]) {
    let mut texts: Vec<_> = files(&TASKS).into_iter().map(File::contents).collect();
    // The longest first, since one file may hold another.
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    for text in texts.into_iter().filter(|text| text.len() >= DISTINCT_BYTES) {
        for start in memmem::find_iter(program, text).collect::<Vec<_>>() {
            program[start..start + text.len()].fill(b' ');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_program_keeps_no_grader_prompt_or_solution() {
        let mut program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let held = |program: &[u8]| {
            let is_held = |file: &&File<'_>| memmem::find(program, &file.contents()[10..60]).is_some();
            files(&TASKS).into_iter().filter(is_held).count()
        };
        assert_eq!(held(&program), files(&TASKS).len());
        erase_bundled(&mut program);
        assert_eq!(held(&program), 0);
    }
}
