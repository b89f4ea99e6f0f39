//! DeepSeek Harness session logs of formats 0, 2, 3 and 4, as one typed event stream.
//!
//! This is the only crate that knows how the formats differ, for reading and for writing.

mod damage;
mod discover;
mod event;
mod header;
mod integrity;
mod lines;
mod message;
mod parse;
mod reader;
mod surface;
mod surrogates;
mod write;

pub use damage::{Cause, Damage};
pub use discover::discover;
pub use event::{Body, Event, Failure, Goal, NestedCall, Request, Seq, StepId, Todo, Usage};
pub use header::{Format, Header, Seed};
pub use message::{Block, Image, Message, Placement, Reply, Role, Section, Source, ToolCall};
pub use reader::{LineFilter, Log, Reader};
pub use surface::{Replaced, Surface};
pub use surrogates::repair_surrogates;
pub use write::{Append, Edit, content};
