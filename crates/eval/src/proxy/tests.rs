use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Body;
use futures_util::{StreamExt, future, stream};
use tokio::sync::Notify;

use super::*;
use crate::loopback::background;

const REQUEST: &str = r#"{ "model": "m", "max_tokens": 10, "messages": [], "unknown": 1.50 }"#;
const OPENING: &str = ": 你好\r\n\r\n";
const CLOSING: &str = "data: {\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":1}}\n\ndata: [DONE]\n\n";

fn proxy(endpoint: &Loopback, requests: u64, folder: &Path) -> Proxy {
    let terms =
        Terms { budget: Budget { requests, ..Budget::DEFAULT }, model: "m".into(), largest_reply: 10 };
    Proxy::start(&Upstream::new(&endpoint.url, "the-real-key").unwrap(), terms, folder).unwrap()
}

async fn post(proxy: &Proxy, path: &str, body: &str) -> reqwest::Response {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.post(format!("{}{path}", proxy.url())).header("x-api-key", "placeholder");
    request.body(body.to_owned()).send().await.unwrap()
}

#[test]
fn bytes_pass_unchanged_both_ways_and_as_they_come() {
    let (gate, folder) = (Arc::new(Notify::new()), tempfile::tempdir().unwrap());
    let waiting = Arc::clone(&gate);
    let answer = async move |headers: HeaderMap, body: String| {
        assert_eq!((headers["x-api-key"].to_str().unwrap(), body.as_str()), ("the-real-key", REQUEST));
        let rest = stream::once(async move {
            waiting.notified().await;
            CLOSING
        });
        Body::from_stream(stream::iter([OPENING]).chain(rest).map(Ok::<_, Infallible>))
    };
    let endpoint = Loopback::serve(Router::new().fallback(answer)).unwrap();
    let proxy = proxy(&endpoint, 1, folder.path());
    background().unwrap().block_on(async {
        let mut reply = post(&proxy, "/v1/messages", REQUEST).await;
        assert_eq!(reply.chunk().await.unwrap().unwrap(), OPENING);
        gate.notify_one();
        assert_eq!(reply.bytes().await.unwrap(), CLOSING);
    });
}

#[test]
fn requests_at_once_share_one_budget_and_only_the_frozen_model_is_called() {
    let (calls, folder) = (Arc::new(AtomicU64::new(0)), tempfile::tempdir().unwrap());
    let counted = Arc::clone(&calls);
    let answer = async move || {
        counted.fetch_add(1, Ordering::Relaxed);
        CLOSING
    };
    let endpoint = Loopback::serve(Router::new().fallback(answer)).unwrap();
    let proxy = proxy(&endpoint, 3, folder.path());
    let status = async |path: &str, body: &str| {
        let reply = post(&proxy, path, body).await;
        let status = reply.status().as_u16();
        reply.bytes().await.unwrap();
        status
    };
    background().unwrap().block_on(async {
        assert_eq!(status("/files", REQUEST).await, 400);
        assert_eq!(status("/v1/messages", &REQUEST.replace("\"m\"", "\"dearer\"")).await, 400);
        assert_eq!(status("/v1/messages", &REQUEST.replace("10", "11")).await, 400);
        let mut statuses = future::join_all((0..8).map(|_| status("/chat/completions", REQUEST))).await;
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 200, 200, 402, 402, 402, 402, 402]);
    });
    assert_eq!(calls.load(Ordering::Relaxed), 3);
}
