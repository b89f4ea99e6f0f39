//! `dsh-stow eval`, with real hosts in the real sandbox and the model on loopback.

mod faults;
mod forgery;
mod lab;
mod protocol;
mod tasks;
mod upstream;
mod verdicts;
