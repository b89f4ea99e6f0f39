//! Plans and results, for a terminal.

use std::io::Write;

use anyhow::Result;
use stow_eval::{Analysis, AttemptReport, Digest, Exposure, Interval, Manifest, Smoke, Validation};

use crate::view::{BAD, FAINT, HEADING, counted, inert_line, table, tokens, usd};

pub fn write_plan(manifest: &Manifest, digest: &Digest, out: &mut impl Write) -> Result<()> {
    let (exposure, model) = (Exposure::of(manifest), &manifest.model);
    let tasks: Vec<_> = manifest.tasks.iter().map(|task| task.name.as_str()).collect();
    let arms =
        manifest.candidate.as_ref().map(|mount| format!("the stock host against {}", mount.describe()));
    let [input, output] = [exposure.input_tokens, exposure.output_tokens].map(|count| tokens(count as f64));
    let cost =
        exposure.usd.map(|amount| format!("{}, with nothing cached and at the dearest hour", usd(amount)));
    let sandbox = if manifest.sandboxed { "on" } else { "OFF: the model's code runs with your rights" };
    let rows = [
        ("run", manifest.id.clone()),
        ("manifest", digest.to_string()),
        ("arms", arms.unwrap_or("the stock host alone".to_owned())),
        ("tasks", format!("{}, {}", tasks.join(", "), counted(manifest.repeats as usize, "repeat"))),
        ("host", manifest.host.release.clone()),
        ("model", format!("{} at temperature {}", model.name, model.temperature)),
        ("endpoint", model.endpoint.clone()),
        ("sandbox", sandbox.to_owned()),
        (
            "at most",
            format!(
                "{} requests, {input} input and {output} output tokens in {}",
                exposure.requests,
                counted(exposure.attempts, "attempt")
            ),
        ),
        (
            "cost",
            cost.map_or("unknown: this model has no price; freeze with --price".to_owned(), |cost| {
                format!("at most {cost}")
            }),
        ),
    ];
    rows.iter().try_for_each(|(name, value)| Ok(writeln!(out, "{name:10}{}", inert_line(value))?))
}

pub fn write_smoke(smoke: &Smoke, out: &mut impl Write) -> Result<()> {
    for Validation { task, reference, starter, mutants, mutants_caught, .. } in &smoke.graders {
        writeln!(
            out,
            "Grader of {task}: reference {reference}, starter {starter}, {mutants_caught} of {mutants} mutants caught."
        )?;
    }
    writeln!(out)?;
    write_attempts(&smoke.analysis, out)?;
    for problem in &smoke.problems {
        writeln!(out, "{BAD}problem{BAD:#} {}", inert_line(problem))?;
    }
    let outcome = if smoke.passed { "passed" } else { "failed" };
    Ok(writeln!(
        out,
        "{} {outcome}. Its model is scripted: the scores show mechanism, not quality.",
        smoke.analysis.id
    )?)
}

fn row(attempt: &AttemptReport) -> Vec<String> {
    let (slot, usage, none) = (&attempt.slot, attempt.usage, || "-".to_owned());
    let mut cells = vec![slot.number.to_string(), slot.task.clone(), slot.arm.name().to_owned()];
    cells.push(format!("{:?}", attempt.standing).to_lowercase());
    cells.push(attempt.score.map_or_else(none, |score| score.to_string()));
    cells.push(attempt.score.map_or_else(none, |_| attempt.hard_misses.len().to_string()));
    cells.push(attempt.requests.to_string());
    cells.extend([usage.hit, usage.miss, usage.output].map(|count| tokens(count as f64)));
    cells.push(attempt.usd.map_or_else(none, usd));
    cells.push(format!("{}/{}", attempt.stages_completed, attempt.stages));
    cells.push(format!("{:.0} s", attempt.seconds));
    cells
}

fn write_attempts(analysis: &Analysis, out: &mut impl Write) -> Result<()> {
    let header = [
        "#",
        "task",
        "arm",
        "standing",
        "score",
        "hard misses",
        "requests",
        "cached",
        "uncached",
        "output",
        "cost",
        "stages",
        "time",
    ];
    Ok(writeln!(out, "{}\n", table(&header, 4, analysis.attempts.iter().map(row)))?)
}

pub fn write_analysis(analysis: &Analysis, out: &mut impl Write) -> Result<()> {
    let scripted = if analysis.scripted { " (scripted)" } else { "" };
    let sandbox = if analysis.sandboxed { "" } else { ", without a sandbox" };
    let setting = inert_line(&format!("{}{scripted} on host {}{sandbox}", analysis.model, analysis.host));
    writeln!(out, "{HEADING}{}{HEADING:#}: {setting}", inert_line(&analysis.id))?;
    writeln!(out, "{FAINT}manifest {}\nevidence {}{FAINT:#}\n", analysis.manifest, analysis.evidence)?;
    write_attempts(analysis, out)?;
    let mut notes = Vec::new();
    for attempt in &analysis.attempts {
        let missed =
            (!attempt.hard_misses.is_empty()).then(|| format!("missed {}", attempt.hard_misses.join(", ")));
        let faults = (attempt.faults > 0).then(|| {
            format!(
                "{} failed or cut off, and not in its totals",
                counted(attempt.faults as usize, "request")
            )
        });
        let all = missed.into_iter().chain(faults).chain(attempt.audit.iter().map(ToString::to_string));
        notes.extend(all.map(|note| format!("{}: {note}", attempt.name())));
    }
    for task in &analysis.tasks {
        if let Some(((native, candidate), ratio)) =
            task.native.as_ref().zip(task.candidate.as_ref()).zip(task.input_ratio)
        {
            let scores = format!("native {:.1}, candidate {:.1}", native.mean_score, candidate.mean_score);
            notes.push(format!("{}: {scores}, on {ratio:.2} times the input", task.task));
        } else if task.at_ceiling {
            notes.push(format!("{}: at its ceiling, so no comparison can be frozen on it", task.task));
        }
    }
    notes.extend(analysis.difference.map(|Interval { mean, low, high }| {
        format!("gain in score: {mean:+.1}, with a 95% confidence interval of {low:+.1} to {high:+.1}")
    }));
    notes.iter().try_for_each(|note| writeln!(out, "{}", inert_line(note)))?;
    if !notes.is_empty() {
        writeln!(out)?;
    }
    for (name, verdict) in analysis.verdicts.named() {
        let outcome =
            if verdict.value { "true".to_owned() } else { format!("false ({})", verdict.outcome.name()) };
        writeln!(out, "{HEADING}{name}{HEADING:#}: {outcome}\n  {}", inert_line(&verdict.reason))?;
    }
    Ok(writeln!(out, "\n{}", inert_line(&analysis.statement))?)
}
