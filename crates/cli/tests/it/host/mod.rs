/// Runs a test on each supported release, or on those named.
macro_rules! on_hosts {
    ($test:ident) => { on_hosts!($test: v4 v3 v0); };
    ($test:ident: $($format:ident)+) => {
        mod $test {
            $(#[test] fn $format() { super::$test($crate::host::rig::release(stringify!($format))) })+
        }
    };
}

mod differential;
mod faults;
mod folding;
mod frozen;
mod generated;
mod guard;
mod limits;
mod outliving;
mod package;
mod picture;
mod profiles;
mod proof;
mod recovery;
pub mod rig;
mod sealing;
mod switching;
