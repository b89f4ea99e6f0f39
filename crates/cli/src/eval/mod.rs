//! `dsh-stow eval`.

mod args;
mod text;

use std::env;
use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use stow_core::Prices;
use stow_eval::{Analysis, Budget, Candidate, Design, Exposure, ModelChoice, Selection, Study};

pub use self::args::Eval;
use self::args::{Freeze, Inputs, Step};
use crate::Status;
use crate::args::Output;
use crate::inspect::{checked_prices, write_json};
use crate::install::{ADAPTER, yaml};

const KEY_VARIABLE: &str = "DEEPSEEK_API_KEY";

pub fn run(options: &Eval, out: &mut impl Write) -> Result<Status> {
    let study = Study::at(&options.dir, ADAPTER)?;
    match &options.step {
        Step::Smoke { inputs, output } => {
            let smoke = study.smoke(&selection(inputs)?)?;
            if output.json { write_json(out, &smoke) } else { text::write_smoke(&smoke, out) }?;
            Ok(if smoke.passed { Status::Clean } else { Status::Findings })
        }
        Step::Freeze(freeze) => {
            let (manifest, digest) =
                study.freeze(&freeze.id, &selection(&freeze.inputs)?, &design(freeze)?)?;
            if freeze.output.json {
                write_json(
                    out,
                    &json!({"id": manifest.id, "manifest": digest, "exposure": Exposure::of(&manifest)}),
                )?;
            } else {
                text::write_plan(&manifest, &digest, out)?;
                writeln!(
                    out,
                    "\nTo run it, give `dsh-stow eval run {}` the option --authorize {}",
                    manifest.id,
                    digest.short()
                )?;
            }
            Ok(Status::Clean)
        }
        Step::Run { id, authorize, output } => {
            let verified = study.verify(id)?;
            text::write_plan(verified.manifest(), verified.digest(), &mut io::stderr())?;
            let Some(authorization) = authorize else {
                bail!(
                    "nothing was spent; to spend up to this much, add --authorize {}",
                    verified.digest().short()
                );
            };
            let key = env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty());
            let key = key.with_context(|| format!("nothing was spent: {KEY_VARIABLE} holds no key"))?;
            let analysis = verified.run(authorization, key.trim())?;
            let status = report(&analysis, output, out)?;
            analysis
                .stopped
                .map_or(Ok(status), |cause| Err(anyhow!("{id} stopped early, and stays spent: {cause}")))
        }
        Step::Analyze { id, output } => report(&study.analyze(id)?, output, out),
    }
}

fn report(analysis: &Analysis, output: &Output, out: &mut impl Write) -> Result<Status> {
    if output.json { write_json(out, analysis) } else { text::write_analysis(analysis, out) }?;
    Ok(if analysis.succeeded { Status::Clean } else { Status::Findings })
}

fn selection(inputs: &Inputs) -> Result<Selection> {
    let candidate = match inputs.candidate.as_str() {
        "stow" => Candidate::Stow,
        "recovery" => Candidate::Recovery,
        "native" => Candidate::Native,
        path => Candidate::Plugin(path.into()),
    };
    Ok(Selection {
        host: inputs.host.clone(),
        tasks: inputs.tasks.clone(),
        candidate,
        config: yaml::value(&inputs.config).context("--config")?,
        sandboxed: !inputs.unsandboxed,
    })
}

fn prices(text: &str) -> Result<Option<Prices>> {
    Ok(checked_prices(&json!({"model": yaml::value(text)?}))?.0.into_values().next())
}

fn design(freeze: &Freeze) -> Result<Design> {
    let model = ModelChoice {
        name: freeze.model.clone().unwrap_or_default(),
        endpoint: freeze.endpoint.trim_end_matches('/').to_owned(),
        is_local_model: freeze.local_model,
        temperature: freeze.temperature,
        max_tokens: freeze.max_tokens,
        prices: freeze.price.as_deref().map_or(Ok(None), prices).context("--price")?,
    };
    let Freeze { requests, input_tokens, output_tokens, minutes, repeats, .. } = *freeze;
    let budget = Budget { requests, input_tokens, output_tokens, minutes };
    Ok(Design { model, budget, repeats, is_calibration: freeze.calibration })
}
