//! `recall_turn` and `recall_step`.

use stow_log::Source;

use super::{Arguments, Recall};
use crate::RecallError;
use crate::action::Action;
use crate::text::Page;
use crate::transcript::{Call, Item, StepIx, Transcript};

impl Recall<'_> {
    pub(super) fn turn(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let transcript = self.transcript;
        let (number, turn) = self.find_turn(arguments)?;
        let is_full = arguments.choice("view", &["dialogue", "full"])? == Some("full");
        let mut page = Page::turn(number, turn.end.as_deref());
        for item in &turn.items {
            match *item {
                Item::Message(node) => {
                    let message = &transcript.nodes[node].message;
                    if message.source() != Some(&Source::Stow) {
                        page.add_message(
                            message,
                            !transcript.nodes[node].is_visible,
                            transcript.ledger.is_delegated_prompt(transcript.nodes[node].seq),
                        );
                    }
                }
                Item::Step(step) if is_full => self.add_step(&mut page, step),
                Item::Step(step) => {
                    page.add_reply(transcript.steps[step].id.step, transcript.reply_of(step), false);
                    transcript.calls(step).for_each(|call| page.add_index_line(&call, self.reach));
                }
            }
        }
        Ok(page)
    }

    pub(super) fn step(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let step = self.find_step(arguments)?;
        let mut page = Page::step(self.transcript.steps[step].id);
        self.add_step(&mut page, step);
        Ok(page)
    }

    fn add_step(&self, page: &mut Page, step: StepIx) {
        let transcript = self.transcript;
        page.add_reply(transcript.steps[step].id.step, transcript.reply_of(step), true);
        for call in transcript.calls(step) {
            // Paging through the open turn would never end if each page joined the turn whole.
            if call.id.nested.is_some() || is_recall(transcript, &call) {
                page.add_arguments(&call);
                page.add_index_line(&call, self.reach);
            } else {
                page.add_call(&call, &self.result_of(&call));
                if call.result().is_some_and(|node| transcript.nodes[node].message.images().next().is_some())
                {
                    page.add_image_line(&call, self.reach);
                }
            }
        }
    }
}

/// Whether the call's result is, or may hold, a copy of something recalled.
pub(super) fn is_recall(transcript: &Transcript, call: &Call<'_>) -> bool {
    let runs_recall = || transcript.nested_calls(call.id).any(|nested| *nested.action == Action::Recall);
    *call.action == Action::Recall || call.id.nested.is_none() && runs_recall()
}
