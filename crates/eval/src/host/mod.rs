//! One process of the real host.

mod launch;
mod line;
mod runtime;
mod site;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde_json::{Value, json};
use stow_log::Format;

pub use self::launch::{Launch, Profile};
use self::line::Line;
pub use self::runtime::{Release, Runtime};
pub use self::site::Site;
use crate::interrupt;
use crate::sandbox::Bridges;

const BOOT_PATIENCE: Duration = Duration::from_secs(120);
const EXIT_PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(5);
/// How soon a wait notices Ctrl-C.
const GLANCE: Duration = Duration::from_millis(100);
/// A finished child wakes its parent within this time.
const QUIET: Duration = Duration::from_millis(300);

/// Killed when dropped; [`Host::stop`] lets it finish its logs first.
pub struct Host {
    process: Process,
    helper: TcpStream,
    line: Line,
    site: Site,
    format: Format,
    is_web: bool,
    route: Value,
    /// A 0.1.x SDK server cannot resume, and so does not know these sessions.
    resumed_by_helper: HashSet<String>,
    /// How long any one wait may take.
    pub patience: Duration,
    /// When every wait must be over.
    pub deadline: Option<Instant>,
    _bridges: Option<Bridges>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn text_content(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

/// The host explains its failures on standard error.
fn explained(error: &Error, site: &Site) -> Error {
    let stderr = site.stderr();
    let last: Vec<_> = stderr.lines().rev().take(12).collect();
    let said: String = last.iter().rev().map(|line| format!("\n  {line}")).collect();
    anyhow!("{error:#}{said}")
}

impl Host {
    /// `url` is the model's endpoint.
    pub fn start(runtime: &Runtime, site: &Site, url: &str, launch: &Launch) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let port = listener.local_addr()?.port();
        let bridges = launch.sandbox.as_ref().map(|_| Bridges::open(port, url)).transpose()?;
        let mut command = launch.command(runtime, site, url, Some(port), bridges.as_ref())?;
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process =
            Process(spawned.with_context(|| format!("cannot run {}", runtime.executable.display()))?);
        let line = Line::new();
        line.listen(process.0.stdout.take().context("the host has no output")?);
        let helper = await_helper(&listener, &mut process.0).map_err(|error| explained(&error, site))?;
        line.listen(helper.try_clone()?);

        let mut host = Self {
            process,
            helper,
            line,
            site: site.clone(),
            format: runtime.release.format,
            is_web: launch.profile == Profile::Web,
            route: json!({"provider": "deepseek-official", "model": launch.model(runtime)}),
            resumed_by_helper: HashSet::new(),
            patience: BOOT_PATIENCE,
            deadline: None,
            _bridges: bridges,
        };
        if let Some(tokens) = launch.max_tokens {
            host.route["maxTokens"] = tokens.into();
        }
        if !host.is_web {
            let mut params = host.route.clone();
            params["cwd"] = json!(site.workspace());
            host.ask_sdk("initialize", &params)?;
        }
        Ok(host)
    }

    /// Runs a [`Profile::Headless`] host to its end.
    pub fn run_headless(runtime: &Runtime, site: &Site, url: &str, launch: &Launch) -> Result<Output> {
        Ok(launch.command(runtime, site, url, None, None)?.stdin(Stdio::null()).output()?)
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Sends a human prompt and waits for its turn. Fails unless the turn completes.
    pub fn turn(&mut self, session: &str, text: &str) -> Result<()> {
        self.prompt(session, &text_content(text))?;
        let reason = self.await_turn(session)?;
        ensure!(reason["kind"] == "completed", "the turn ended with {reason}");
        Ok(())
    }

    /// Sends content blocks as a human prompt, without waiting. A new id starts a session.
    pub fn prompt(&mut self, session: &str, content: &Value) -> Result<()> {
        while self.line.receive(Duration::ZERO)? {}
        self.line.turn_ends.remove(session);
        let params = json!({"session": session, "content": content, "cwd": self.site.workspace()});
        if self.is_web {
            self.ask_helper("webPrompt", &params)?;
        } else if self.resumed_by_helper.contains(session) {
            self.ask_helper("prompt", &params)?;
        } else {
            self.ask_sdk("session/prompt", &json!({"sessionId": session, "contentBlocks": content}))?;
        }
        Ok(())
    }

    /// Waits until the session is idle after its last prompt, and returns why that turn ended.
    pub fn await_turn(&mut self, session: &str) -> Result<Value> {
        self.wait(|line| line.turn_ends.get(session).filter(|_| !line.running.contains(session)).cloned())
    }

    /// Whether the turn of the session's last prompt has ended, without waiting.
    pub fn has_ended_turn(&mut self, session: &str) -> Result<bool> {
        while self.line.receive(Duration::ZERO)? {}
        Ok(self.line.turn_ends.contains_key(session))
    }

    /// Waits until every session, children included, is idle and stays so.
    pub fn settle(&mut self) -> Result<()> {
        loop {
            self.wait(|line| line.running.is_empty().then_some(()))?;
            if !self.line.receive(QUIET)? {
                return Ok(());
            }
        }
    }

    /// Sends a human prompt and waits for all that follows from it: its turn, the children, and the turns
    /// that they wake. Returns why the session's last turn ended.
    pub fn work(&mut self, session: &str, text: &str) -> Result<Value> {
        self.prompt(session, &text_content(text))?;
        let first = self.await_turn(session)?;
        if self.format >= Format::V4 && !self.is_web {
            let id = self.tell_sdk("session/wait", &json!({"sessionId": session}))?;
            // A failed turn comes back as a refusal; its end says more.
            self.wait(|line| line.replies.remove(&id).map(drop))?;
        }
        self.settle()?;
        Ok(self.line.latest_turn_ends.remove(session).unwrap_or(first))
    }

    /// Speaks into the open turn, as a human can.
    pub fn steer(&mut self, session: &str, text: &str) -> Result<()> {
        self.ask_helper("steer", &json!({"session": session, "content": text_content(text)})).map(drop)
    }

    pub fn cancel(&mut self, session: &str) -> Result<()> {
        self.ask_helper("cancel", &json!({"session": session})).map(drop)
    }

    pub fn resume(&mut self, session: &str) -> Result<()> {
        if self.format >= Format::V4 && !self.is_web {
            return self.ask_sdk("session/resume", &json!({"sessionId": session})).map(drop);
        }
        self.resumed_by_helper.insert(session.to_owned());
        self.ask_helper("resume", &json!({"session": session, "route": self.route})).map(drop)
    }

    /// Sends every later request to this model, as the human's choice of one does.
    pub fn choose_model(&mut self, model: &str) -> Result<()> {
        self.ask_helper("choose", &json!({"model": model})).map(drop)
    }

    /// Does what the web page's button does, and returns the new session's id.
    pub fn fork(&mut self, session: &str) -> Result<String> {
        Ok(serde_json::from_value(self.ask_helper("fork", &json!({"session": session}))?)?)
    }

    /// Runs a slash command and returns its text.
    pub fn command(&mut self, session: &str, line: &str) -> Result<String> {
        let result = self.ask_helper("command", &json!({"session": session, "line": line}))?;
        let text = result["text"].as_str().unwrap_or_default();
        ensure!(result["kind"] == "success", "{line}: {text}");
        Ok(text.to_owned())
    }

    /// Does what `/compact` does, also on a host that lacks the command.
    pub fn compact(&mut self, session: &str) -> Result<()> {
        ensure!(
            self.ask_helper("compact", &json!({"session": session}))? == true,
            "the host found nothing to compact"
        );
        Ok(())
    }

    /// Sets the human's answer to the next question: `{"option": index}` or `{"custom": text}`.
    pub fn answer_next(&mut self, answer: &Value) -> Result<()> {
        self.ask_helper("answer", answer).map(drop)
    }

    pub fn stop(mut self) -> Result<()> {
        if self.is_web {
            // The helper then stops the host as a signal would.
            self.helper.shutdown(std::net::Shutdown::Both)?;
        } else {
            self.tell_sdk("shutdown", &json!({}))?;
        }
        let began = Instant::now();
        while self.process.0.try_wait()?.is_none() {
            ensure!(began.elapsed() < EXIT_PATIENCE, "the host did not exit when asked to");
            thread::sleep(POLL);
        }
        Ok(())
    }

    fn tell_sdk(&mut self, method: &str, params: &Value) -> Result<u64> {
        let stdin = self.process.0.stdin.as_mut().context("the host has no input")?;
        self.line.request(stdin, method, params).map_err(|error| explained(&error, &self.site))
    }

    fn ask_sdk(&mut self, method: &str, params: &Value) -> Result<Value> {
        let id = self.tell_sdk(method, params)?;
        self.reply(id, method)
    }

    fn ask_helper(&mut self, method: &str, params: &Value) -> Result<Value> {
        let id = self
            .line
            .request(&mut self.helper, method, params)
            .map_err(|error| explained(&error, &self.site))?;
        self.reply(id, method)
    }

    fn reply(&mut self, id: u64, method: &str) -> Result<Value> {
        self.wait(|line| line.replies.remove(&id))?
            .map_err(|cause| anyhow!("the host refused {method}: {cause}"))
    }

    fn wait<T>(&mut self, mut found: impl FnMut(&mut Line) -> Option<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            if let Some(value) = found(&mut self.line) {
                return Ok(value);
            }
            let left = self.patience.saturating_sub(began.elapsed());
            ensure!(!left.is_zero(), "the host did not finish within {} s", self.patience.as_secs());
            ensure!(self.deadline.is_none_or(|deadline| Instant::now() < deadline), "the time ran out");
            interrupt::check()?;
            self.line.receive(left.min(GLANCE)).map_err(|error| explained(&error, &self.site))?;
        }
    }
}

fn await_helper(listener: &TcpListener, process: &mut Child) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    let began = Instant::now();
    loop {
        match listener.accept() {
            Ok((stream, _)) => {
                stream.set_nonblocking(false)?;
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL),
            Err(error) => return Err(error.into()),
        }
        interrupt::check()?;
        ensure!(process.try_wait()?.is_none(), "the host exited while starting");
        ensure!(began.elapsed() < BOOT_PATIENCE, "the host did not start in time");
    }
}
