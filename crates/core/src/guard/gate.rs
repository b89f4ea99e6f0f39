//! The gate, which every call of a guarded session passes just before its tool runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stow_log::Source;

use super::policy::Class;
use super::shell::MAX_SCRIPT_BYTES;
use super::sights::{Means, Sight, Subject};
use super::{Content, Contract, File, Gate, Mandate, Obstacle, Workspace};
use crate::action::Action;
use crate::passage::Passage;
use crate::text::guard as text;

/// Leaves a refusal, with a contract in it, under the size at which the host spills a result.
const DIFF_BYTES: usize = 12_000;
const INSTRUCTIONS_NAMED: usize = 3;

/// A call that is about to run.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    pub id: String,
    /// That of the model's own call: the same, unless a program made this one.
    pub root_id: String,
    pub name: String,
    pub arguments: Value,
    /// Where a relative path starts.
    pub cwd: PathBuf,
    /// The session's own, then that of each session above it.
    pub inboxes: Vec<Inbox>,
    /// By command: what each probe has just printed, or why it failed.
    pub probes: BTreeMap<String, Result<String, String>>,
    /// The human has approved this very call.
    pub is_approved: bool,
}

/// Messages that are not in the log yet, each by the host's name for its author.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inbox {
    pub next_step: Vec<String>,
    pub next_turn: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", content = "with", rename_all = "lowercase")]
pub enum Verdict {
    /// It changes nothing.
    Pass,
    /// A file read, whose end [`Gate::finish`] must hear of.
    Read,
    /// An admitted change, likewise.
    Change,
    /// Run these commands and ask again.
    Probe(Vec<String>),
    /// Put `question` to the human and ask again. Without a yes, refuse.
    Approve {
        question: String,
        refusal: String,
    },
    Refuse(String),
}

/// One reason to refuse. Paths are as the model spelled them.
#[derive(Debug)]
pub(crate) enum Objection {
    Orphaned,
    NoContract,
    ParentUnconfirmed,
    Swapped,
    ScriptTooLong(usize),
    Protected(String),
    Replaced,
    /// The latest of the human's words that the contract does not answer, each with its turn.
    Unconfirmed(Vec<(u32, String)>),
    Waiting {
        needs_turn_end: bool,
    },
    ContractUnseen(Arc<Contract>),
    ExportAltered,
    /// This session's own calls, described.
    Interrupted(Vec<String>),
    ParentUnsettled,
    Obstacle(Obstacle),
    Unread(String),
    Compacted(String),
    Unreadable {
        path: String,
        cause: String,
    },
    Changed {
        path: String,
        diff: Option<String>,
        needs_read: bool,
    },
    Deleted(String),
    Probed {
        command: String,
        output: String,
        is_first: bool,
    },
    ProbeFailed {
        command: String,
        cause: String,
    },
}

impl Verdict {
    pub fn hindered(obstacle: Obstacle) -> Self {
        Self::Refuse(text::refusal(&[Objection::Obstacle(obstacle)]))
    }

    /// The refusal for a call that another plugin tries to alter while it is under way.
    pub fn for_altered_call() -> String {
        text::refusal(&[Objection::Swapped])
    }
}

impl Gate<'_> {
    pub fn judge(&mut self, attempt: &Attempt, workspace: &mut dyn Workspace) -> Verdict {
        let action = Action::of(&attempt.name, &attempt.arguments);
        let class = self.policy.classify(&attempt.name, &action, &attempt.arguments);
        let target = action.path().map(|path| (path, workspace.look(&attempt.cwd.join(path))));
        if class == Class::Open {
            let Some((_, file)) = target else { return Verdict::Pass };
            self.expect(attempt, file, self.now(), Means::Read(attempt.root_id.clone()));
            return Verdict::Read;
        }

        let refuse = |objection| Verdict::Refuse(text::refusal(&[objection]));
        if matches!(&action, Action::Shell(script) if script.len() > MAX_SCRIPT_BYTES) {
            return refuse(Objection::ScriptTooLong(MAX_SCRIPT_BYTES));
        }
        let is_child = self.transcript.header.delegated;
        let Some(mandate) = self.guard.mandate(self.transcript) else { return refuse(Objection::Orphaned) };
        let Some(contract) = &mandate.contract else {
            return refuse(if is_child { Objection::ParentUnconfirmed } else { Objection::NoContract });
        };
        if self.was_swapped(attempt, &action) {
            return refuse(Objection::Swapped);
        } else if let Some((path, File { is_protected: true, .. })) = target {
            return refuse(Objection::Protected(path.to_owned()));
        }
        let probes = self.policy.probes_for(&attempt.name, &action);
        if probes.iter().any(|command| !attempt.probes.contains_key(command)) {
            return Verdict::Probe(probes);
        }

        // Every objection comes at once, so that one informed retry passes.
        let mut objections = self.stale_instructions(attempt, &mandate, contract);
        objections.extend(self.unsafe_workspace(&mandate, workspace));
        let mut room = DIFF_BYTES;
        objections
            .extend(target.iter().filter_map(|(path, file)| self.stale_file(path, file, true, &mut room)));
        for path in &contract.watch {
            let file = workspace.look(&Path::new(&mandate.folder).join(path));
            if target.as_ref().is_none_or(|(_, target)| target.identity != file.identity) {
                objections.extend(self.stale_file(path, &file, false, &mut room));
            }
        }
        objections
            .extend(probes.iter().filter_map(|command| self.stale_probe(command, &attempt.probes[command])));
        if !objections.is_empty() {
            return Verdict::Refuse(text::refusal(&objections));
        } else if class == Class::Unlisted && !attempt.is_approved {
            let (question, refusal) = text::unlisted(&attempt.name, &action, self.policy.commands());
            return Verdict::Approve { question, refusal };
        }

        if let Some((_, file)) = target {
            // An edit shows only its own lines, so the rest is as old as the last read.
            let known = self.guard.sights.known(self.transcript, &Subject::File(file.identity.clone()));
            let step =
                known.filter(|_| matches!(action, Action::Edit(_))).map_or(self.now(), |sight| sight.step);
            self.expect(attempt, file, step, Means::Known);
        }
        Verdict::Change
    }

    /// Hears that a read or a change has ended.
    pub fn finish(&mut self, id: &str, is_error: bool, workspace: &dyn Workspace) {
        let Some((identity, mut sight)) = self.guard.sights.running.remove(id) else { return };
        let is_change = matches!(sight.means, Means::Known);
        // A read is hashed before it runs, so a change during it shows as one since.
        if is_change {
            sight.content = workspace.look(&identity).content;
        }
        if !is_error || !is_change && sight.content == Content::Absent {
            self.guard.sights.add(self.transcript, Subject::File(identity), sight);
        }
    }

    fn expect(&mut self, attempt: &Attempt, File { identity, content, .. }: File, step: usize, means: Means) {
        self.guard.sights.running.insert(attempt.id.clone(), (identity, Sight { content, step, means }));
    }

    /// Whether another plugin has made this a different call from the one that the model wrote.
    fn was_swapped(&self, attempt: &Attempt, action: &Action) -> bool {
        let (transcript, now) = (self.transcript, self.now());
        !transcript.steps.is_empty() && {
            let mut logged = transcript.calls_with_id(now, &attempt.id).peekable();
            logged.peek().is_some() && !logged.any(|call| call.name == attempt.name && call.action == action)
        }
    }

    fn stale_instructions(
        &self,
        attempt: &Attempt,
        mandate: &Mandate,
        contract: &Arc<Contract>,
    ) -> Vec<Objection> {
        let (transcript, agreement) = (self.transcript, &self.guard.agreement);
        let reply = transcript.steps.last().map(|step| transcript.nodes[step.reply].seq);
        let is_child = transcript.header.delegated;
        let mut objections = Vec::new();
        if agreement.last_replacement > reply || transcript.ledger.needs_recovery() {
            objections.push(Objection::Replaced);
        }

        let is_human =
            |author: &String| [Source::User.name(), Source::Answer.name()].contains(&author.as_str());
        let parent = Source::Agent { sender: String::new() };
        let instructs = |author: &String| is_human(author) || is_child && author == parent.name();
        if let Some(own) = attempt.inboxes.first() {
            let needs_turn_end = own.next_turn.iter().any(instructs);
            if needs_turn_end || own.next_step.iter().any(instructs) {
                objections.push(Objection::Waiting { needs_turn_end });
            }
        }

        if is_child {
            let mut above = attempt
                .inboxes
                .iter()
                .skip(1)
                .flat_map(|inbox| inbox.next_step.iter().chain(&inbox.next_turn));
            if !mandate.is_confirmed || above.any(is_human) {
                objections.push(Objection::ParentUnconfirmed);
            }
            let terms = Passage::new(&contract.terms());
            let mut sent = transcript.visible().rev().filter(|node| Some(node.seq) < reply);
            if !sent.any(|node| node.message.texts().any(|text| terms.is_in(text))) {
                objections.push(Objection::ContractUnseen(Arc::clone(contract)));
            }
        } else if !mandate.is_confirmed {
            let latest = agreement.unanswered(transcript).take(INSTRUCTIONS_NAMED);
            objections.push(Objection::Unconfirmed(
                latest.map(|said| (said.turn, crate::excerpt(&said.text))).collect(),
            ));
        } else if objections.is_empty() && !transcript.ledger.shows_contract() {
            objections.push(Objection::Unconfirmed(Vec::new()));
        }
        objections
    }

    fn unsafe_workspace(&mut self, mandate: &Mandate, workspace: &mut dyn Workspace) -> Vec<Objection> {
        let obstacle = self.obstacle(workspace);
        let interrupted = &self.guard.agreement.interrupted;
        let hindrance = if !interrupted.is_empty() {
            Some(Objection::Interrupted(
                interrupted.iter().map(|id| text::call(&self.transcript.call(*id))).collect(),
            ))
        } else if mandate.is_unsettled {
            Some(Objection::ParentUnsettled)
        } else {
            obstacle.map(Objection::Obstacle)
        };
        hindrance
            .into_iter()
            .chain(self.export_was_altered(workspace).then_some(Objection::ExportAltered))
            .collect()
    }

    /// Stow supplies a file's changes only after the model has read that file through the host.
    fn stale_file(
        &mut self,
        path: &str,
        file: &File,
        is_target: bool,
        room: &mut usize,
    ) -> Option<Objection> {
        let (subject, path) = (Subject::File(file.identity.clone()), path.to_owned());
        let objection = match (self.guard.sights.known(self.transcript, &subject), &file.content) {
            (_, Content::Unreadable(cause)) => {
                return Some(Objection::Unreadable { path, cause: cause.clone() });
            }
            (None | Some(Sight { content: Content::Absent, .. }), Content::Absent) => return None,
            (None | Some(Sight { content: Content::Absent, .. }), _) => return Some(Objection::Unread(path)),
            (Some(_), Content::Absent) => Objection::Deleted(path),
            (Some(sight), _) if self.was_compacted(sight) => return Some(Objection::Compacted(path)),
            (Some(sight), now) if sight.content.is_same_as(now) => return None,
            (Some(sight), now) => {
                let diff =
                    sight.content.text().zip(now.text()).and_then(|(old, new)| text::diff(old, new, *room));
                *room -= diff.as_ref().map_or(0, String::len);
                // The host's file tools insist on a new read of their own.
                if is_target || diff.is_none() {
                    return Some(Objection::Changed { path, diff, needs_read: true });
                }
                Objection::Changed { path, diff, needs_read: false }
            }
        };
        Some(self.supply(subject, file.content.clone(), objection))
    }

    fn stale_probe(&mut self, command: &str, outcome: &Result<String, String>) -> Option<Objection> {
        let (subject, command) = (Subject::Probe(command.to_owned()), command.to_owned());
        let output = match outcome {
            Ok(output) => output.trim_end().to_owned(),
            Err(cause) => return Some(Objection::ProbeFailed { command, cause: cause.clone() }),
        };
        let content = Content::Output(output.as_str().into());
        let known =
            self.guard.sights.known(self.transcript, &subject).filter(|sight| !self.was_compacted(sight));
        let is_first = known.is_none();
        known
            .is_none_or(|sight| sight.content != content)
            .then(|| self.supply(subject, content, Objection::Probed { command, output, is_first }))
    }

    /// Notes that the refusal itself shows `content`.
    fn supply(&mut self, subject: Subject, content: Content, objection: Objection) -> Objection {
        let sight = Sight { content, step: self.now(), means: Means::Notice(text::objection(&objection)) };
        self.guard.sights.add(self.transcript, subject, sight);
        objection
    }

    /// Stow's own seals do not count: they carry the files under edit, and all they hide can be recalled.
    fn was_compacted(&self, sight: &Sight) -> bool {
        let reply = self.transcript.steps.get(sight.step).map(|step| &self.transcript.nodes[step.reply]);
        reply.is_some_and(|reply| !reply.is_visible && self.guard.agreement.last_compaction > Some(reply.seq))
    }
}
