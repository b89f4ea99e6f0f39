//! The core's one entry point.

use std::sync::Arc;

use serde_json::Value;
use stow_log::{Body, Cause, Edit, Event, Failure, Header, StepId};

use crate::guard::Guard;
use crate::limits::Room;
use crate::recovery::Recoverer;
use crate::size::Size;
use crate::switches::Switches;
use crate::tape::Tape;
use crate::transcript::Transcript;
use crate::{
    Act, ActivationMode, Command, Decision, Fetched, Gate, Mandate, NoSpills, Reach, Reason, RecallError,
    Recollection, Settings, SpillStore, Tokens, Tool, fold, recall, tape, text,
};

/// One session, as far as its events have been applied.
///
/// Wherever a method takes `reach`, `None` means that this agent cannot call the recall tools.
#[derive(Debug)]
pub struct Session {
    transcript: Transcript,
    settings: Arc<Settings>,
    /// Set in this session's own events, and in its seed.
    switches: [Switches; 2],
    /// `None` until a parent has been seen live.
    parents_switches: Option<Switches>,
    guard: Guard,
    decisions: Vec<Decision>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order to append them. The log is sound after each, so a crash between two does no harm.
    pub edits: Vec<Edit>,
    /// For the user. A warning recurs for as long as its cause does.
    pub warnings: Vec<String>,
    /// Why it seals, or does not.
    pub reason: Option<Reason>,
}

impl Plan {
    fn of(edits: impl IntoIterator<Item = Edit>, reason: Reason) -> Self {
        Self { edits: edits.into_iter().collect(), warnings: Vec::new(), reason: Some(reason) }
    }

    fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.edits.is_empty() { other() } else { self }
    }
}

impl Session {
    pub fn new(header: Header, settings: Arc<Settings>) -> Self {
        Self {
            transcript: Transcript::new(header),
            settings,
            switches: Default::default(),
            parents_switches: None,
            guard: Guard::default(),
            decisions: Vec::new(),
        }
    }

    pub fn header(&self) -> &Header {
        &self.transcript.header
    }

    /// Takes the log's next event. An edit has no effect here until it comes back as an event.
    pub fn apply(&mut self, event: Event) -> Result<(), Cause> {
        let [own, seeded] = &mut self.switches;
        if let Some(command) = Command::of(&event.body) {
            if self.transcript.header.seed.is_own(event.seq) { own } else { seeded }.observe(command);
        } else if matches!(event.body, Body::SeedEnd { inherited: true }) {
            *seeded = std::mem::take(own).or(*seeded);
        }
        self.guard.agreement.observe(&event);
        self.record(event)?;
        if let Some(id) = self.transcript.just_finished {
            let policy = (self.switches().guard != Some(false)).then_some(&self.settings.guard);
            self.guard.agreement.finished(&self.transcript, &self.transcript.call(id), policy);
        }
        Ok(())
    }

    fn record(&mut self, event: Event) -> Result<(), Cause> {
        if event.body == (Body::CompactionStart { is_manual: false }) {
            self.begin_decision(None);
        }
        let act = if let Body::Message(message) = &event.body { Act::of(message) } else { None };
        let Some(act) = act else { return self.transcript.apply(event) };
        self.begin_decision(Some(act));
        let before = self.transcript.context();
        self.transcript.apply(event)?;
        if let Some(decision) = self.decisions.last_mut() {
            decision.removed += before - self.transcript.context();
        }
        Ok(())
    }

    /// Oldest first.
    pub fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    /// The bill so far as a share of the stock host's, as estimated for decisions near a limit.
    pub fn bill_against_stock(&self) -> f64 {
        self.transcript.account.ratio(self.transcript.prices(&self.settings))
    }

    /// Why the next step would seal, or would not, if it came now.
    pub fn outlook(&self, reach: Option<Reach>) -> Reason {
        let sealing = |tape: Tape<'_>| tape.before_step(&self.room(), self.transcript.size()).reason;
        self.tape(reach).map_or_else(Some, sealing).unwrap_or(Reason::TapeOff)
    }

    /// The limit that the next request meets, or that the last one did.
    fn limit_met(&self) -> Option<Reason> {
        let refused = Room::to_retry(&self.transcript).map(|(_, limit)| limit);
        refused.or_else(|| self.room().met_by(self.transcript.size())).map(Reason::Limit)
    }

    fn case_for_seal(&self) -> Reason {
        self.limit_met().unwrap_or_else(|| match tape::balance(&self.transcript, &self.settings) {
            balance @ Reason::Balance { rent, price, .. } if rent >= price => balance,
            _ if self.transcript.ledger.shortened().next().is_some() => Reason::Room,
            other => other,
        })
    }

    /// Why Stow did not spare the compaction that the host now begins.
    fn case_for_compaction(&self) -> Reason {
        let reach = Some(Reach::Direct);
        let plan = if self.transcript.evidence.failure.is_some() {
            self.after_refusal(reach)
        } else {
            self.before_step(reach)
        };
        match plan.reason {
            Some(
                reason @ (Reason::SteppedAside(..)
                | Reason::SwitchedOff
                | Reason::TapeOff
                | Reason::NoReplyYet),
            ) => reason,
            Some(Reason::Limit(_)) => Reason::Unwritten,
            _ => Reason::Unforeseen,
        }
    }

    /// One seal is several messages.
    fn begin_decision(&mut self, act: Option<Act>) {
        let turn = self.transcript.turn();
        let last = self.transcript.steps.last().filter(|step| step.id.turn == turn);
        let at = StepId { turn, step: last.map_or(1, |step| step.id.step.saturating_add(1)) };
        if self.decisions.last().is_none_or(|last| (last.at, last.act) != (at, act)) {
            let reason = match act {
                Some(Act::Seal) => self.case_for_seal(),
                Some(Act::Fold) => Reason::Bulk,
                Some(Act::Restore) if self.transcript.ledger.needs_recovery() => Reason::Hidden,
                Some(Act::Restore) => self.limit_met().unwrap_or(Reason::Room),
                None => self.case_for_compaction(),
            };
            self.decisions.push(Decision { at, act, removed: Tokens(0.0), reason });
        }
    }

    pub fn switches(&self) -> Switches {
        let [own, seeded] = self.switches;
        // A child that was guarded does not get free by being resumed without its parent.
        let was_guarded = self.header().delegated && self.guard.agreement.was_offered;
        let remembered = Switches { guard: was_guarded.then_some(true), ..Switches::default() };
        own.or(self.parents_switches.unwrap_or(remembered)).or(seeded)
    }

    /// A child's log holds none of its parent's later commands. `None` if the parent is no longer live.
    pub fn follow_parent(&mut self, parent: Option<(Switches, Option<Mandate>)>) {
        let (switches, mandate) = parent.unzip();
        self.parents_switches = switches.or(self.parents_switches);
        self.guard.inherited = mandate.flatten();
    }

    pub fn is_guarded(&self) -> bool {
        let mode = self.settings.activation_mode;
        mode != ActivationMode::Off && self.switches().guard.unwrap_or(mode == ActivationMode::Always)
    }

    /// Guarded mode's state. `None` for a child that has lost its parent.
    pub fn mandate(&self) -> Option<Mandate> {
        self.guard.mandate(&self.transcript)
    }

    /// `None` unless the session is guarded.
    pub fn gate(&mut self) -> Option<Gate<'_>> {
        self.is_guarded().then_some(Gate {
            transcript: &self.transcript,
            policy: &self.settings.guard,
            guard: &mut self.guard,
        })
    }

    fn is_in_turn(&self) -> bool {
        self.transcript.turns.last_key_value().is_some_and(|(_, turn)| turn.end.is_none())
    }

    pub fn is_off_by_setting(&self) -> bool {
        self.settings.activation_mode == ActivationMode::Off
    }

    pub fn is_on(&self) -> bool {
        !self.is_off_by_setting() && self.switches().stow != Some(false)
    }

    /// Whether some text of Stow's in the log sends the model to a recall tool.
    pub fn holds_hidden_text(&self) -> bool {
        self.transcript.holds_locator
    }

    /// Whether it seals or folds, and so offers the recall tools from the start.
    pub fn hides(&self) -> bool {
        self.is_on() && self.settings.hides()
    }

    pub fn needs_recall_tools(&self) -> bool {
        let will_write_locator =
            || self.recovery(Some(Reach::Direct)).is_some_and(|edit| text::holds_locator(edit.text()));
        self.hides() || self.holds_hidden_text() || will_write_locator()
    }

    /// What to seal, before the host considers compacting.
    pub fn before_step(&self, reach: Option<Reach>) -> Plan {
        if !self.is_in_turn() {
            return Plan::default();
        }
        let (transcript, room) = (&self.transcript, self.room());
        let (mut request, mut folds) = (transcript.size(), Vec::new());
        // Otherwise the host's pruner would cut these results before the model has seen them.
        if let Ok(reach) = self.may_hide(reach)
            && self.settings.fold
            && room.met_by(request).is_some()
        {
            folds = fold::digests(transcript, reach);
            for fold in &folds {
                let hidden = fold.hides().iter().filter_map(|seq| transcript.node_at(*seq));
                request -= hidden.map(|node| node.size).sum::<Size>() - Size::of(&fold.message());
            }
        }
        let mut plan = self.seal(reach, |tape| tape.before_step(&room, request));
        plan.edits.extend(folds);
        plan
    }

    /// What to fold and to restore, once the host and every other plugin have had their say.
    pub fn before_request(&self, reach: Option<Reach>) -> Plan {
        let mut edits = Vec::new();
        if let Ok(reach) = self.may_hide(reach)
            && self.settings.fold
        {
            edits = fold::digests_and_pointers(&self.transcript, reach);
        }
        let may_refill = self.may_write() && self.transcript.evidence.failure.is_none();
        edits.extend(self.recovery(reach).or_else(|| may_refill.then(|| self.recoverer(reach).refill())?));
        Plan { edits, ..Plan::default() }
    }

    /// What to change after a request has failed, so that it can be tried again without the host's compaction.
    pub fn after_refusal(&self, reach: Option<Reach>) -> Plan {
        let transcript = &self.transcript;
        let Some((room, limit)) = Room::to_retry(transcript).filter(|_| self.may_write()) else {
            return Plan::default();
        };
        Plan::of(self.recoverer(reach).withdraw(&room, true), Reason::Limit(limit)).or_else(|| {
            let is_about_size = transcript.evidence.failure != Some(Failure::Invalid);
            self.seal(reach.filter(|_| is_about_size), |tape| tape.under(&room, limit, transcript.size()))
        })
    }

    /// What to change so that a refused request, which nothing else will retry, can be tried again.
    /// Each plan leaves the request smaller, and there is none once its size is not to blame.
    pub fn as_last_resort(&self, reach: Option<Reach>) -> Plan {
        let transcript = &self.transcript;
        let Some((room, limit)) = Room::to_retry(transcript).filter(|_| self.may_write()) else {
            return Plan::default();
        };
        let sealing = reach.filter(|_| transcript.is_truly_too_large());
        self.seal(sealing, |tape| tape.lossless(&room, limit))
            .or_else(|| Plan::of(self.recoverer(reach).withdraw(&room, false), Reason::Limit(limit)))
            .or_else(|| self.seal(sealing, |tape| tape.at_any_price(&room, limit)))
    }

    /// Starts to answer one call of a recall tool.
    pub fn fetch(
        &self,
        tool: Tool,
        arguments: &Value,
        reach: Reach,
        spills: &dyn SpillStore,
    ) -> Result<Fetched, RecallError> {
        recall::Recall { transcript: &self.transcript, reach, spills }.fetch(tool, arguments)
    }

    /// Answers one call of a recall tool, with at most one page.
    pub fn recall(
        &self,
        tool: Tool,
        arguments: &Value,
        reach: Reach,
        spills: &dyn SpillStore,
    ) -> Result<Recollection, RecallError> {
        self.fetch(tool, arguments, reach, spills)?.page()
    }

    /// A recall tool's whole answer, unpaged, for a person to read.
    pub fn read(&self, tool: Tool, arguments: &Value) -> Result<String, RecallError> {
        self.fetch(tool, arguments, Reach::Direct, &NoSpills)?.unpaged()
    }

    fn recoverer(&self, reach: Option<Reach>) -> Recoverer<'_> {
        Recoverer { transcript: &self.transcript, settings: &self.settings, reach }
    }

    fn recovery(&self, reach: Option<Reach>) -> Option<Edit> {
        (self.may_write() && self.transcript.ledger.needs_recovery()).then(|| self.recoverer(reach).recover())
    }

    fn room(&self) -> Room {
        Room::to_keep(&self.transcript, &self.settings.limits)
    }

    fn tape(&self, reach: Option<Reach>) -> Result<Tape<'_>, Reason> {
        match self.may_hide(reach) {
            Err(Reason::SwitchedOff) => Err(Reason::SwitchedOff),
            _ if !self.settings.tape => Err(Reason::TapeOff),
            reach => Ok(Tape::of(&self.transcript, &self.settings, reach?)),
        }
    }

    fn seal(&self, reach: Option<Reach>, plan: impl FnOnce(Tape<'_>) -> Plan) -> Plan {
        self.tape(reach).map_or_else(|reason| Plan::of([], reason), plan)
    }

    /// Writes are safe only inside a turn. Guarded mode needs recovery even after `/stow off`.
    fn may_write(&self) -> bool {
        (self.is_on() || self.is_guarded()) && self.is_in_turn()
    }

    /// A child has nothing hidden before its own first reply.
    fn may_hide(&self, reach: Option<Reach>) -> Result<Reach, Reason> {
        let Transcript { header, steps, nodes, .. } = &self.transcript;
        let has_replied =
            steps.last().is_some_and(|step| !header.delegated || header.seed.is_own(nodes[step.reply].seq));
        match reach {
            _ if !self.is_on() => Err(Reason::SwitchedOff),
            _ if !has_replied => Err(Reason::NoReplyYet),
            reach => reach.ok_or(Reason::NoRecallTools),
        }
    }
}
