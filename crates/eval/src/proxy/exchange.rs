//! One request on its way through the proxy. However it ends, dropping it writes its record.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use jiff::Timestamp;
use stow_log::Usage;

use super::record::meter;
use super::{BODIES_FOLDER, Ending, RECORDS_FILE, Record, Shared};
use crate::model::{Request, SCRIPTED_HEADER, refusal};
use crate::stored;

/// The only headers of a reply that the host acts on.
const PASSED_HEADERS: [&str; 2] = ["content-type", "retry-after"];
const DETAIL_CHARACTERS: usize = 300;

pub(super) struct Exchange {
    pub record: Record,
    shared: Arc<Shared>,
    reply: Vec<u8>,
    /// How much of the reply the host has been given.
    passed: usize,
}

impl Exchange {
    pub fn open(shared: &Arc<Shared>, request: Option<&Request>) -> Self {
        let mut number = 0;
        shared.books.send_modify(|books| {
            books.arrived += 1;
            number = books.arrived;
        });
        let record = Record {
            number,
            time: Timestamp::now().as_millisecond(),
            session: request.map_or_default(|request| request.session.clone()),
            is_summary: request.is_some_and(|request| request.is_summary),
            model: request.map_or_default(|request| request.model.clone()),
            temperature: request.and_then(|request| request.temperature),
            ending: Ending::Forbidden,
            status: None,
            is_scripted: false,
            usage: Usage::default(),
            detail: String::new(),
        };
        Self { record, shared: Arc::clone(shared), reply: Vec::new(), passed: 0 }
    }

    pub fn refuse(&mut self, ending: Ending, reason: String) -> Response {
        // The host retries a 429 or a 5xx, and gives up at once on the others.
        let status = match ending {
            Ending::OverBudget => 402,
            Ending::Rejected => 502,
            _ => 400,
        };
        let response = refusal(status, &reason);
        (self.record.ending, self.record.usage, self.record.detail) = (ending, Usage::default(), reason);
        response
    }

    /// `most` is what it is charged unless the endpoint reports less.
    pub async fn forward(mut self, path: &str, headers: HeaderMap, body: Bytes, most: Usage) -> Response {
        if let Err(error) = self.keep("request.json", &body) {
            return self.refuse(Ending::Forbidden, format!("{error:#}"));
        }
        (self.record.ending, self.record.usage) = (Ending::Cut, most);
        let reply = match self.shared.upstream.send(path, headers, body).await {
            Ok(reply) => reply,
            Err(error) => {
                let response = self.refuse(Ending::Rejected, format!("{error:#}"));
                // Once connected, the endpoint may have taken the request and billed it.
                if !error.downcast_ref().is_some_and(reqwest::Error::is_connect) {
                    (self.record.ending, self.record.usage) = (Ending::Cut, most);
                }
                return response;
            }
        };
        let status = reply.status();
        self.record.status = Some(status.as_u16());
        self.record.is_scripted = reply.headers().contains_key(SCRIPTED_HEADER);
        if !status.is_success() {
            (self.record.ending, self.record.usage) = (Ending::Rejected, Usage::default());
        }
        let passed = reply.headers().iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
        let passed: HeaderMap = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        let lines = stream::try_unfold((self, reply), |(mut exchange, mut reply)| async move {
            let lines = exchange.next_lines(&mut reply).await?;
            Ok::<_, reqwest::Error>(lines.map(|lines| (lines, (exchange, reply))))
        });
        (status, passed, Body::from_stream(lines)).into_response()
    }

    /// Whole lines, as soon as they are there, so that a quoted key is never split between two pieces.
    async fn next_lines(&mut self, reply: &mut reqwest::Response) -> reqwest::Result<Option<Bytes>> {
        let end = loop {
            let Some(chunk) = reply.chunk().await? else { break self.reply.len() };
            self.reply.extend_from_slice(&chunk);
            if let Some(at) = memchr::memrchr(b'\n', &chunk) {
                break self.reply.len() - chunk.len() + at + 1;
            }
        };
        let lines = &mut self.reply[std::mem::replace(&mut self.passed, end)..end];
        self.shared.upstream.redact(lines);
        Ok((!lines.is_empty()).then(|| Bytes::copy_from_slice(lines)))
    }

    fn keep(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path =
            self.shared.folder.join(BODIES_FOLDER).join(format!("{:04}.{name}.zst", self.record.number));
        fs::write(&path, zstd::encode_all(bytes, 0)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn settle(&mut self) -> Result<()> {
        self.reply.truncate(self.passed);
        if self.record.ending == Ending::Cut {
            let (ending, reported) = meter(&self.reply);
            let output = self.record.usage.output.min(self.reply.len() as u64);
            (self.record.ending, self.record.usage) =
                (ending, reported.unwrap_or(Usage { output, ..self.record.usage }));
        } else if self.record.status.is_some() {
            self.record.detail =
                String::from_utf8_lossy(&self.reply).trim().chars().take(DETAIL_CHARACTERS).collect();
        }
        stored::append(&self.shared.folder.join(RECORDS_FILE), &self.record)?;
        if self.reply.is_empty() { Ok(()) } else { self.keep("reply.txt", &self.reply) }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let failure = self.settle().err().map(|error| format!("{error:#}"));
        self.shared.books.send_modify(|books| {
            books.open.remove(&self.record.number);
            books.settled.push(self.record.clone());
            books.failure = books.failure.take().or(failure);
        });
    }
}
