//! Keeps the originals, from which entries and recall draw, to what the model may be shown.

use stow_log::{Block, Message, Role, Source};

use super::{Call, CallId, NodeIx, Transcript};
use crate::action::{Action, parse_arguments};
use crate::limits::is_pruned;
use crate::privacy::{Masks, Shown};
use crate::{Act, Control, text};

fn mask(message: &mut Message, masks: &Masks) {
    for block in &mut message.blocks {
        match block {
            Block::Text(text) | Block::Reasoning(text) => masks.apply(text),
            Block::Call(call) => masks.apply_in_json(&mut call.arguments),
            Block::Image(_) | Block::Opaque(_) => {}
        }
    }
}

fn is_shortened(message: &Message) -> bool {
    message.is_replacement() && (Act::of(message) == Some(Act::Fold) || is_pruned(message))
}

impl Transcript {
    /// The message at `ix` has taken the place of one other: as a fold, a pruned copy, or another plugin's rewriting.
    pub(super) fn index_copy(&mut self, ix: NodeIx, hidden: NodeIx) {
        let [copy, old] = [ix, hidden].map(|ix| &self.nodes[ix].message);
        let is_summary_or_stows =
            |message: &Message| matches!(message.source(), Some(Source::Stow | Source::Checkpoint));
        let Some(original) = self.nodes[ix].original else { return };
        if is_summary_or_stows(copy) || is_summary_or_stows(old) || copy.role == Role::System {
            return;
        }
        let call = self.nodes[original].step.and_then(|step| {
            let call = self.steps[step].calls.iter().position(|call| call.result == Some(original))?;
            Some(CallId { step, call, nested: None })
        });
        let is_shortening = is_shortened(copy) && (!is_shortened(old) || is_pruned(copy) && !is_pruned(old));
        if is_shortening {
            return call.into_iter().for_each(|call| self.index_shortened(call, ix));
        }
        if old.reply().is_some() || copy.reply().is_some() {
            return self.mask_everywhere(&Masks::between(&whole_text(old), &whole_text(copy)));
        } else if is_shortened(old) {
            let masks = Masks::between(&old.text(), &copy.text());
            mask(&mut self.nodes[original].message, &masks);
        } else {
            let Message { role, blocks, .. } = copy.clone();
            (self.nodes[original].message.role, self.nodes[original].message.blocks) = (role, blocks);
        }
        if let Some(id) = call {
            self.steps[id.step].calls[id.call].is_rewritten = true;
            self.withhold_unshown(id);
        }
    }

    fn index_shortened(&mut self, id: CallId, copy: NodeIx) {
        if id.step + 1 == self.steps.len() {
            self.steps[id.step].calls[id.call].shortened = Some(copy);
        }
        if let Some(shape) = self.nodes[copy].message.texts().next().and_then(text::shape_of_fold) {
            self.habits.folded(&Call::at(&self.nodes, &self.steps, id), shape);
        }
    }

    /// For a change to text that may have come from anywhere in the session.
    pub(super) fn mask_everywhere(&mut self, masks: &Masks) {
        if masks.is_empty() {
            return;
        }
        self.nodes.iter_mut().for_each(|node| mask(&mut node.message, masks));
        for step in &mut self.steps {
            for (record, call) in step.calls.iter_mut().zip(self.nodes[step.reply].message.calls()) {
                record.action = Action::of(&call.name, &parse_arguments(&call.arguments));
                // The host's spill file is not masked.
                record.is_rewritten = true;
                for (nested, action) in &mut record.nested {
                    masks.apply(&mut nested.text);
                    masks.apply_in_json(&mut nested.arguments);
                    *action = Action::of(&nested.name, &parse_arguments(&nested.arguments));
                }
            }
        }
    }

    /// Forgets what the calls of this program saw or were given, and the model did not.
    pub(super) fn withhold_unshown(&mut self, program: CallId) {
        if self.steps[program.step].calls[program.call].nested.is_empty() {
            return;
        }
        let call = self.call(program);
        let (source, result) = (call.input_text(), call.text().into_owned());
        let shown = Shown::in_texts([&source, &result]);
        let nested = self.steps[program.step].calls[program.call].nested.iter_mut();
        // A contract is Stow's own text, and guarded mode reads it back.
        for (call, action) in nested.filter(|(call, _)| Control::named(&call.name).is_none()) {
            if let Some(text) = shown.lines_of(&call.text) {
                call.text = text;
            }
            if let Some(arguments) = shown.arguments_of(&call.arguments) {
                *action = Action::of(&call.name, &parse_arguments(&arguments));
                call.arguments = arguments;
            }
        }
    }

    /// Whether the model has had this passage of the call's result, and other plugins their chance to mask it.
    pub fn has_shown(&self, call: &Call<'_>, passage: &str) -> bool {
        let shortened = self.steps[call.id.step].calls[call.id.call].shortened;
        call.id.step + 1 < self.steps.len()
            && shortened.is_none_or(|copy| {
                let text = self.nodes[copy].message.text();
                passage.lines().all(|line| text.contains(line.trim()))
            })
    }

    pub fn is_rewritten(&self, call: CallId) -> bool {
        self.steps[call.step].calls[call.call].is_rewritten
    }
}

fn whole_text(reply: &Message) -> String {
    reply
        .calls()
        .fold(reply.text().into_owned(), |text, call| text + "\n" + &crate::input_text(&call.arguments))
}
