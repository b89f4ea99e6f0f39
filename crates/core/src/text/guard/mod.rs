//! Guarded mode's words. `docs/guarded-mode.md` describes the parts that later versions must go on reading.

mod refusal;
mod results;
mod tools;

pub(crate) use self::refusal::{diff, fault, is_refusal, objection, refusal, unlisted};
pub(crate) use self::results::{
    call, checkpoint, contract, mark, progress_in, report, terms, terms_in, unchanged,
};
