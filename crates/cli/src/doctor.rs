//! `dsh-stow doctor`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use stow_core::{ActivationMode, Reach, Reason, Session, Settings, Tool};
use stow_eval::engine_name;
use stow_log::{Body, Reader, Source, discover};
use walkdir::WalkDir;

use crate::Status;
use crate::args::Output;
use crate::home::{Home, PATCH_FILE};
use crate::inspect::write_json;
use crate::install::{ADAPTER, ID, Patch, Row, manifest, read_patch};
use crate::reasons::{describe, explain};
use crate::serve::diagnostics_path;
use crate::view::inert_line;

const PACKAGE: &str = "dsh-stow";
const REINSTALL: &str = "run `dsh-stow install`";
const READD: &str = "add this version's package with `dsh plugin add`";

pub fn run(home: &Home, output: &Output, out: &mut impl Write) -> Result<Status> {
    let packages: Vec<_> = bundles(home).filter(|(name, _)| name == PACKAGE).collect();
    // The package's own row gives way to an installed adapter.
    let mut checks: Vec<_> = match packages.is_empty() || home.adapter().exists() {
        true => vec![
            row(home),
            copy(&home.adapter(), "adapter", ADAPTER),
            copy(&home.manifest(), "manifest", &manifest()),
            engine(&home.engine(), REINSTALL),
        ],
        false => packages.iter().map(|(_, folder)| engine(&folder.join(engine_name()), READD)).collect(),
    };
    checks.extend([tool_names(home), latest_session(home)]);
    let said = checks.iter().map(|check| {
        (check.is_ok(), check.as_ref().map_or_else(|problem| format!("{problem:#}"), Clone::clone))
    });
    if output.json {
        write_json(
            out,
            &json!({"checks": said.map(|(ok, text)| json!({"ok": ok, "text": text})).collect::<Vec<_>>()}),
        )?;
    } else {
        for (is_ok, text) in said {
            writeln!(out, "{:9}{}", if is_ok { "ok" } else { "PROBLEM" }, inert_line(&text))?;
        }
    }
    Ok(if checks.iter().all(Result::is_ok) { Status::Clean } else { Status::Findings })
}

fn stow_row(home: &Home) -> Result<Option<Row>> {
    let path = home.patch();
    Patch::parse(&path, &read_patch(&path)?)?.stow_row()
}

fn row(home: &Home) -> Result<String> {
    let path = home.patch();
    let row =
        stow_row(home)?.ok_or_else(|| anyhow!("{} has no row for Stow; {REINSTALL}", path.display()))?;
    let place = format!("{}:{}", path.display(), row.line);
    let settings = Settings::parse(&row.config)
        .map_err(|cause| anyhow!("{place}: {cause}; until that is mended, Stow only recalls"))?;
    ensure!(!row.disabled, "{place}: Stow's row is disabled, so nothing that it has sealed can be recalled");
    let state =
        if settings.activation_mode == ActivationMode::Off { "switched off but for recall" } else { "on" };
    let log =
        settings.diagnostics.then(|| format!("; its diagnostic log is {}", diagnostics_path(home).display()));
    Ok(format!("{place}: Stow is {state}, with settings {}{}", row.config, log.unwrap_or_default()))
}

fn copy(path: &Path, what: &str, expected: &str) -> Result<String> {
    let text =
        fs::read_to_string(path).map_err(|error| anyhow!("{}: {error}; {REINSTALL}", path.display()))?;
    ensure!(text == expected, "{} is not this version's {what}; {REINSTALL}", path.display());
    Ok(format!("{} is this version's {what}", path.display()))
}

fn engine(path: &Path, remedy: &str) -> Result<String> {
    let run = Command::new(path).arg("--version").output();
    let run = run.map_err(|error| anyhow!("{} does not run: {error}; {remedy}", path.display()))?;
    let version = concat!("dsh-stow ", env!("CARGO_PKG_VERSION"));
    ensure!(run.stdout.trim_ascii() == version.as_bytes(), "{} is not {version}; {remedy}", path.display());
    Ok(format!("{} runs, as {version}", path.display()))
}

fn tool_names(home: &Home) -> Result<String> {
    for (plugin, source) in other_plugins(home) {
        if let Some(tool) = tool_named_in(&source) {
            bail!(
                "the plugin {plugin} ({}) appears to define the tool {tool}; where it is loaded, Stow seals nothing",
                source.display()
            );
        }
    }
    Ok("no other plugin claims a recall tool's name".to_owned())
}

/// The packages that any profile loads, each with its folder.
fn bundles(home: &Home) -> impl Iterator<Item = (String, PathBuf)> {
    home.profiles().flat_map(|folder| {
        let manifest = fs::read(folder.join("package.json")).unwrap_or_default();
        let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
        let names =
            manifest["dsh"]["profile"]["bundles"].as_array().into_iter().flatten().filter_map(Value::as_str);
        names.map(|name| (name.to_owned(), folder.join("node_modules").join(name))).collect::<Vec<_>>()
    })
}

/// The plugins that the user has added, in any profile, each with its module or package folder.
fn other_plugins(home: &Home) -> Vec<(String, PathBuf)> {
    let profiles: Vec<_> = home.profiles().collect();
    let mut plugins: Vec<_> = bundles(home).filter(|(name, _)| name != PACKAGE).collect();
    for folder in profiles.iter().chain([&home.0]) {
        // Other checks, or the host, report a file that cannot be read.
        let path = folder.join(PATCH_FILE);
        let text = read_patch(&path).unwrap_or_default();
        let rows: Vec<Row> = Patch::parse(&path, &text).map_or_default(|patch| patch.rows().collect());
        for row in rows.into_iter().filter(|row| !row.disabled && !row.name.is_empty() && row.id != ID) {
            let packages = profiles.iter().map(|profile| profile.join("node_modules"));
            let bases = packages.chain([folder.clone()]);
            plugins.extend(bases.map(|base| (row.id.clone(), base.join(&row.name))));
        }
    }
    plugins
}

fn tool_named_in(source: &Path) -> Option<&'static str> {
    let files = WalkDir::new(source).into_iter().filter_entry(|entry| entry.file_name() != "node_modules");
    let is_script =
        |path: &PathBuf| path.extension().is_some_and(|end| ["js", "mjs", "cjs"].iter().any(|js| end == *js));
    let mut scripts =
        files.flatten().map(walkdir::DirEntry::into_path).filter(is_script).flat_map(fs::read_to_string);
    scripts.find_map(|script| {
        let is_quoted = |name: &&str| {
            ['"', '\'', '`'].iter().any(|quote| script.contains(&format!("{quote}{name}{quote}")))
        };
        Tool::ALL.map(Tool::name).into_iter().find(is_quoted)
    })
}

/// The log is the evidence of what the host really did.
fn latest_session(home: &Home) -> Result<String> {
    let logs = discover(&home.sessions()).into_iter().flatten();
    let Some(path) = logs.max_by_key(|path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok())
    else {
        return Ok("there are no sessions yet".to_owned());
    };
    let config = stow_row(home).ok().flatten().map_or_default(|row| row.config);
    let settings = Settings::parse(&config).unwrap_or_else(|_| Settings::inert(&config));
    let reader = Reader::open(&path)?;
    let mut session = Session::new(reader.header().clone(), Arc::new(settings));
    let name = format!(
        "the latest session, {:?} (format {})",
        session.header().id,
        session.header().format.number()
    );
    let stopped = |place: String| anyhow!("{name}: Stow stops editing at {place}; it can still recall");
    let (mut entries, mut offered) = (0, false);
    for item in reader {
        let event = match item {
            Ok(event) => event,
            Err(damage) if damage.cause.loses_events() => return Err(stopped(damage.to_string())),
            Err(_) => continue,
        };
        match &event.body {
            Body::Request(request) => {
                offered = Tool::are_among(&request.tools) || request.tools.contains("\"run_code\"")
            }
            Body::Message(message) if message.source() == Some(&Source::Stow) => entries += 1,
            _ => {}
        }
        let seq = event.seq;
        session.apply(event).map_err(|cause| stopped(format!("seq {seq}: {cause}")))?;
    }
    let aside = session
        .decisions()
        .iter()
        .rfind(|decision| decision.act.is_none())
        .map_or_default(|decision| format!(" {}", describe(decision)));
    Ok(format!(
        "{name}, {} the recall tools and has {entries} of Stow's messages.{aside} Now: {}",
        if offered { "was offered" } else { "was not offered" },
        match session.outlook(offered.then_some(Reach::Direct)) {
            Reason::NoRecallTools =>
                "nothing is sealed without them: Stow was not loaded, or could not offer them".to_owned(),
            reason => explain(reason),
        }
    ))
}
