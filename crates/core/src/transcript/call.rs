//! One view of a tool call, whether the model made it directly or from `run_code`.

use std::borrow::Cow;

use serde_json::Value;
use stow_log::{Block, Message, NestedCall, Role, StepId};

use super::{Node, NodeIx, Step, StepIx, Transcript};
use crate::action::{Action, Exit, input_text, parse_arguments};
use crate::authority::Address;

/// Indices from 0. Ordered as the calls were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId {
    pub step: StepIx,
    pub call: usize,
    pub nested: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub id: CallId,
    /// The provider's id, which need not be unique. A program's calls have none.
    pub given_id: Option<&'a str>,
    pub at: StepId,
    pub name: &'a str,
    pub arguments: &'a str,
    pub action: &'a Action,
    /// Its step has not been sealed or compacted.
    pub is_in_view: bool,
    outcome: Outcome<'a>,
}

#[derive(Clone, Copy)]
enum Outcome<'a> {
    Pending,
    Direct(NodeIx, &'a Message),
    Nested(&'a NestedCall),
}

impl<'a> Call<'a> {
    pub(super) fn at(nodes: &'a [Node], steps: &'a [Step], id: CallId) -> Self {
        let step = &steps[id.step];
        let record = &step.calls[id.call];
        let (given_id, name, arguments, action, outcome) =
            match (id.nested, &nodes[step.reply].message.blocks[record.block]) {
                (Some(nested), _) => {
                    let (call, action) = &record.nested[nested];
                    (None, &call.name, &call.arguments, action, Outcome::Nested(call))
                }
                (None, Block::Call(call)) => {
                    let outcome =
                        record.result.map_or(Outcome::Pending, |ix| Outcome::Direct(ix, &nodes[ix].message));
                    (Some(call.id.as_str()), &call.name, &call.arguments, &record.action, outcome)
                }
                (None, _) => unreachable!("a call record points at a call block"),
            };
        Self {
            id,
            given_id,
            at: step.id,
            name,
            arguments,
            action,
            is_in_view: nodes[step.reply].is_visible,
            outcome,
        }
    }

    /// The original result; empty if there is none.
    pub fn text(&self) -> Cow<'a, str> {
        match self.outcome {
            Outcome::Pending => Cow::Borrowed(""),
            Outcome::Direct(_, message) => message.text(),
            Outcome::Nested(call) => Cow::Borrowed(&call.text),
        }
    }

    /// The original result of a direct call.
    pub fn result(&self) -> Option<NodeIx> {
        match self.outcome {
            Outcome::Direct(node, _) => Some(node),
            Outcome::Pending | Outcome::Nested(_) => None,
        }
    }

    pub fn is_finished(&self) -> bool {
        !matches!(self.outcome, Outcome::Pending)
    }

    pub fn is_error(&self) -> bool {
        match self.outcome {
            Outcome::Pending => false,
            Outcome::Direct(_, message) => matches!(message.role, Role::Result { is_error: true, .. }),
            Outcome::Nested(call) => call.is_error,
        }
    }

    /// An error, or a command or job that did not exit with 0.
    pub fn has_failed(&self) -> bool {
        self.is_error()
            || matches!(self.action, Action::Shell(_) | Action::JobOutput { .. })
                && matches!(Exit::of(&self.text()), Exit::Failure(_))
    }

    pub fn has_delivered(&self) -> bool {
        self.action.is_delivering() && !self.has_failed()
    }

    pub fn address(&self) -> Address {
        Address { at: self.at, call: self.id.call, nested: self.id.nested }
    }

    pub fn request(&self) -> String {
        self.action.request(self.name, self.arguments)
    }

    pub fn succeeded(&self) -> bool {
        self.is_finished() && !self.is_error()
    }

    /// `Null` if the model did not write JSON.
    pub fn parsed_arguments(&self) -> Value {
        parse_arguments(self.arguments)
    }

    pub fn argument(&self, key: &str) -> Option<String> {
        match self.parsed_arguments().get_mut(key)?.take() {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn input_text(&self) -> String {
        input_text(self.arguments)
    }
}

impl Transcript {
    pub fn call(&self, id: CallId) -> Call<'_> {
        Call::at(&self.nodes, &self.steps, id)
    }

    pub fn direct_calls(
        &self,
        step: StepIx,
    ) -> impl DoubleEndedIterator<Item = Call<'_>> + ExactSizeIterator {
        (0..self.steps[step].calls.len()).map(move |call| self.call(CallId { step, call, nested: None }))
    }

    pub fn calls_with_id(&self, step: StepIx, id: &str) -> impl Iterator<Item = Call<'_>> {
        self.direct_calls(step).filter(move |call| call.given_id == Some(id))
    }

    pub fn nested_calls(
        &self,
        outer: CallId,
    ) -> impl DoubleEndedIterator<Item = Call<'_>> + ExactSizeIterator {
        let count = self.steps[outer.step].calls[outer.call].nested.len();
        (0..count).map(move |nested| self.call(CallId { nested: Some(nested), ..outer }))
    }

    /// Each direct call, followed by those its program made.
    pub fn calls(&self, step: StepIx) -> impl DoubleEndedIterator<Item = Call<'_>> {
        self.direct_calls(step).flat_map(|call| std::iter::once(call).chain(self.nested_calls(call.id)))
    }
}
