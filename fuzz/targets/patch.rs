//! Any text as a patch file. An edit may be refused, but one that is made must do what it says.
#![no_main]

use std::path::Path;

use dsh_stow::Patch;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (path, config) = (Path::new("cordis.patch.yml"), serde_json::json!({"fold": false}));
    let Ok(patch) = Patch::parse(path, text) else { return };
    let installed = patch.with_stow(&config);
    let mut removed = vec![patch.without_stow()];
    if let Ok(installed) = &installed {
        let patch = Patch::parse(path, installed).unwrap();
        assert!(patch.rows().any(|row| row.name.ends_with("index.mjs")));
        removed.push(patch.without_stow());
    }
    for text in removed.into_iter().flatten() {
        assert!(!matches!(Patch::parse(path, &text).unwrap().stow_row(), Ok(Some(_))));
    }
});
