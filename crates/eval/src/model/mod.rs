//! A scripted model. It shows mechanism and token counts, and says nothing about a real model's quality.

mod meter;
mod reply;
mod request;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub use self::meter::Meter;
pub(crate) use self::reply::OVERFLOW;
pub use self::reply::{Metering, Reply};
pub use self::request::{Part, Request};
use crate::loopback::Loopback;

/// On every reply, so that no record of a run can pass a script off as a model.
pub(crate) const SCRIPTED_HEADER: &str = "x-stow-scripted";

/// The endpoint, which speaks both wire protocols.
pub struct Model(Loopback);

struct State<F> {
    script: F,
    meter: Meter,
    metering: Metering,
    calls_made: u64,
}

impl Model {
    /// `script` answers one request at a time, in order of arrival.
    pub fn start(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Result<Self> {
        Self::with_metering(Metering::Exact, script)
    }

    pub fn with_metering(
        metering: Metering,
        script: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Result<Self> {
        let state = Arc::new(Mutex::new(State { script, meter: Meter::default(), metering, calls_made: 0 }));
        let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            state.lock().unwrap_or_else(PoisonError::into_inner).answer(uri.path(), &headers, &body)
        };
        Ok(Self(Loopback::serve(Router::new().fallback(answer))?))
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }
}

impl<F: FnMut(&Request) -> Reply> State<F> {
    fn answer(&mut self, path: &str, headers: &HeaderMap, body: &[u8]) -> Response {
        // Without a place to upload pictures to, the host sends them inline.
        if !path.ends_with("/messages") && !path.ends_with("/completions") {
            return refusal(404, "no such endpoint");
        }
        let request = match Request::parse(headers, body) {
            Ok(request) => request,
            Err(error) => return refusal(400, &error.to_string()),
        };
        let mut parts = match (self.script)(&request) {
            Reply::Parts(parts) => parts,
            Reply::Refusal { status, message } => return refusal(status, &message),
        };
        for part in &mut parts {
            if let Part::Call { id, .. } = part {
                self.calls_made += 1;
                *id = format!("call_{}", self.calls_made);
            }
        }
        let usage = self.meter.bill(&request, &parts);
        let stream = if path.ends_with("/messages") { reply::messages_stream } else { reply::chat_stream };
        (
            [(CONTENT_TYPE.as_str(), "text/event-stream"), (SCRIPTED_HEADER, "1")],
            stream(&parts, usage, self.metering),
        )
            .into_response()
    }
}

pub(crate) fn refusal(status: u16, message: &str) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let error = json!({"error": {"type": "invalid_request_error", "message": message}});
    (status, [(CONTENT_TYPE, "application/json")], error.to_string()).into_response()
}
