//! The endpoint that the user named, and the only holder of the key.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue, header};
use memchr::memmem;
use reqwest::{Client, Response, Url, redirect};

/// Shorter keys are a local server's placeholders, and could be words of a reply.
const SECRET_BYTES: usize = 8;
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// Has no `Debug`, so that the key cannot be printed by accident.
#[derive(Clone)]
pub struct Upstream {
    client: Client,
    base: String,
    key: String,
}

pub fn is_loopback(endpoint: &str) -> bool {
    let is_local = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    };
    Url::parse(endpoint).is_ok_and(|url| url.host_str().is_some_and(is_local))
}

/// The errors do not repeat the URL, which may hold a key.
pub fn check_endpoint(endpoint: &str) -> Result<()> {
    let url = Url::parse(endpoint).context("the endpoint is not a URL")?;
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && is_loopback(endpoint),
        "the endpoint must use https, unless it is on loopback"
    );
    ensure!(
        url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none(),
        "the endpoint is written into the manifest, so it may hold no credentials, query or fragment"
    );
    Ok(())
}

impl Upstream {
    pub fn new(endpoint: &str, key: &str) -> Result<Self> {
        check_endpoint(endpoint)?;
        ensure!(
            key.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API key holds a blank or a character that no key has"
        );
        // Ring lacks post-quantum key exchange, but builds wherever a C compiler does.
        // Installing fails only if it is installed already.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect would carry the key to a server that the user never named.
        let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_PATIENCE);
        let builder = if is_loopback(endpoint) { builder.no_proxy() } else { builder };
        // Plain loopback needs no certificates, and so works on a machine that has none.
        let builder = if endpoint.starts_with("http:") { builder.tls_certs_only([]) } else { builder };
        Ok(Self {
            client: builder.build()?,
            base: endpoint.trim_end_matches('/').to_owned(),
            key: key.to_owned(),
        })
    }

    /// Sends the host's request on, with the real key where the host put its placeholder.
    pub(super) async fn send(&self, path: &str, mut headers: HeaderMap, body: Bytes) -> Result<Response> {
        for name in [
            header::HOST,
            header::CONNECTION,
            header::CONTENT_LENGTH,
            header::TRANSFER_ENCODING,
            header::ACCEPT_ENCODING,
        ] {
            headers.remove(name);
        }
        for (name, scheme) in [("authorization", "Bearer "), ("x-api-key", "")] {
            if let Some(value) = headers.get_mut(name) {
                *value = HeaderValue::try_from(format!("{scheme}{}", self.key))?;
                value.set_sensitive(true);
            }
        }
        // The host, too, adds no second `/v1` to a base that ends with one.
        let path = path.strip_prefix("/v1").filter(|_| self.base.ends_with("/v1")).unwrap_or(path);
        Ok(self.client.post(format!("{}{path}", self.base)).headers(headers).body(body).send().await?)
    }

    /// Some gateways quote the key in their errors, and the host would log that.
    pub(super) fn redact(&self, bytes: &mut [u8]) {
        if self.key.len() >= SECRET_BYTES {
            for start in memmem::find_iter(bytes, &self.key).collect::<Vec<_>>() {
                bytes[start..start + self.key.len()].fill(b'*');
            }
        }
    }
}
