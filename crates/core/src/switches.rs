//! What the human has set for one session with `/stow`.

use stow_log::Body;

/// What follows `/stow`. Only these exact words switch anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Status,
    Switch(bool),
    GuardStatus,
    Guard(bool),
    /// The human has seen to whatever a crash interrupted.
    Settle,
}

impl Command {
    pub const NAME: &str = "stow";

    pub fn parse(arguments: &str) -> Option<Self> {
        let arguments = arguments.to_lowercase();
        Some(match arguments.split_whitespace().collect::<Vec<_>>()[..] {
            [] | ["status"] => Self::Status,
            ["on"] => Self::Switch(true),
            ["off"] => Self::Switch(false),
            ["guard"] | ["guard", "status"] => Self::GuardStatus,
            ["guard", "on"] => Self::Guard(true),
            ["guard", "off"] => Self::Guard(false),
            ["guard", "settle"] => Self::Settle,
            _ => return None,
        })
    }

    pub(crate) fn of(body: &Body) -> Option<Self> {
        match body {
            Body::Command { name, arguments } if name == Self::NAME => Self::parse(arguments),
            _ => None,
        }
    }
}

/// `None` where the human has said nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Switches {
    pub(crate) stow: Option<bool>,
    pub(crate) guard: Option<bool>,
}

impl Switches {
    pub(crate) fn observe(&mut self, command: Command) {
        match command {
            Command::Switch(on) => self.stow = Some(on),
            Command::Guard(on) => self.guard = Some(on),
            Command::Status | Command::GuardStatus | Command::Settle => {}
        }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self { stow: self.stow.or(other.stow), guard: self.guard.or(other.guard) }
    }
}
