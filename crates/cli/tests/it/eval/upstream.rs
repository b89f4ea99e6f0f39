//! The endpoint of a paid run: a scripted model behind a gateway that can misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;
use stow_eval::{Model, Part, Reply, Request, Solver, Task};

#[derive(Clone, Copy, PartialEq)]
pub enum Conduct {
    Relay,
    /// Drops the header by which the scripted model gives itself away.
    PassAsReal,
    /// With an error that quotes the request's headers, key and all.
    Refuse(u16),
    /// Closes the connection in the middle of the body.
    Break,
    /// Ends the body properly, but before the stream's last event.
    EndEarly,
    Hang,
}

pub struct Upstream {
    pub url: String,
    /// The headers of each request.
    heads: Arc<Mutex<Vec<String>>>,
    _model: Model,
}

pub fn solver(tasks: &[&str]) -> Solver {
    Solver { tasks: tasks.iter().map(|task| Task::load(task).unwrap()).collect(), secrets: Vec::new() }
}

pub fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "description": "Run a command"}))
}

/// The solver, except that it reads the code whenever it cannot see the specification.
/// Without that, the native arm would save tokens by giving up.
pub fn diligent(tasks: &[&str]) -> impl FnMut(&Request) -> Reply + Send + use<> {
    let solver = solver(tasks);
    move |request| {
        let is_lost =
            request.session == "main" && !request.is_summary && !request.shows("the whole specification");
        let is_turn_start = !matches!(request.history().last(), Some(Part::Result { .. }));
        if is_lost && is_turn_start { bash("cat *.py") } else { solver.reply(request) }
    }
}

impl Upstream {
    /// `conduct` is given each request's number, from 1.
    pub fn start(
        script: impl FnMut(&Request) -> Reply + Send + 'static,
        conduct: fn(usize) -> Conduct,
    ) -> Self {
        let (model, listener) = (Model::start(script).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, heads) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let (address, seen) = (model.url().replace("http://", ""), Arc::clone(&heads));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (address, seen) = (address.clone(), Arc::clone(&seen));
                thread::spawn(move || serve(&stream, &address, &seen, conduct));
            }
        });
        Self { url, heads, _model: model }
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn serve(
    mut client: &TcpStream,
    model: &str,
    heads: &Mutex<Vec<String>>,
    conduct: fn(usize) -> Conduct,
) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let lines: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let conduct = {
        let mut heads = heads.lock().unwrap();
        heads.push(lines.join("\n"));
        conduct(heads.len())
    };

    let mut reply = |status: u16, headers: &str, length: usize, body: &str| {
        write!(
            client,
            "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {length}\r\n\r\n{body}"
        )
    };
    match conduct {
        Conduct::Hang => return reader.read(&mut [0]).map(drop),
        Conduct::Refuse(status) => {
            let credential =
                lines.iter().find(|line| line.starts_with("authorization") || line.starts_with("x-api-key"));
            let error =
                json!({"error": {"message": format!("no luck with {}", credential.unwrap())}}).to_string();
            return reply(status, "content-type: application/json\r\n", error.len(), &error);
        }
        _ => {}
    }
    let (mut inner, mut answer) = (TcpStream::connect(model)?, String::new());
    inner.write_all(
        &[format!("{}\r\nconnection: close\r\n\r\n", lines.join("\r\n")).into_bytes(), body].concat(),
    )?;
    inner.read_to_string(&mut answer)?;
    let (head, events) = answer.split_once("\r\n\r\n").unwrap();
    let first = events.split_inclusive("\n\n").next().unwrap();
    let stream = "content-type: text/event-stream\r\n";
    match conduct {
        Conduct::Break => reply(200, stream, events.len(), first),
        Conduct::EndEarly => reply(200, stream, first.len(), first),
        Conduct::PassAsReal if head.contains(" 200 ") => reply(200, stream, events.len(), events),
        _ => client.write_all(answer.as_bytes()),
    }
}
