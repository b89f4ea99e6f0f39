//! The package for `dsh plugin add`, with real pnpm, and upgrades under a running host.
#![cfg(unix)]

use std::process::Command;
use std::{env, fs};

use serde_json::json;
use stow_eval::{Profile, Release};

use super::faults::eventually;
use super::rig::{ROOT, Rig, SEALED, call, read, say};
use crate::binary::{BINARY, finish};

const BROWSER_SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser");
const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Runs `dsh plugin` on this profile, offline.
fn dsh_plugin(rig: &Rig, profile: &str, args: &[&str]) {
    let path = format!("{CHECKOUT}/node_modules/.bin:{}", env::var("PATH").unwrap());
    let mut command = Command::new(&rig.runtime.executable);
    command.args(["plugin", "--profile", profile]).args(args).current_dir(rig.site.root()).env_clear();
    command.env("PATH", path).env("HOME", rig.site.temp()).env("DSH_HOME", rig.site.home());
    command.env("DSH_TELEMETRY_DISABLED", "1").env("pnpm_config_update_notifier", "false");
    finish(command.env("pnpm_config_offline", "true")).ok();
}

fn with_package(release: Release, profile: &str) -> Rig {
    let rig = Rig::stock(release);
    let built =
        finish(Command::new(format!("{CHECKOUT}/scripts/package")).arg(rig.site.root()).arg(BINARY)).ok();
    dsh_plugin(&rig, profile, &["add", built.out.trim(), "--ignore-scripts"]);
    rig
}

/// Enough work for a seal at list prices.
fn work_until_sealed(rig: &mut Rig) {
    for turn in 0..8 {
        let path = format!("part{turn}.rs");
        rig.source(&path, 900);
        rig.turn(&format!("Please study part {turn}."), [read(&path), read(&path), say("Studied.")]);
    }
    assert!(rig.last().shows(SEALED));
}

/// The binaries of the host's sidecars.
#[cfg(target_os = "linux")]
fn engines(rig: &mut Rig) -> Vec<std::path::PathBuf> {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", rig.host().pid())).unwrap();
    let programs = children.split_whitespace().flat_map(|pid| fs::read_link(format!("/proc/{pid}/exe")));
    programs.filter(|program| program.ends_with("dsh-stow")).collect()
}

on_hosts!(the_package_seals_gives_way_to_an_install_and_can_be_removed: v4; long v3);
fn the_package_seals_gives_way_to_an_install_and_can_be_removed(release: Release) {
    let mut rig = with_package(release, "sdk");
    assert!(rig.stow(&["doctor"]).ok().out.contains("node_modules/dsh-stow/dsh-stow runs"));
    work_until_sealed(&mut rig);
    rig.stop();

    rig.install(json!({"tape": false}));
    rig.restart();
    assert!(
        rig.host().command(ROOT, "/stow").unwrap().contains("`tape` is false"),
        "the install's settings count"
    );
    #[cfg(target_os = "linux")]
    assert_eq!(engines(&mut rig), [rig.site.home().join("plugins/stow/dsh-stow")]);
    rig.stop();

    rig.uninstall();
    dsh_plugin(&rig, "sdk", &["remove", "dsh-stow"]);
    rig.finish();
    assert!(rig.last().tool("recall_turn").is_none());
}

on_hosts!(an_upgrade_leaves_a_running_host_undisturbed: v4);
fn an_upgrade_leaves_a_running_host_undisturbed(release: Release) {
    let mut rig = Rig::eager(release);
    rig.work("alpha");
    rig.stow(&["install"]).ok();
    rig.work("beta");
    assert!(rig.result_of(call("recall_turn", json!({"turn": 1}))).contains("Please study alpha."));
    assert!(rig.last().shows(SEALED));
    rig.finish();
}

on_hosts!(in_a_browser_the_package_seals_and_the_command_answers: v4);
fn in_a_browser_the_package_seals_and_the_command_answers(release: Release) {
    let mut rig = with_package(release, "web");
    rig.launch.profile = Profile::Web;
    rig.launch
        .env
        .push(("NODE_OPTIONS".to_owned(), format!("--require \"{BROWSER_SCRIPTS}/mend-wheel.cjs\"")));
    // The host prints its address, with the key to it, and nowhere else gives it.
    let address = rig.site.root().join("address");
    let listen = "const log = console.log\nconsole.log = line => /^dsh web: http/.test(line) ?";
    rig.plugin(
        "address",
        &format!("{listen} fs.writeFileSync({}, line.slice(9)) : log(line)", json!(address)),
    );
    work_until_sealed(&mut rig);
    eventually(|| address.exists());

    let script = format!("{BROWSER_SCRIPTS}/chat.mjs");
    rig.queue(ROOT, [say("Heard from the browser.")]);
    let seen = finish(Command::new("node").arg(script).arg(fs::read_to_string(address).unwrap())).ok().json();
    assert_eq!(seen["errors"], json!([]));
    let text = seen["text"].as_str().unwrap();
    assert!(text.contains("Stow is on. Context:") && text.contains("Please study part 7."), "{text}");
    assert!(rig.last().shows("Typed in the browser.") && rig.last().shows(SEALED));
    rig.finish();
}
