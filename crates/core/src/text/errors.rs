//! Why a recall failed, and what the model can do about it.

const FIND_LOCATOR: &str = "Use turn, step and call instead; recall_search and recall_turn give them.";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecallError {
    #[error("The arguments must be a JSON object, such as {{\"turn\":1}}.")]
    NotAnObject,
    #[error("There is no parameter {name:?}. This tool takes: {known}.")]
    UnknownParameter { name: String, known: String },
    #[error("`{0}` is required.")]
    Missing(&'static str),
    #[error("`{name}` must be {expected}, not {given}.")]
    Invalid { name: &'static str, expected: String, given: String },
    #[error("Say which result: give `turn`, `step` and `call`. recall_search and recall_turn give them.")]
    NoAddress,
    #[error("There is no turn {turn}. This session has turns {first} to {last}.")]
    NoSuchTurn { turn: u64, first: u32, last: u32 },
    #[error("Turn {turn} has no reply at step {step}. Its last is at step {last}; recall_turn lists them.")]
    NoSuchStep { turn: u32, step: u64, last: u32 },
    #[error("There is no {what} {number} there: it has {count}. recall_step shows the whole step.")]
    NoSuchPart { what: &'static str, number: u64, count: usize },
    #[error("That call has no result yet.")]
    NoResult,
    #[error(
        "A `seq` holds only with the `formatVersion` it was issued under, and this log's is {0}. \
         Events are renumbered between formats, so do not relabel an old seq. {FIND_LOCATOR}"
    )]
    StaleSeq(u64),
    #[error("Seq {0} is not a tool result. {FIND_LOCATOR}")]
    NotAResult(u64),
    #[error("`grep` is not a usable regular expression (there is no look-around or back-reference): {0}")]
    BadPattern(String),
    #[error("The result has only {0} lines.")]
    PastTheEnd(usize),
    #[error("There is no page {page}. The last is {pages}.")]
    NoSuchPage { page: u64, pages: usize },
}
