//! Guarded mode's rules, over a workspace in memory.

mod commands;
mod contracts;
mod freshness;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stow_core::{Attempt, Content, Control, File, Obstacle, Verdict, Workspace};
use stow_log::Role;

use crate::stream::{Call, Stream, message};

#[derive(Default)]
struct Files(HashMap<PathBuf, String>);

impl Workspace for Files {
    fn look(&self, path: &Path) -> File {
        let content = self.0.get(path).map_or(Content::Absent, |text| {
            let (mut hasher, mut digest) = (DefaultHasher::new(), [0; 32]);
            text.hash(&mut hasher);
            digest[..8].copy_from_slice(&hasher.finish().to_le_bytes());
            Content::Present { digest, text: Some(text.as_str().into()) }
        });
        File { identity: path.to_owned(), content, is_protected: false }
    }

    fn claim(&mut self) -> Result<(), Obstacle> {
        Ok(())
    }

    fn export(&mut self, _terms: &str) -> bool {
        false
    }
}

struct Guarded {
    stream: Stream,
    files: Files,
}

impl Guarded {
    /// In its first turn, without a contract.
    fn bare(header: Value, guard: Value) -> Self {
        let settings = json!({"activationMode": "always", "guard": guard});
        let mut stream = Stream::with(settings, header, "deepseek-flash");
        stream.prompt("Build a ledger.");
        Self { stream, files: Files::default() }
    }

    fn new(guard: Value) -> Self {
        let mut guarded = Self::bare(json!({"version": 4, "id": "s"}), guard);
        guarded.contract(json!({})).unwrap_err();
        guarded.contract(json!({"outcome": "A ledger", "acceptance": ["Tests pass"]})).unwrap();
        guarded
    }

    fn save(&mut self, path: &str, text: &str) {
        self.files.0.insert(path.into(), text.to_owned());
    }

    fn contract(&mut self, patch: Value) -> Result<String, String> {
        self.call("contract", patch, "")
    }

    fn checkpoint(&mut self, arguments: Value) -> Result<String, String> {
        self.call("checkpoint", arguments, "")
    }

    fn bash(&mut self, command: &str, output: &str) -> Result<String, String> {
        self.call("bash", json!({"command": command}), output)
    }

    fn read(&mut self, path: &str) {
        let text = self.files.0[Path::new(path)].clone();
        self.call("read", json!({"file_path": path}), &text).unwrap();
    }

    fn write(&mut self, path: &str) -> Result<String, String> {
        self.call("write", json!({"file_path": path, "content": "written"}), "Written.")
    }

    /// One step with one call, whose tool answers `output` if it gets to run.
    fn call(&mut self, name: &'static str, arguments: Value, output: &str) -> Result<String, String> {
        self.stream.prepare();
        self.reply(name, &arguments);
        self.run(name, &arguments, output)
    }

    fn reply(&mut self, name: &'static str, arguments: &Value) {
        self.stream.answer("", "", vec![Call { name, arguments: arguments.clone(), result: None }]);
    }

    fn judge(&mut self, name: &str, arguments: &Value) -> Verdict {
        let (id, arguments) = ("call_0".to_owned(), arguments.clone());
        let attempt =
            Attempt { root_id: id.clone(), id, name: name.to_owned(), arguments, ..Attempt::default() };
        self.stream.session.gate().unwrap().judge(&attempt, &mut self.files)
    }

    fn run(&mut self, name: &str, arguments: &Value, output: &str) -> Result<String, String> {
        let verdict = self.judge(name, arguments);
        if let (Verdict::Change, Some(path)) = (&verdict, arguments["file_path"].as_str()) {
            self.save(path, "written");
        }
        let mut gate = self.stream.session.gate().unwrap();
        let result = match (verdict, Control::named(name)) {
            (Verdict::Refuse(refusal) | Verdict::Approve { refusal, .. }, _) => Err(refusal),
            (_, Some(control)) => gate.control(control, arguments, &mut self.files).map(|done| done.text),
            (_, None) => Ok(output.to_owned()),
        };
        gate.finish("call_0", result.is_err(), &self.files);
        let role =
            Role::Result { at: self.stream.at, call_id: "call_0".to_owned(), is_error: result.is_err() };
        self.stream.append(message(role, &result.clone().unwrap_or_else(|error| format!("Error: {error}"))));
        result
    }
}

#[track_caller]
fn assert_refused(result: Result<String, String>, reason: &str) {
    assert!(result.as_ref().is_err_and(|refusal| refusal.contains(reason)), "{result:?}");
}
