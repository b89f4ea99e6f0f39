//! What `/stow` says. The host shows the first line as a summary, and never sends any of it to the model.

use stow_core::{Act, Command, Decision, Mandate, Obstacle, Reason};

use super::guard::Leases;
use super::live::Live;
use crate::view::{tokens, usd};

const USAGE: &str = "Use /stow, /stow on, /stow off, /stow guard, or /stow guard with on, off or settle.";
const DECISIONS_SHOWN: usize = 5;

pub fn answer(live: &Live, arguments: &str, leases: &mut Leases) -> Result<String, String> {
    Ok(match Command::parse(arguments).ok_or(USAGE)? {
        Command::Switch(true) => "Stow is on for this session.".to_owned(),
        Command::Switch(false) => {
            "Stow is off for this session and its children. What it has sealed can still be recalled."
                .to_owned()
        }
        Command::Status => status(live),
        Command::Guard(false) => "Guarded mode is off for this session and its children.".to_owned(),
        Command::Guard(true) | Command::GuardStatus => guard_status(live, leases),
        Command::Settle => {
            live.post.settle(leases)?;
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

fn status(Live { session, books, .. }: &Live) -> String {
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
    match session.outlook() {
        Some(reason) => format!("{text}\nNow: {}.", explain(reason)),
        None => text,
    }
}

fn describe(Decision { at, act, removed, reason }: &Decision) -> String {
    let verb = match act {
        Act::Seal => "sealed",
        Act::Fold => "folded",
        Act::Restore => "restored",
    };
    format!(
        "Turn {}, step {}: {verb} {} tokens; {}.",
        at.turn,
        at.step,
        tokens(removed.0.abs()),
        explain(*reason)
    )
}

fn explain(reason: Reason) -> String {
    match reason {
        Reason::Balance { raw, rent, price } => format!(
            "carrying {} tokens of finished work has cost {}, and a seal costs about {}",
            tokens(raw.0),
            usd(rent.0),
            usd(price.0)
        ),
        Reason::TooLittle { raw } => format!("{} tokens of finished work are too few to seal", tokens(raw.0)),
        Reason::Limit => "the request was near a limit of its size".to_owned(),
        Reason::Bulk => "bulky output, shortened before its first request".to_owned(),
        Reason::Hidden => "instructions had been hidden from the model".to_owned(),
    }
}
