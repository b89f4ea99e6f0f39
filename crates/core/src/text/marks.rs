//! How Stow's text starts and ends. `docs/stored-text.md` describes the format, which later versions must go on reading.

pub(crate) const ENTRY_MARK: &str = "[stow v1 sealed: ";
pub(crate) const NOTE_MARK: &str = "[stow v1 latest: ";
pub(crate) const RECOVERY_MARK: &str = "[stow v1 restored: ";
pub(crate) const FOLD_MARK: &str = "[stow v1 folded: ";
pub(super) const END_MARK: &str = "[/stow]";
/// In place of a line that a program saw and did not return.
pub(crate) const WITHHELD: &str = "[not returned by your program]";
pub(super) const TURN_MARK: &str = "# Turn ";

pub(crate) fn is_from_a_later_version(text: &str) -> bool {
    let version = text.strip_prefix("[stow v").and_then(|rest| rest.split_once(' ')?.0.parse::<u32>().ok());
    version.is_some_and(|version| version > 1)
}

/// Whether `text` is Stow's and sends the model to a recall tool.
pub(crate) fn holds_locator(text: &str) -> bool {
    text.starts_with("[stow v")
        && (!text.starts_with(RECOVERY_MARK)
            || super::Claims::parse(text).is_some_and(|claims| claims.has_locator))
}
