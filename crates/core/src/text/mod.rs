//! Every word that Stow shows a model.
//!
//! Text that Stow did not write is always fenced or put in a code span that it cannot close.

mod entry;
mod errors;
mod locator;
mod note;
mod quoting;
mod recalled;
mod tools;

pub(crate) use entry::{
    COMMAND_BYTES, ENTRY_MARK, Entry, NOTE_MARK, REMARK_BYTES, notice, quote, saved_by_reducing, todo_list,
    unpaired_warning, work,
};
pub use errors::RecallError;
pub use locator::{LOCATOR_PATTERN, Reach};
pub(crate) use note::{RECENT_COMMAND_BYTES, SOURCE_LINE_BYTES};
pub(crate) use quoting::{clip, line_around, one_line};
pub(crate) use recalled::{Page, describe_result, hit_line, no_hits, search_title};
pub(crate) use tools::parameter_names;
pub use tools::tool_schemas;
