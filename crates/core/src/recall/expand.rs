//! `expand_result`.

use std::ops::Range;

use regex::RegexBuilder;
use stow_log::{Role, Seq};

use super::arguments::invalid;
use super::{Arguments, Fidelity, Recall, nth};
use crate::RecallError;
use crate::text::{self, Page};
use crate::transcript::Call;

const CONTEXT_LINES: usize = 2;

impl<'a> Recall<'a> {
    pub(super) fn expand(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let call = self.find_call(arguments)?;
        if !call.is_finished() {
            return Err(RecallError::NoResult);
        }
        let mut result = self.result_of(&call);
        if let Some(number) = arguments.ordinal("block")? {
            let blocks: Vec<_> = match (call.result(), &result.fidelity) {
                (Some(node), Fidelity::Logged) => self.transcript.nodes[node].message.texts().collect(),
                _ => vec![&result.text],
            };
            result.text = part("block", blocks.into_iter(), number)?.to_owned().into();
        }
        let images = call.result().into_iter().flat_map(|node| self.transcript.nodes[node].message.images());
        let title = text::describe_result(&call, &result);
        let mut page = Page { title, body: result.text.into_owned(), images: images.cloned().collect() };
        if let Some(pattern) = arguments.text("grep")? {
            grep(&mut page, pattern)?;
        } else if let Some(range) = arguments.text("lines")? {
            select_lines(&mut page, range)?;
        }
        Ok(page)
    }

    pub(super) fn find_call(&self, arguments: &Arguments<'_>) -> Result<Call<'a>, RecallError> {
        let direct = match arguments.number("seq")? {
            Some(seq) => self.call_at_seq(seq, arguments.number("formatVersion")?)?,
            None if arguments.get("turn").is_none() => return Err(RecallError::NoAddress),
            None => {
                let calls = self.transcript.direct_calls(self.find_step(arguments)?);
                part("call", calls, arguments.ordinal("call")?.unwrap_or(1))?
            }
        };
        match arguments.ordinal("nested")? {
            Some(number) => part("nested call", self.transcript.nested_calls(direct.id), number),
            None => Ok(direct),
        }
    }

    /// A shortened copy's seq leads to the original.
    fn call_at_seq(&self, seq: u64, version: Option<u64>) -> Result<Call<'a>, RecallError> {
        let transcript = self.transcript;
        let current = transcript.header.format.number();
        if version != Some(current) {
            return Err(RecallError::StaleSeq(current));
        }
        let node = transcript.nodes.iter().rfind(|node| node.seq == Seq(seq));
        let call = node.and_then(|node| {
            let (Role::Result { call_id, .. }, Some(step)) = (&node.message.role, node.step) else {
                return None;
            };
            transcript
                .direct_calls(step)
                .nth(transcript.reply_of(step).calls().position(|call| call.id == *call_id)?)
        });
        call.ok_or(RecallError::NotAResult(seq))
    }
}

fn part<T>(
    what: &'static str,
    items: impl ExactSizeIterator<Item = T>,
    number: u64,
) -> Result<T, RecallError> {
    let count = items.len();
    nth(items, number).ok_or(RecallError::NoSuchPart { what, number, count })
}

/// The `regex` crate matches in linear time, so no pattern can hang a session.
fn grep(page: &mut Page, pattern: &str) -> Result<(), RecallError> {
    let regex = RegexBuilder::new(pattern).case_insensitive(true).build().map_err(|error| {
        RecallError::BadPattern(error.to_string().lines().next_back().unwrap_or_default().to_owned())
    })?;
    let lines: Vec<_> = page.body.lines().collect();
    let (mut groups, mut matches): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for at in (0..lines.len()).filter(|at| regex.is_match(lines[*at])) {
        matches += 1;
        let around = at.saturating_sub(CONTEXT_LINES)..lines.len().min(at + CONTEXT_LINES + 1);
        match groups.last_mut() {
            Some(group) if group.end >= around.start => group.end = around.end,
            _ => groups.push(around),
        }
    }
    let numbered =
        |group: Range<usize>| group.map(|at| format!("{}: {}\n", at + 1, lines[at])).collect::<String>();
    let body = groups.into_iter().map(numbered).collect::<Vec<_>>().join("--\n");
    page.narrow(body, &format!("grep matches {matches}"), lines.len());
    Ok(())
}

fn select_lines(page: &mut Page, range: &str) -> Result<(), RecallError> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let bounds = match (first.trim().parse::<usize>(), last.trim()) {
        (Ok(first), "") => Some((first, usize::MAX)),
        (Ok(first), last) => last.parse().ok().map(|last| (first, last)),
        _ => None,
    };
    let (first, last) =
        (bounds.map(|(first, last)| (first.max(1), last)).filter(|(first, last)| first <= last))
            .ok_or_else(|| invalid("lines", "a range such as \"10-40\"", range))?;
    let lines: Vec<_> = page.body.split_inclusive('\n').collect();
    if first > lines.len() {
        return Err(RecallError::PastTheEnd(lines.len()));
    }
    let last = last.min(lines.len());
    page.narrow(lines[first - 1..last].concat(), &format!("{first}-{last}"), lines.len());
    Ok(())
}
