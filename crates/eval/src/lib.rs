//! Runs a real DeepSeek Harness host against a model on loopback, and the paired evaluation built on that.

mod analysis;
mod files;
mod host;
mod interrupt;
mod loopback;
mod model;
mod proxy;
mod sandbox;
mod solver;
mod stored;
mod study;
mod task;

pub use analysis::{
    Analysis, ArmTotals, AttemptReport, AuditError, Interval, Outcome, Standing, TaskReport, Verdict,
    Verdicts,
};
pub use files::Digest;
pub use host::{Host, Launch, Profile, Release, Runtime, Site};
pub use model::{Meter, Metering, Model, Part, Reply, Request};
pub use proxy::Budget;
pub use sandbox::Sandbox;
pub use solver::Solver;
pub use study::{
    Arm, Candidate, CandidateKind, Design, Exposure, Manifest, ModelChoice, Purpose, Selection, Slot, Smoke,
    Study, Verified, engine_name,
};
pub use task::{Task, Validation};
