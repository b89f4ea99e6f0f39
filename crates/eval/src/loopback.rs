//! An HTTP server on a free loopback port, for as long as its handle lives.

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// A full window of a million tokens is about 4 MB; images can add tens more.
const MAX_REQUEST_BYTES: usize = 256 << 20;

pub(crate) struct Loopback {
    pub url: String,
    _runtime: Runtime,
}

/// Its tasks end when it is dropped.
pub(crate) fn background() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

impl Loopback {
    pub fn serve(router: Router) -> Result<Self> {
        let runtime = background()?;
        let listener =
            runtime.block_on(TcpListener::bind("127.0.0.1:0")).context("cannot listen on loopback")?;
        let url = format!("http://{}", listener.local_addr()?);
        runtime.spawn(
            axum::serve(listener, router.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))).into_future(),
        );
        Ok(Self { url, _runtime: runtime })
    }
}
