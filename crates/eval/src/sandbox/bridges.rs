//! The only ways out of a sandboxed host's network: a socket file to its driver, and one to its model.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::Url;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::loopback::background;

pub(crate) struct Bridges {
    folder: TempDir,
    _runtime: Runtime,
}

impl Bridges {
    pub fn open(helper_port: u16, model_url: &str) -> Result<Self> {
        // Not in the site: a socket's path must be shorter than about 100 bytes.
        let (folder, runtime) = (tempfile::tempdir_in("/tmp")?, background()?);
        for port in [helper_port, Url::parse(model_url)?.port().context("the model's URL has no port")?] {
            let _entered = runtime.enter();
            relay(&folder.path().join(port.to_string()), port)?;
        }
        Ok(Self { folder, _runtime: runtime })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg(unix)]
fn relay(socket: &Path, port: u16) -> Result<()> {
    let listener = tokio::net::UnixListener::bind(socket)?;
    tokio::spawn(async move {
        while let Ok((mut inner, _)) = listener.accept().await {
            // A failure closes both ends, which is how each side learns of it.
            tokio::spawn(async move {
                let mut outer = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
                outer.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut inner, &mut outer).await
            });
        }
    });
    Ok(())
}

#[cfg(not(unix))]
fn relay(_socket: &Path, _port: u16) -> Result<()> {
    anyhow::bail!("the sandbox needs Linux")
}
