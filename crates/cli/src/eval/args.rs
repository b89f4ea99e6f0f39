//! The command line of `dsh-stow eval`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use stow_eval::Budget;

use crate::args::Output;

#[derive(Args)]
pub struct Eval {
    #[command(subcommand)]
    pub step: Step,
    /// The folder that holds the runs
    #[arg(long, global = true, value_name = "DIR", default_value = "stow-eval")]
    pub dir: PathBuf,
}

#[derive(Subcommand)]
pub enum Step {
    /// Take both arms through a whole task with a scripted model; needs no key and costs nothing
    #[command(after_help = "Examples:\n  dsh-stow eval smoke\n  \
        dsh-stow eval smoke --host 0.2.1rc2 --task stencil --candidate ./my-plugin")]
    Smoke {
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        output: Output,
    },
    /// Fix everything about a run in a manifest; needs a smoke run with the same inputs
    #[command(after_help = "Examples:\n  \
        dsh-stow eval freeze cal-1 --calibration --endpoint https://api.deepseek.com/anthropic\n  \
        dsh-stow eval freeze trial-1 --repeats 2 --endpoint https://api.deepseek.com/anthropic")]
    Freeze(Box<Freeze>),
    /// Play a frozen run, once, with the key in $DEEPSEEK_API_KEY
    #[command(
        after_help = "Without --authorize it verifies the run, prints the most it can spend, and stops."
    )]
    Run {
        id: String,
        /// The manifest's digest, as `freeze` and `run` print it
        #[arg(long, alias = "authorise", value_name = "DIGEST")]
        authorize: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Work out a run's results and verdicts from its logs, request records and grader output
    #[command(
        alias = "analyse",
        after_help = "Exits with 1 unless the run showed what it was frozen to show."
    )]
    Analyze {
        id: String,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct Inputs {
    /// A release to fetch, such as 0.2.1rc2, or the path of a dsh command [default: the dsh on PATH]
    #[arg(long)]
    pub host: Option<String>,
    /// `toolshed`, `stencil` or a task's folder; may be given several times [default: toolshed]
    #[arg(long = "task", value_name = "TASK")]
    pub tasks: Vec<String>,
    /// `stow`, `recovery` (Stow's recovery alone), `native` (an A/A pair), or a plugin's module or folder
    #[arg(long, default_value = "stow")]
    pub candidate: String,
    /// The candidate's settings, as YAML or JSON
    #[arg(long, value_name = "MAPPING", default_value = "{}")]
    pub config: String,
    /// Let the model's code run with your rights, where it can read the grader and your files
    #[arg(long)]
    pub unsandboxed: bool,
}

#[derive(Args)]
pub struct Freeze {
    /// A name for this run, which can be run only once
    pub id: String,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Run the stock host alone, to show that it scores under 100
    #[arg(long)]
    pub calibration: bool,
    /// The model's base URL, as the host would have it in $DEEPSEEK_BASE_URL
    #[arg(long, value_name = "URL")]
    pub endpoint: String,
    /// The endpoint on loopback is a real model; without this it is taken for a script
    #[arg(long)]
    pub local_model: bool,
    /// The model's id [default: the host's Flash model]
    #[arg(long)]
    pub model: Option<String>,
    /// The sampling temperature
    #[arg(long, default_value_t = 0.0)]
    pub temperature: f64,
    /// The longest reply to an agent's request [default: the host's own limit]
    #[arg(long, value_name = "TOKENS")]
    pub max_tokens: Option<u64>,
    /// USD per million tokens, as `{hit: 0.1, miss: 1, output: 4}` [default: DeepSeek's list prices]
    #[arg(long, value_name = "MAPPING")]
    pub price: Option<String>,
    /// How often each arm tries each task
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub repeats: u32,
    /// Each attempt's budget of requests
    #[arg(long, value_name = "N", default_value_t = Budget::DEFAULT.requests)]
    pub requests: u64,
    /// Each attempt's budget of input tokens, cached ones included
    #[arg(long, value_name = "N", default_value_t = Budget::DEFAULT.input_tokens)]
    pub input_tokens: u64,
    /// Each attempt's budget of output tokens
    #[arg(long, value_name = "N", default_value_t = Budget::DEFAULT.output_tokens)]
    pub output_tokens: u64,
    /// Each attempt's budget of time
    #[arg(long, value_name = "N", default_value_t = Budget::DEFAULT.minutes)]
    pub minutes: u64,
    #[command(flatten)]
    pub output: Output,
}
