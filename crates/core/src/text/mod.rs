//! Every word that Stow shows a model.
//!
//! Text that Stow did not write is always fenced or put in a code span that it cannot close.

mod claims;
mod entry;
mod errors;
mod fold;
pub(crate) mod guard;
mod locator;
mod marks;
mod note;
mod quote;
mod quoting;
mod recalled;
mod recovery;
mod tools;

pub(crate) use claims::{Claim, Claims};
pub(crate) use entry::{
    COMMAND_BYTES, Entry, PROBLEM_BYTES, REMARK_BYTES, entry_quote, notice, unpaired_warning, work,
};
pub use errors::RecallError;
pub use fold::kept_parts;
pub(crate) use fold::{folded, gap, repeated, shape_of_fold};
pub use locator::Reach;
pub(crate) use marks::{
    ENTRY_MARK, FOLD_MARK, NOTE_MARK, RECOVERY_MARK, WITHHELD, holds_locator, is_from_a_later_version,
};
pub(crate) use note::{RECENT_COMMAND_BYTES, SOURCE_LINE_BYTES};
pub use quote::excerpt;
pub(crate) use quote::{
    ENDING_BYTES, OPENING_BYTES, attachment_line, quote, saved_by_leaving_out, saved_by_reducing, todo_list,
};
pub use quoting::line_around;
pub(crate) use quoting::{clip, one_line};
pub use recalled::is_recalled;
pub(crate) use recalled::{Page, describe_result, hit_line, no_hits, search_title};
pub(crate) use recovery::{QUOTE_FRAME_BYTES, RECOVERY_FRAME_BYTES, recovery};
pub(crate) use tools::parameter_names;
pub use tools::{schema_tokens, tool_schemas};
