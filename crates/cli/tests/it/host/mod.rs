/// Runs a test on each supported release, or on those named. The ones after `long` are left to the long runs.
macro_rules! on_hosts {
    // Format 3's host has the plugin loader of the newest and the model protocol of the oldest.
    ($test:ident) => { on_hosts!($test: v4 v0; long v3); };
    ($test:ident: $($format:ident)+ $(; long $($later:ident)+)?) => {
        mod $test {
            $(#[test] fn $format() { super::$test($crate::host::rig::release(stringify!($format))) })+
            $($(#[test] #[ignore = "a long run"]
            fn $later() { super::$test($crate::host::rig::release(stringify!($later))) })+)?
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
