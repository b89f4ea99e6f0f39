//! The core's one entry point.

use std::sync::Arc;

use serde_json::Value;
use stow_log::{Body, Cause, Edit, Event, Header, StepId};

use crate::guard::Guard;
use crate::limits::Ceiling;
use crate::switches::Switches;
use crate::tape::Pressure;
use crate::transcript::Transcript;
use crate::{
    Act, ActivationMode, Command, Decision, Gate, Mandate, NoSpills, Reach, Reason, RecallError,
    Recollection, Settings, SpillStore, Tokens, Tool, fold, recall, recovery, tape, text,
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
        let act = if let Body::Message(message) = &event.body { Act::of(message) } else { None };
        let Some(act) = act else { return self.transcript.apply(event) };
        self.begin_decision(act);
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

    /// How the case for the next seal stands, if there can be one.
    pub fn outlook(&self) -> Option<Reason> {
        (self.is_on() && self.settings.tape).then(|| self.case_for_seal())
    }

    fn case_for_seal(&self) -> Reason {
        match Pressure::on(&self.transcript, self.ceiling()) {
            Some(_) => Reason::Limit,
            None => tape::balance(&self.transcript, &self.settings),
        }
    }

    /// One seal is several messages.
    fn begin_decision(&mut self, act: Act) {
        let turn = self.transcript.turn();
        let last = self.transcript.steps.last().filter(|step| step.id.turn == turn);
        let at = StepId { turn, step: last.map_or(1, |step| step.id.step.saturating_add(1)) };
        if self.decisions.last().is_none_or(|last| (last.at, last.act) != (at, act)) {
            let reason = match act {
                Act::Seal => self.case_for_seal(),
                Act::Fold => Reason::Bulk,
                Act::Restore => Reason::Hidden,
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
        self.switches().guard.unwrap_or(self.settings.activation_mode == ActivationMode::Always)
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

    pub fn is_on(&self) -> bool {
        self.switches().stow != Some(false)
    }

    pub fn needs_recall_tools(&self) -> bool {
        let will_write_locator =
            || self.recovery(Some(Reach::Direct)).is_some_and(|edit| text::holds_locator(edit.text()));
        self.is_on() && self.settings.hides() || self.transcript.holds_locator || will_write_locator()
    }

    /// What to seal, before the host considers compacting.
    pub fn before_step(&self, reach: Option<Reach>) -> Plan {
        let Some(reach) = reach.filter(|_| self.may_hide()) else { return Plan::default() };
        let pressure = Pressure::on(&self.transcript, self.ceiling());
        let mut plan = Plan::default();
        if self.settings.tape {
            plan = tape::plan(&self.transcript, &self.settings, pressure.as_ref(), reach);
        }
        // Otherwise the host's pruner would cut these results before the model has seen them.
        if self.settings.fold && pressure.is_some() {
            plan.edits.extend(fold::digests(&self.transcript, reach));
        }
        plan
    }

    /// What to fold and to restore, once the host and every other plugin have had their say.
    pub fn before_request(&self, reach: Option<Reach>) -> Plan {
        let transcript = &self.transcript;
        let mut edits = Vec::new();
        if let Some(reach) = reach.filter(|_| self.settings.fold && self.may_hide()) {
            edits = fold::digests_and_pointers(transcript, reach);
        }
        edits.extend(self.recovery(reach));
        Plan { edits, warnings: Vec::new() }
    }

    /// What to seal after a refusal, which may have taught the true limit.
    pub fn after_refusal(&self, reach: Option<Reach>) -> Plan {
        self.seal_under(self.ceiling(), reach)
    }

    /// What to seal so that a refused request, which nothing else will retry, can be tried again.
    pub fn as_last_resort(&self, reach: Option<Reach>) -> Plan {
        self.seal_under(self.ceiling().below(self.transcript.context()), reach)
    }

    fn seal_under(&self, ceiling: Ceiling, reach: Option<Reach>) -> Plan {
        match (reach, Pressure::on(&self.transcript, ceiling)) {
            (Some(reach), Some(pressure)) if self.settings.tape && self.may_hide() => {
                tape::plan(&self.transcript, &self.settings, Some(&pressure), reach)
            }
            _ => Plan::default(),
        }
    }

    /// Answers one call of a recall tool, with at most one page.
    pub fn recall(
        &self,
        tool: Tool,
        arguments: &Value,
        reach: Reach,
        spills: &dyn SpillStore,
    ) -> Result<Recollection, RecallError> {
        recall::Recall { transcript: &self.transcript, reach, spills }.answer(tool, arguments)
    }

    /// A recall tool's whole answer, unpaged, for a person to read.
    pub fn read(&self, tool: Tool, arguments: &Value) -> Result<String, RecallError> {
        recall::Recall { transcript: &self.transcript, reach: Reach::Direct, spills: &NoSpills }
            .unpaged(tool, arguments)
    }

    fn recovery(&self, reach: Option<Reach>) -> Option<Edit> {
        let transcript = &self.transcript;
        (self.may_write() && transcript.ledger.needs_recovery()).then(|| {
            recovery::plan(transcript, self.ceiling().tokens.map(|limit| limit - transcript.context()), reach)
        })
    }

    fn ceiling(&self) -> Ceiling {
        Ceiling::of(&self.transcript, &self.settings.limits)
    }

    /// Writes are safe only inside a turn. Guarded mode needs recovery even after `/stow off`.
    fn may_write(&self) -> bool {
        (self.is_on() || self.is_guarded()) && self.is_in_turn()
    }

    /// A child has nothing hidden before its own first reply.
    fn may_hide(&self) -> bool {
        let Transcript { header, steps, nodes, .. } = &self.transcript;
        self.is_on()
            && self.is_in_turn()
            && steps.last().is_some_and(|step| !header.delegated || header.seed.is_own(nodes[step.reply].seq))
    }
}
