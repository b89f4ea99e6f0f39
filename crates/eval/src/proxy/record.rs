//! What the proxy writes down about each request. Headers, and so the key, are no part of it.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sse_core::{SseDecoder, SseEvent};
use stow_log::Usage;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// In order of arrival, from 1.
    pub number: u64,
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    pub session: String,
    pub is_summary: bool,
    pub model: String,
    pub temperature: Option<f64>,
    pub ending: Ending,
    /// The endpoint's, if it gave one.
    pub status: Option<u16>,
    /// The endpoint called itself a script.
    pub is_scripted: bool,
    /// As reported if `Answered`; else the most that can have been billed.
    #[serde(with = "UsageFields")]
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Usage")]
struct UsageFields {
    miss: u64,
    hit: u64,
    output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Answered,
    /// A whole reply that did not say what it cost.
    Unmetered,
    /// The reply broke off, or the host stopped listening.
    Cut,
    /// An error status from the endpoint, or no connection to it.
    Rejected,
    /// The proxy's own refusals, never sent on.
    OverBudget,
    Forbidden,
    /// The proxy's context overflow, which makes the host compact inside a turn.
    Overflow,
}

impl Ending {
    pub fn is_billed(self) -> bool {
        matches!(self, Self::Answered | Self::Unmetered | Self::Cut)
    }

    /// The endpoint's doing, and not the arm's.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Cut | Self::Rejected)
    }
}

/// A fault of the endpoint's that no later request of the same session got past, in words.
/// `None` for `session` looks at them all.
pub fn standing_fault(records: &[Record], session: Option<&str>) -> Option<String> {
    let is_last =
        |record: &Record| records.iter().all(|it| it.session != record.session || it.number <= record.number);
    let mut faults = records.iter().filter(|record| record.ending.is_fault() && is_last(record));
    let Record { number, ending, status, detail, .. } =
        faults.find(|it| session.is_none_or(|id| it.session == id))?;
    Some(match (ending, status) {
        (Ending::Rejected, Some(status)) => {
            format!("the endpoint answered request {number} with HTTP {status}: {detail}")
        }
        (_, Some(_)) => format!("the endpoint's reply to request {number} was cut off"),
        (_, None) => format!("request {number} got no reply from the endpoint: {detail}"),
    })
}

/// Reads an event stream of either wire protocol. The usage is there only if the reply was `Answered`.
pub fn meter(mut reply: &[u8]) -> (Ending, Option<Usage>) {
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::MAX);
    let (mut is_whole, mut counts) = (false, Map::new());
    while let Some(event) = decoder.next(&mut reply) {
        let Ok(SseEvent::Message(event)) = event else { continue };
        let data: Value = serde_json::from_str(&event.data).unwrap_or_default();
        is_whole |= event.data == "[DONE]" || data["type"] == "message_stop";
        let reported =
            [&data["message"]["usage"], &data["usage"]].into_iter().filter_map(Value::as_object).flatten();
        // A later frame repeats or raises a count; some gateways send zeros or nulls for those it does not bear on.
        counts.extend(
            reported
                .filter(|(_, count)| !count.is_null() && **count != 0)
                .map(|(name, count)| (name.clone(), count.clone())),
        );
    }
    let counts = Value::Object(counts);
    let count = |path: &str| counts.pointer(path).and_then(Value::as_u64);
    let sum = |paths: &[&str]| paths.iter().filter_map(|path| count(path)).fold(0, u64::saturating_add);
    let output = sum(&["/completion_tokens", "/output_tokens"]);
    let usage = match count("/prompt_tokens") {
        Some(input) => {
            let hit = count("/prompt_cache_hit_tokens").or(count("/prompt_tokens_details/cached_tokens"));
            let hit = hit.unwrap_or(0).min(input);
            Usage { miss: input - hit, hit, output }
        }
        None => {
            let miss = sum(&["/input_tokens", "/cache_creation_input_tokens"]);
            Usage { miss, hit: sum(&["/cache_read_input_tokens"]), output }
        }
    };
    match (is_whole, usage.input()) {
        (false, _) => (Ending::Cut, None),
        (true, 0) => (Ending::Unmetered, None),
        (true, _) => (Ending::Answered, Some(usage)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metered(frames: &[&str]) -> (Ending, Option<Usage>) {
        meter(
            frames
                .iter()
                .map(|frame| format!(": keep-alive\r\ndata: {frame}\r\n\r\n"))
                .collect::<String>()
                .as_bytes(),
        )
    }

    #[test]
    fn both_protocols_are_metered_with_cached_input_apart() {
        let answered = (Ending::Answered, Some(Usage { miss: 40, hit: 60, output: 7 }));
        let start = r#"{"message":{"usage":{"input_tokens":30,"cache_creation_input_tokens":10,"cache_read_input_tokens":60,"output_tokens":1}}}"#;
        let delta = r#"{"usage":{"input_tokens":0,"output_tokens":7}}"#;
        assert_eq!(metered(&[start, delta, r#"{"type":"message_stop"}"#]), answered);
        assert_eq!(metered(&[start, delta]), (Ending::Cut, None));
        for cached in [r#""prompt_cache_hit_tokens":60"#, r#""prompt_tokens_details":{"cached_tokens":60}"#] {
            let last = format!(r#"{{"usage":{{"prompt_tokens":100,"completion_tokens":7,{cached}}}}}"#);
            assert_eq!(metered(&[r#"{"usage":null}"#, &last, "[DONE]"]), answered);
        }
        assert_eq!(metered(&[r#"{"choices":[]}"#, "[DONE]"]), (Ending::Unmetered, None));
    }
}
