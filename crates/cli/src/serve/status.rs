//! What `/stow` says. The host shows the first line as a summary, and never sends any of it to the model.

use stow_core::{Command, Mandate, Obstacle};

use super::guard::Leases;
use super::live::Live;
use crate::reasons::{describe, explain};
use crate::view::{tokens, usd};

const USAGE: &str = "Use /stow, /stow on, /stow off, /stow guard, or /stow guard with on, off or settle.";
const DECISIONS_SHOWN: usize = 5;

pub fn answer(live: &mut Live, arguments: &str) -> Result<String, String> {
    let command = Command::parse(arguments).ok_or(USAGE)?;
    if let Some(fault) = &live.fault {
        let guard = if live.session.is_guarded() { "on, and refuses changes" } else { "off" };
        return Err(format!(
            "Stow has stopped editing this session: {fault}.\nWhat it has sealed can still be recalled. Guarded mode is {guard}."
        ));
    } else if live.session.is_off_by_setting() {
        return Ok("Stow is off, by the setting activationMode. What it has sealed can still be recalled."
            .to_owned());
    }
    Ok(match command {
        Command::Switch(true) => "Stow is on for this session.".to_owned(),
        Command::Switch(false) => {
            "Stow is off for this session and its children. What it has sealed can still be recalled."
                .to_owned()
        }
        Command::Status => status(live),
        Command::Guard(false) => "Guarded mode is off for this session and its children.".to_owned(),
        Command::Guard(true) | Command::GuardStatus => {
            live.with_leases(|live, leases| guard_status(live, leases))
        }
        Command::Settle => {
            live.with_leases(|live, leases| live.post.settle(leases))?;
            "Any change that a crash interrupted now counts as settled.".to_owned()
        }
    })
}

fn guard_status(Live { session, post, .. }: &Live, leases: &mut Leases) -> String {
    if !session.is_guarded() {
        return "Guarded mode is off. /stow guard on switches it on.".to_owned();
    }
    let Some(Mandate { contract, is_confirmed, is_unsettled, .. }) = session.mandate() else {
        return "Guarded mode is on. This subagent's parent is not live, so it can change nothing."
            .to_owned();
    };
    let state = match post.obstacle(leases) {
        obstacle if is_unsettled || obstacle == Some(Obstacle::Unsettled) => {
            "A crash interrupted a change: check the workspace, then run /stow guard settle.".to_owned()
        }
        Some(Obstacle::Broken(cause)) => format!("Changes are refused: {cause}."),
        Some(_) => "Another session is changing this workspace.".to_owned(),
        None if contract.is_none() => "Changes wait for the agent's first contract.".to_owned(),
        None if !is_confirmed => {
            "Changes wait until the agent has confirmed or revised the contract.".to_owned()
        }
        None => "The contract answers everything you have said.".to_owned(),
    };
    let report = contract.map(|contract| format!("\n{}", contract.report()));
    format!("Guarded mode is on. {state}{}", report.unwrap_or_default())
}

fn status(Live { session, books, reach, .. }: &Live) -> String {
    let (now, stock) = books.next_input();
    let state = if session.is_on() { "on" } else { "off" };
    let mut text =
        format!("Stow is {state}. Context: {} tokens, against {} without it.", tokens(now), tokens(stock));
    if let Some(saving) = books.saving() {
        let verb = if saving.net_usd < 0.0 { "loss" } else { "saving" };
        text += &format!(" Estimated net {verb}: {}.", usd(saving.net_usd.abs()));
        text += &format!("\nBill so far: {}, against about {}.", usd(saving.stow_usd), usd(saving.stock_usd));
        text += &format!(" That includes {} look-ups, for {}.", saving.lookups, usd(saving.lookups_usd));
    }
    text.extend(session.is_guarded().then_some("\nGuarded mode is on; /stow guard shows the contract."));
    let decisions = session.decisions();
    for decision in &decisions[decisions.len().saturating_sub(DECISIONS_SHOWN)..] {
        text += &format!("\n{}", describe(decision));
    }
    format!("{text}\nNow: {}.", explain(session.outlook(*reach)))
}
