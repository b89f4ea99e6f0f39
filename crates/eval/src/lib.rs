//! Runs a real DeepSeek Harness host against a model on loopback.

mod host;
mod loopback;
mod model;

pub use host::{Host, Launch, Profile, Release, Runtime, Site};
pub use model::{Model, Part, Reply, Request};
