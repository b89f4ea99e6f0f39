//! Guarded mode, with the host's real tools.
#![cfg(unix)]

mod cases;
mod children;
mod code;
mod failures;
mod switch;
mod trial;
mod work;
