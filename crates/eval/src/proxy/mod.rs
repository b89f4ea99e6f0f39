//! The loopback proxy between one arm and the endpoint: it holds the key, keeps the budget, and records.

mod budget;
mod exchange;
mod record;
mod upstream;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use stow_log::Usage;
use tokio::sync::watch;

pub use self::budget::Budget;
pub(crate) use self::budget::Spent;
use self::exchange::Exchange;
pub(crate) use self::record::{Ending, Record, standing_fault};
pub(crate) use self::upstream::{Upstream, check_endpoint, is_loopback};
use crate::loopback::Loopback;
use crate::model::{OVERFLOW, Request};

pub(crate) const RECORDS_FILE: &str = "requests.jsonl";
const BODIES_FOLDER: &str = "bodies";
const MODEL_PATHS: [&str; 2] = ["/v1/messages", "/chat/completions"];

/// What the proxy lets through.
#[derive(Clone)]
pub(crate) struct Terms {
    pub budget: Budget,
    pub model: String,
    /// The most output that one request may ask for.
    pub largest_reply: u64,
}

pub(crate) struct Proxy {
    server: Loopback,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: Upstream,
    terms: Terms,
    folder: PathBuf,
    books: watch::Sender<Books>,
}

#[derive(Default)]
struct Books {
    arrived: u64,
    settled: Vec<Record>,
    /// The most that each request in flight can cost.
    open: HashMap<u64, Usage>,
    /// A session, and how many of its requests pass before one overflows.
    overflow: Option<(String, u32)>,
    /// A record that could not be written. Nothing more is sent.
    failure: Option<String>,
}

enum Admission {
    Send,
    /// Requests in flight may use up the budget; their bills will tell.
    Wait,
    Refuse(Ending, String),
}

impl Books {
    fn admit(&mut self, record: &Record, most: Usage, budget: &Budget) -> Admission {
        let mut spent = Spent::of(&self.settled);
        if let Some(failure) = &self.failure {
            return Admission::Refuse(Ending::Forbidden, failure.clone());
        }
        if let Some(limit) = budget.reached_by(&spent) {
            return Admission::Refuse(Ending::OverBudget, format!("the budget is spent: {limit}"));
        }
        self.open.values().for_each(|usage| spent.add(Ending::Cut, *usage));
        if budget.reached_by(&spent).is_some() {
            return Admission::Wait;
        }
        if let Some((session, left)) = &mut self.overflow
            && *session == record.session
            && !record.is_summary
        {
            let Some(fewer) = left.checked_sub(1) else {
                self.overflow = None;
                return Admission::Refuse(Ending::Overflow, OVERFLOW.to_owned());
            };
            *left = fewer;
        }
        self.open.insert(record.number, most);
        Admission::Send
    }
}

impl Proxy {
    /// Records go into `folder`.
    pub fn start(upstream: &Upstream, terms: Terms, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder.join(BODIES_FOLDER))?;
        let books = watch::Sender::default();
        let shared = Arc::new(Shared { upstream: upstream.clone(), terms, folder: folder.to_owned(), books });
        let serving = Arc::clone(&shared);
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            serve(serving, &method, uri.path(), headers, body).await
        };
        Ok(Self { server: Loopback::serve(Router::new().fallback(handle))?, shared })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Answers the session's second request from now with a context overflow; `None` calls that off.
    pub fn overflow(&self, session: Option<&str>) {
        self.shared
            .books
            .send_modify(|books| books.overflow = session.map(|session| (session.to_owned(), 1)));
    }

    /// The requests that have ended, in that order.
    pub fn records(&self) -> Result<Vec<Record>> {
        let books = self.shared.books.borrow();
        match &books.failure {
            Some(failure) => bail!("{failure}"),
            None => Ok(books.settled.clone()),
        }
    }
}

async fn serve(
    shared: Arc<Shared>,
    method: &Method,
    path: &str,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request::parse(&headers, &body).ok();
    let mut exchange = Exchange::open(&shared, request.as_ref());
    let Terms { budget, model, largest_reply } = &shared.terms;
    let is_frozen =
        |request: &Request| method == Method::POST && MODEL_PATHS.contains(&path) && request.model == *model;
    let asked = request
        .filter(is_frozen)
        .and_then(|request| request.max_tokens)
        .filter(|tokens| tokens <= largest_reply);
    let Some(output) = asked else {
        let rule = format!("only calls to {model} for at most {largest_reply} tokens are let through");
        return exchange.refuse(Ending::Forbidden, rule);
    };
    // No token is shorter than a byte.
    let most = Usage { miss: body.len() as u64, hit: 0, output };
    let mut changes = shared.books.subscribe();
    loop {
        let mut admission = Admission::Wait;
        shared.books.send_if_modified(|books| {
            admission = books.admit(&exchange.record, most, budget);
            false
        });
        match admission {
            Admission::Send => return exchange.forward(path, headers, body, most).await,
            Admission::Refuse(ending, reason) => return exchange.refuse(ending, reason),
            // The sender lives in `shared`, so this cannot fail.
            Admission::Wait => drop(changes.changed().await),
        }
    }
}

#[cfg(test)]
mod tests;
