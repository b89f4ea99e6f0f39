//! The rules that compare a session with its parent.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use stow_core::{Action, parse_arguments, started_child};
use stow_log::{Body, Event, Header, Role, Seed, Seq, Source};

use super::{Audit, Finding, Rule};

/// What another session's audit needs to know of this one.
#[derive(Debug, Default)]
pub(super) struct Kin {
    /// A digest of the seq and time of each prompt and reply.
    messages: Vec<u64>,
    /// How many of them were inherited.
    inherited: usize,
    delegations: Vec<Delegation>,
    /// `Some` once the log has described the session as a child.
    label: Option<Option<String>>,
    first_prompt: Option<(Seq, u64)>,
}

#[derive(Debug)]
struct Delegation {
    /// While its result is awaited.
    call_id: Option<String>,
    label: Option<String>,
    prompt: u64,
    child: Option<String>,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Kin {
    pub fn start_own_events(&mut self) {
        self.inherited = self.messages.len();
        self.delegations.clear();
        (self.label, self.first_prompt) = (None, None);
    }

    pub fn observe(&mut self, event: &Event) {
        match &event.body {
            Body::Descriptor { label } => drop(self.label.get_or_insert_with(|| label.clone())),
            Body::Nested(call) => self.delegate(None, &call.name, &call.arguments, Some(&call.text)),
            Body::Message(message) => match &message.role {
                Role::User(source) => {
                    self.messages.push(digest((event.seq, event.time)));
                    if *source == Source::User && self.first_prompt.is_none() {
                        self.first_prompt =
                            Some((event.seq, digest(message.texts().next().unwrap_or_default())));
                    }
                }
                Role::Assistant(_) => {
                    self.messages.push(digest((event.seq, event.time)));
                    message
                        .calls()
                        .for_each(|call| self.delegate(Some(&call.id), &call.name, &call.arguments, None));
                }
                Role::Result { call_id, .. } => {
                    let mut open = self.delegations.iter_mut().rev().take(64);
                    if let Some(delegation) =
                        open.find(|delegation| delegation.call_id.as_ref() == Some(call_id))
                    {
                        delegation.call_id = None;
                        delegation.child = started_child(&message.text()).map(str::to_owned);
                    }
                }
                Role::System | Role::Developer => {}
            },
            _ => {}
        }
    }

    fn delegate(&mut self, call_id: Option<&str>, name: &str, arguments: &str, result: Option<&str>) {
        let Some(arguments) = Action::may_govern(name).then(|| parse_arguments(arguments)) else { return };
        if Action::of(name, &arguments) == Action::Delegate {
            self.delegations.push(Delegation {
                call_id: call_id.map(str::to_owned),
                label: arguments["description"].as_str().map(str::to_owned),
                prompt: digest(arguments["prompt"].as_str().unwrap_or_default()),
                child: result.and_then(started_child).map(str::to_owned),
            });
        }
    }

    /// The calls that may have started this child. Workflows and plugins start children without any.
    fn starters<'a>(&'a self, id: &str, child: &Self) -> Vec<&'a Delegation> {
        let by = |test: &dyn Fn(&Delegation) -> bool| {
            self.delegations.iter().filter(|call| test(call)).collect::<Vec<_>>()
        };
        match (by(&|call| call.child.as_deref() == Some(id)), &child.label) {
            (named, _) if !named.is_empty() => named,
            (_, Some(label)) => by(&|call| call.label == *label),
            (_, None) => by(&|_| true),
        }
    }
}

/// `seed` is as the events left it, and `end` is the seq after the last.
pub(super) fn check_header(stated: &Header, seed: Seed, end: Seq) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |rule, message: &str| findings.push(Finding::new(rule, Seq(0), message));
    if stated.delegated && stated.parent.is_none() {
        report(Rule::ChildWithoutParent, "the header calls this session a subagent and names no parent");
    }
    match seed.boundary() {
        _ if stated.seed.is_fork() && stated.parent.is_none() => {
            report(Rule::FalseSeed, "the header claims inherited events and names no parent");
        }
        None => report(Rule::FalseSeed, "the header claims inherited events, and nothing marks their end"),
        Some(boundary) if boundary > end => {
            report(Rule::FalseSeed, "the header claims more inherited events than there are")
        }
        Some(_) => {}
    }
    findings
}

/// Adds the findings that need two logs, and puts each session's findings in order.
pub fn check_lineage(audits: &mut [Audit]) {
    let mut by_id: HashMap<&str, Vec<&Audit>> = HashMap::new();
    audits.iter().for_each(|audit| by_id.entry(&audit.header.id).or_default().push(audit));
    let check = |child: &Audit| {
        let id = child.header.parent.as_deref()?;
        // Ids can recur in copies of a store, so the nearest file is taken.
        let shared = |other: &&&Audit| {
            other.path.components().zip(child.path.components()).take_while(|(a, b)| a == b).count()
        };
        let Some(namesakes) = by_id.get(id) else {
            return Some(Finding::new(
                Rule::MissingParent,
                Seq(0),
                format!("its parent, {id:?}, is not among these logs"),
            ));
        };
        let nearest = namesakes.iter().max_by_key(shared)?;
        let is_alone = namesakes.iter().filter(|other| shared(other) == shared(&nearest)).count() == 1;
        is_alone.then(|| compare(nearest, child))?
    };
    let found: Vec<_> = audits.iter().map(check).collect();
    for (audit, finding) in audits.iter_mut().zip(found) {
        audit.findings.extend(finding);
        audit.findings.sort_by_key(|finding| finding.seq);
    }
}

fn compare(parent: &Audit, child: &Audit) -> Option<Finding> {
    let seed = &child.kin.messages[..child.kin.inherited];
    // Migration renumbers events, so only logs of one format can be compared.
    if parent.header.format == child.header.format
        && parent.cut_off.is_none()
        && !parent.kin.messages.starts_with(seed)
    {
        let boundary = child.header.seed.boundary().unwrap_or_default();
        return Some(Finding::new(
            Rule::FalseSeed,
            boundary,
            "the events claimed as inherited are not the parent's",
        ));
    }
    let (seq, prompt) = child.kin.first_prompt.filter(|_| child.header.delegated)?;
    let starters = parent.kin.starters(&child.header.id, &child.kin);
    (!starters.is_empty() && starters.iter().all(|call| call.prompt != prompt)).then(|| {
        Finding::new(
            Rule::ChildPromptMismatch,
            seq,
            "the child's first message is not the prompt that its parent sent",
        )
    })
}
