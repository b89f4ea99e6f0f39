//! What must not come back: text that another plugin masked, and text that a program kept from the model.

mod masks;
mod shown;

pub(crate) use masks::Masks;
pub(crate) use shown::Shown;
