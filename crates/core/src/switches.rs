//! What the human has set for one session with `/stow`.

/// What follows `/stow`. Only these exact words switch anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Status,
    Switch(bool),
}

impl Command {
    pub const NAME: &str = "stow";

    pub fn parse(arguments: &str) -> Option<Self> {
        let arguments = arguments.to_lowercase();
        Some(match arguments.split_whitespace().collect::<Vec<_>>()[..] {
            [] | ["status"] => Self::Status,
            ["on"] => Self::Switch(true),
            ["off"] => Self::Switch(false),
            _ => return None,
        })
    }
}

/// `None` where the human has said nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Switches {
    pub(crate) stow: Option<bool>,
}

impl Switches {
    pub(crate) fn observe(&mut self, command: Command) {
        match command {
            Command::Switch(on) => self.stow = Some(on),
            Command::Status => {}
        }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self { stow: self.stow.or(other.stow) }
    }
}
