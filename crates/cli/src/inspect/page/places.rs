//! A page is made to be passed on, so it names projects without saying whose they are or where.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

/// A home folder on any system, and the account that it is named for.
static HOME: LazyLock<Regex> = stow_core::pattern!(
    r"(?i)(?:^|[\\/])(?:home|users|documents and settings)[\\/]+([^\\/]+)|^/(root)(?:/|$)"
);

/// Takes the logs' paths out of a report, and gives each project the last part of its folder for a name.
pub fn without_places(mut summary: Value) -> Value {
    let Value::Object(projects) = summary["projects"].take() else { return summary };
    let names = names(projects.keys());
    for session in summary["sessions"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        session.remove("path");
        let name = session["project"].as_str().and_then(|folder| names.get(folder));
        session["project"] = name.cloned().into();
    }
    summary["projects"] = projects.into_iter().map(|(folder, bill)| (names[&folder].clone(), bill)).collect();
    summary
}

fn names<'a>(folders: impl Iterator<Item = &'a String> + Clone) -> HashMap<String, String> {
    let own = std::env::home_dir().and_then(|home| Some(home.file_name()?.to_string_lossy().into_owned()));
    let named = folders.clone().flat_map(|folder| HOME.captures_iter(folder));
    let accounts: BTreeSet<_> = named
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()))
        .chain(own)
        .collect();
    // Reversed, so that `anna` is tried before `ann`.
    let any_account =
        accounts.iter().rev().map(|account| regex::escape(account)).collect::<Vec<_>>().join("|");
    let account = RegexBuilder::new(&any_account).case_insensitive(true).build();
    let mut counts = HashMap::new();
    let name = |folder: &String| {
        let last = folder.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default();
        let name = match &account {
            _ if accounts.is_empty() => last.to_owned(),
            Ok(account) => account.replace_all(last, "~").into_owned(),
            Err(_) => "project".to_owned(),
        };
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        (folder.clone(), if *count > 1 { format!("{name} ({count})") } else { name })
    };
    folders.map(name).collect()
}
