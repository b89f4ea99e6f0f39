//! `dsh-stow show`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use stow_core::{Control, Mandate, Session, Tool, excerpt};
use stow_log::{Body, Event, Header, Reader, Role, Surface};

use super::logs::Logs;
use super::passage::Passage;
use super::write_json;
use crate::Status;
use crate::args::{Selection, Show};
use crate::view::{FAINT, HEADING, counted, inert, inert_line};

pub fn run(options: &Show, out: &mut impl Write) -> Result<Status> {
    let logs = Logs::find(&Selection { paths: options.paths.clone(), project: None })?;
    let path = logs.named(&options.session)?;
    let reader = Reader::open(&path)?;
    let header = reader.header().clone();
    let events = logs.events(reader);
    if let Some(turn) = options.turn {
        let text = recall(header, events, turn, options.step)?;
        if options.output.json {
            write_json(out, &json!({"text": text}))?
        } else {
            write!(out, "{}", inert(&text))?
        }
        return Ok(logs.status(Status::Clean));
    }
    let mut has_contract = false;
    let passages = match options.request {
        Some(number) => surface_at(&header, events, number)?,
        None => transcript(events.inspect(|event| has_contract |= calls_contract(event))),
    };
    let guard = if has_contract { mandate(&path)? } else { None };
    if options.output.json {
        let mut shown = json!({"id": header.id, "format": header.format.number(), "messages": passages});
        if let Some(guard) = guard {
            shown["guard"] = json!(guard);
        }
        write_json(out, &shown)?;
    } else {
        writeln!(
            out,
            "{HEADING}{}{HEADING:#}  {}\n",
            inert_line(&header.id),
            inert_line(header.cwd.as_deref().unwrap_or_default())
        )?;
        passages
            .iter()
            .try_for_each(|passage| write_passage(passage, options.full || options.request.is_some(), out))?;
        guard.iter().try_for_each(|guard| write_guard(guard, out))?;
    }
    Ok(logs.status(Status::Clean))
}

fn calls_contract(event: &Event) -> bool {
    let is_it = |name: &str| Control::named(name) == Some(Control::Contract);
    match &event.body {
        Body::Message(message) => message.calls().any(|call| is_it(&call.name)),
        Body::Nested(call) => is_it(&call.name),
        _ => false,
    }
}

/// A second reading, so that only a guarded session is held in memory twice. The first has reported any damage.
fn mandate(path: &Path) -> Result<Option<Mandate>> {
    let reader = Reader::open(path)?;
    let session = session_of(reader.header().clone(), reader.flatten());
    Ok(session.mandate().filter(|mandate| mandate.contract.is_some()))
}

fn session_of(header: Header, events: impl Iterator<Item = Event>) -> Session {
    let mut session = Session::new(header, Arc::default());
    // The originals are whole even where a replacement is damaged.
    events.for_each(|event| drop(session.apply(event)));
    session
}

fn recall(
    header: Header,
    events: impl Iterator<Item = Event>,
    turn: u32,
    step: Option<u32>,
) -> Result<String> {
    let session = session_of(header, events);
    Ok(match step {
        Some(step) => session.read(Tool::RecallStep, &json!({"turn": turn, "step": step}))?,
        None => session.read(Tool::RecallTurn, &json!({"turn": turn, "view": "full"}))?,
    })
}

/// The conversation as it happened, whatever was hidden later.
fn transcript(events: impl Iterator<Item = Event>) -> Vec<Passage> {
    let original = |event: Event| match event.body {
        Body::Message(message) if !message.is_replacement() && message.role != Role::System => {
            Some(Passage::of(event.seq, &message))
        }
        _ => None,
    };
    events.filter_map(original).collect()
}

/// Requests are numbered as `report` numbers them: the session's own that got a reply.
fn surface_at(header: &Header, events: impl Iterator<Item = Event>, number: usize) -> Result<Vec<Passage>> {
    let (mut surface, mut seed, mut count, mut found) = (Surface::default(), header.seed, 0, None);
    for event in events {
        if seed.starts_own(&event) {
            (count, found) = (0, None);
        }
        let Body::Message(message) = event.body else { continue };
        if message.reply().is_some() && !message.is_replacement() {
            count += 1;
            if count == number {
                found =
                    Some(surface.nodes().iter().map(|(seq, message)| Passage::of(*seq, message)).collect());
            }
        }
        // The host would have refused a replacement that fits nowhere.
        let _ = surface.place(event.seq, &message.placement.clone(), message);
    }
    let Some(passages) = found else {
        bail!("there is no request {number}: the session has {}", counted(count, "request"))
    };
    Ok(passages)
}

fn write_guard(guard: &Mandate, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{HEADING}guarded mode{HEADING:#}")?;
    let report = guard.contract.as_ref().map_or_default(|contract| contract.report());
    let notes = [
        (!guard.is_confirmed).then_some("The agent has yet to confirm or revise it."),
        guard.is_unsettled.then_some("A change that a crash interrupted is not settled."),
    ];
    inert(&report)
        .lines()
        .chain(notes.into_iter().flatten())
        .try_for_each(|line| Ok(writeln!(out, "  {line}")?))
}

fn write_passage(passage: &Passage, is_whole: bool, out: &mut impl Write) -> Result<()> {
    writeln!(
        out,
        "{HEADING}{}{HEADING:#} {FAINT}(seq {}){FAINT:#}",
        inert_line(&passage.author),
        passage.seq
    )?;
    for part in &passage.parts {
        match part.kind {
            "reasoning" if !is_whole => {}
            "call" | "result" if !is_whole => {
                writeln!(out, "  {FAINT}{}{FAINT:#}", inert_line(&excerpt(&part.text)))?
            }
            // Indented, so that no text can pass for a heading.
            kind => {
                let style = if kind == "reasoning" { FAINT } else { anstyle::Style::new() };
                inert(&part.text).lines().try_for_each(|line| writeln!(out, "  {style}{line}{style:#}"))?;
            }
        }
    }
    Ok(())
}
