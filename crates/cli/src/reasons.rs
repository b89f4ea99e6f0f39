//! Why Stow acted, or did not, in words for the user.

use stow_core::{Act, Basis, Decision, Hindrance, Limit, Measure, Reason};

use crate::view::{tokens, usd};

pub fn describe(Decision { at, act, removed, reason }: &Decision) -> String {
    let size = tokens(removed.0.abs());
    let did = match act {
        None => "the host compacted".to_owned(),
        Some(Act::Seal) if removed.0 >= 0.0 => format!("sealed {size} tokens"),
        Some(Act::Fold) => format!("folded {size} tokens"),
        Some(Act::Restore) if removed.0 > 0.0 => format!("took back {size} tokens"),
        Some(Act::Seal | Act::Restore) => format!("restored {size} tokens"),
    };
    format!("Turn {}, step {}: {did}; {}.", at.turn, at.step, explain(*reason))
}

pub fn explain(reason: Reason) -> String {
    let fixed = match reason {
        Reason::Balance { raw, rent, price } => {
            let (raw, rent, price) = (tokens(raw.0), usd(rent.0), usd(price.0));
            return format!(
                "carrying {raw} tokens of finished work has cost {rent}, and a seal costs about {price}"
            );
        }
        Reason::TooLittle { raw } => {
            return format!("{} tokens of finished work are too few to seal", tokens(raw.0));
        }
        Reason::Unlikely { raw } => {
            return format!(
                "sealing {} tokens of finished work is not yet likely to earn back its price",
                tokens(raw.0)
            );
        }
        Reason::Limit(limit) => return format!("the request had reached {}", name(limit)),
        Reason::SteppedAside(limit, hindrance) => {
            let why = match hindrance {
                Hindrance::TooLittleToGain => "too little can be sealed",
                Hindrance::TooDear => "a seal would cost more than the host's compaction",
            };
            return format!("Stow leaves it to the host at {}: {why}", name(limit));
        }
        Reason::Unforeseen => "that was sooner than Stow expected, and it now knows the host's threshold",
        Reason::Unwritten => {
            "Stow was not running, could not offer its recall tools, or had sealed too little"
        }
        Reason::Room => "there was room again for what had been shortened",
        Reason::Bulk => "bulky output, shortened before its first request",
        Reason::Hidden => "instructions had been hidden from the model",
        Reason::SwitchedOff => "nothing is sealed while Stow is off",
        Reason::TapeOff => "nothing is sealed, as the setting `tape` is false",
        Reason::NoRecallTools => {
            "nothing is sealed, as this agent cannot call the recall tools: it is restricted, or another plugin owns their names"
        }
        Reason::NoReplyYet => "nothing is sealed before the model's first reply",
        Reason::BoundReasoning => {
            "a seal waits for the turn's end, as this provider binds reasoning to all that came before it"
        }
    };
    fixed.to_owned()
}

fn name(Limit { measure, at, basis }: Limit) -> String {
    let unit = match measure {
        Measure::Tokens | Measure::Meter => "tokens",
        Measure::TokensWithPictures => "tokens with pictures",
        Measure::Bytes => "bytes",
        Measure::Messages => "messages",
    };
    let basis = match basis {
        Basis::Default => "just under where the host compacts by default",
        Basis::Compaction => "just under where the host has compacted",
        Basis::Refusal => "under what the provider has refused",
        Basis::Setting => "near the setting `limits`",
    };
    format!("{} {unit}, {basis}", tokens(at))
}
