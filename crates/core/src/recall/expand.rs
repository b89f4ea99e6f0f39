//! `expand_result`.

use stow_log::{Role, Seq};

use super::{Arguments, Fidelity, Recall, nth};
use crate::RecallError;
use crate::text::{self, Page};
use crate::transcript::Call;

impl<'a> Recall<'a> {
    pub(super) fn expand(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let call = self.find_call(arguments)?;
        if !call.is_finished() {
            return Err(RecallError::NoResult);
        }
        let mut result = self.result_of(&call);
        if let Some(number) = arguments.ordinal("block")? {
            let blocks: Vec<_> = match (call.result(), &result.fidelity) {
                (Some(node), Fidelity::Logged) => self.transcript.nodes[node].message.texts().collect(),
                _ => vec![&result.text],
            };
            result.text = part("block", blocks.into_iter(), number)?.to_owned().into();
        }
        let images = call.result().into_iter().flat_map(|node| self.transcript.nodes[node].message.images());
        let title = text::describe_result(&call, &result);
        Ok(Page { title, body: result.text.into_owned(), images: images.cloned().collect() })
    }

    pub(super) fn find_call(&self, arguments: &Arguments<'_>) -> Result<Call<'a>, RecallError> {
        let direct = match (arguments.get("turn"), arguments.number("seq")?) {
            // A format's number can be 0, which counts as absent.
            (None, Some(seq)) => self.call_at_seq(seq, arguments.number("formatVersion")?.unwrap_or(0))?,
            (None, None) => return Err(RecallError::NoAddress),
            (Some(_), _) => {
                let calls = self.transcript.direct_calls(self.find_step(arguments)?);
                part("call", calls, arguments.ordinal("call")?.unwrap_or(1))?
            }
        };
        match arguments.ordinal("nested")? {
            Some(number) => part("nested call", self.transcript.nested_calls(direct.id), number),
            None => Ok(direct),
        }
    }

    /// A shortened copy's seq leads to the original.
    fn call_at_seq(&self, seq: u64, version: u64) -> Result<Call<'a>, RecallError> {
        let transcript = self.transcript;
        let current = transcript.header.format.number();
        if version != current {
            return Err(RecallError::StaleSeq(current));
        }
        let node = transcript.node_at(Seq(seq));
        let call = node.and_then(|node| {
            let (Role::Result { call_id, .. }, Some(step)) = (&node.message.role, node.step) else {
                return None;
            };
            transcript
                .direct_calls(step)
                .nth(transcript.reply_of(step).calls().position(|call| call.id == *call_id)?)
        });
        call.ok_or(RecallError::NotAResult(seq))
    }
}

fn part<T>(
    what: &'static str,
    items: impl ExactSizeIterator<Item = T>,
    number: u64,
) -> Result<T, RecallError> {
    let count = items.len();
    nth(items, number).ok_or(RecallError::NoSuchPart { what, number, count })
}
