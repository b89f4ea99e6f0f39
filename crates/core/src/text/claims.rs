//! Reads back what an entry or a recovery claims to quote, so that it can be checked against the log.

use std::ops::RangeInclusive;

use super::marks::{END_MARK, ENTRY_MARK, NOTE_MARK, RECOVERY_MARK, TURN_MARK};
use super::quote::{ATTACHED, ENDING, HEADINGS, STARTING, THE_REST};
use super::recovery::{GUIDE, LEFT_OUT};
use crate::authority::{Extent, Kind};

#[derive(Debug, Default)]
pub(crate) struct Claims<'a> {
    pub quotes: Vec<Claim<'a>>,
    /// The turns whose sources there was no room for.
    pub left_out: Option<RangeInclusive<u32>>,
    /// What a recovery says besides its quotes and its fixed words.
    pub strays: Vec<&'a str>,
    pub has_locator: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Claim<'a> {
    pub kind: Kind,
    pub turn: u32,
    pub extent: Extent,
    pub text: &'a str,
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// The text of the code block that `text` starts with, and what follows the block.
fn unfenced(text: &str) -> Option<(&str, &str)> {
    let (fence, rest) = text
        .split_once('\n')
        .filter(|(fence, _)| fence.len() >= 3 && fence.bytes().all(|byte| byte == b'`'))?;
    rest.split_once(&format!("\n{fence}\n"))
}

impl<'a> Claims<'a> {
    /// `None` if `text` is not in this version's format.
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_recovery = text.starts_with(RECOVERY_MARK);
        let (covers, body) = [ENTRY_MARK, NOTE_MARK, RECOVERY_MARK]
            .iter()
            .find_map(|mark| text.strip_prefix(mark))?
            .split_once('\n')?;
        let (mut turn, mut rest) = (numbers(covers).next()?, body.strip_suffix(END_MARK)?);
        let mut claims = Self::default();
        while let Some((line, after)) = rest.split_once('\n') {
            let block = unfenced(after);
            rest = block.map_or(after, |(_, rest)| rest);
            let kind = HEADINGS.iter().find(|(heading, _)| line.starts_with(heading)).map(|(_, kind)| *kind);
            if let Some((kind, (text, _))) = kind.zip(block) {
                let parts = [(STARTING, Extent::Opening), (ENDING, Extent::Ending)];
                let extent = parts
                    .iter()
                    .find(|(lead, _)| line.ends_with(lead))
                    .map_or(Extent::Whole, |(_, extent)| *extent);
                claims.quotes.push(Claim { kind, turn, extent, text });
            } else if let Some(number) = line.strip_prefix(TURN_MARK).and_then(|number| number.parse().ok()) {
                turn = number;
            } else if let Some(mut turns) = line.strip_prefix(LEFT_OUT).map(numbers) {
                claims.left_out = Some(turns.next()?..=turns.next()?);
                claims.has_locator |= line.ends_with(')');
            } else if block.is_none()
                && (line == GUIDE || line.starts_with(THE_REST) || line.starts_with(ATTACHED))
            {
                claims.has_locator |= line.ends_with(')');
            } else if is_recovery {
                claims.strays.push(line);
            }
        }
        claims.strays.extend(Some(rest).filter(|rest| is_recovery && !rest.is_empty()));
        Some(claims)
    }
}
