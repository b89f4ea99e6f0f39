//! The words around recalled text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use stow_log::{Block, Image, Message, Source, StepId};

use super::Reach;
use super::quoting::{around, fenced, span, word};
use crate::action::Action;
use crate::recall::{Fidelity, Recalled};
use crate::transcript::Call;

const INDEX_ARGUMENT_BYTES: usize = 120;
const SNIPPET_BYTES: usize = 400;

/// A recall tool's whole answer, before paging.
#[derive(Default)]
pub(crate) struct Page {
    pub title: String,
    pub body: String,
    /// They come with the last page.
    pub images: Vec<Image>,
}

impl Page {
    pub fn turn(turn: u32, end: Option<&str>) -> Self {
        Self {
            title: format!("turn {turn}, {}", end.map_or("still open".to_owned(), word)),
            ..Self::default()
        }
    }

    pub fn step(StepId { turn, step }: StepId) -> Self {
        Self { title: format!("turn {turn}, step {step}"), ..Self::default() }
    }

    /// Its pictures come along if it `is_hidden`.
    pub fn add_message(&mut self, message: &Message, is_hidden: bool, is_delegated_prompt: bool) {
        let author = match message.source() {
            Some(Source::User) if is_delegated_prompt => "Your parent agent wrote".to_owned(),
            Some(Source::User) => "The user wrote".to_owned(),
            Some(Source::Answer) => "The user answered".to_owned(),
            other => format!("Context from {} (not the user)", word(other.map_or("the host", Source::name))),
        };
        self.quote(&author, &message.text());
        if is_hidden && message.images().next().is_some() {
            self.images.extend(message.images().cloned());
            self.body += "Its images come with the last page.\n";
        }
        if message.has_opaque() {
            self.body += "It also had an attachment, which cannot be shown here.\n";
        }
    }

    pub fn add_reply(&mut self, step: u32, reply: &Message, with_reasoning: bool) {
        for block in &reply.blocks {
            match block {
                Block::Text(text) => self.quote(&format!("Step {step}, you said"), text),
                Block::Reasoning(text) if with_reasoning => {
                    self.quote(&format!("Step {step}, you reasoned"), text)
                }
                _ => {}
            }
        }
    }

    pub fn add_index_line(&mut self, call: &Call<'_>, reach: Reach) {
        let subject = match call.action {
            Action::Shell(command) => span(command, INDEX_ARGUMENT_BYTES),
            action => action.path().map_or_else(|| span(&call.input_text(), INDEX_ARGUMENT_BYTES), word),
        };
        let result = match call.is_error() {
            _ if !call.is_finished() => "no result".to_owned(),
            true => format!("failed: {}", reach.expand(call.address())),
            false => format!("{} bytes: {}", call.text().len(), reach.expand(call.address())),
        };
        self.body += &format!("Step {}, {} {subject}, {result}\n", call.at.step, word(call.name));
    }

    pub fn add_image_line(&mut self, call: &Call<'_>, reach: Reach) {
        self.body += &format!("It also returned an image: {}\n", reach.expand(call.address()));
    }

    pub fn add_arguments(&mut self, call: &Call<'_>) {
        self.quote(&format!("Step {}, arguments", describe_call(call)), call.arguments);
    }

    pub fn add_call(&mut self, call: &Call<'_>, result: &Recalled<'_>) {
        self.add_arguments(call);
        if call.is_finished() {
            self.quote(&format!("Result{}", qualities(call, result)), &result.text);
        }
    }

    fn quote(&mut self, title: &str, text: &str) {
        self.body += &format!("{title}:\n{}\n", fenced(text));
    }

    /// One line, after which comes nothing but the page's part of the body.
    pub fn heading(&self, page: usize, pages: usize, next: Option<String>) -> String {
        let title = &self.title;
        match next {
            _ if pages == 1 => format!("[{title}]"),
            Some(next) => format!("[{title}; page {page} of {pages}; next: {next}]"),
            None => format!("[{title}; page {page} of {pages}]"),
        }
    }

    /// Makes this the page of some lines of a result, of `total` in all.
    pub fn narrow(&mut self, body: String, what: &str, total: usize) {
        self.title += &format!("; {what} of {total} lines");
        self.body = body;
    }
}

/// Whether `result` starts with the heading of a recall tool's page.
pub fn is_recalled(result: &str) -> bool {
    static HEADING: LazyLock<Regex> =
        crate::pattern!(r"^\[(?:turn \d+, |best \d+ of \d+ matches|no matches).*\]\n");
    HEADING.is_match(result)
}

fn describe_call(call: &Call<'_>) -> String {
    let nested = call.id.nested.map_or_default(|nested| format!(", nested {}", nested + 1));
    format!("{}, call {}{nested}: {}", call.at.step, call.id.call + 1, word(call.name))
}

fn qualities(call: &Call<'_>, result: &Recalled<'_>) -> String {
    let failed = if call.is_error() { ", failed" } else { "" };
    match &result.fidelity {
        Fidelity::Logged => failed.to_owned(),
        Fidelity::Unspilled => format!("{failed}, in full from the host's spill file"),
        Fidelity::Preview(reason) => {
            format!("{failed}, only a preview, as the full output is unavailable ({reason})")
        }
    }
}

pub(crate) fn describe_result(call: &Call<'_>, result: &Recalled<'_>) -> String {
    let caution = match call.action {
        Action::Read(_) => "; as it was then, and no substitute for a read if edit asks for one",
        _ => "",
    };
    format!("turn {}, step {}{}{caution}", call.at.turn, describe_call(call), qualities(call, result))
}

pub(crate) fn search_title(shown: usize, matching: usize) -> String {
    format!("best {shown} of {matching} matches")
}

pub(crate) fn no_hits(kinds: &[&str]) -> Page {
    Page {
        title: "no matches".to_owned(),
        body: format!(
            "Searched: {}. Not searched: reasoning, and output the host spilled to a file.",
            kinds.join(", ")
        ),
        ..Page::default()
    }
}

pub(crate) fn hit_line(
    kind: &str,
    turn: u32,
    tool: Option<&str>,
    text: &str,
    found: Range<usize>,
    call: &str,
) -> String {
    let tool = tool.map_or_default(|name| format!(" of {}", word(name)));
    format!("Turn {turn}, {kind}{tool}: {call}\n{}\n", fenced(around(text, found, SNIPPET_BYTES)))
}
