//! A request must hold each tool call's result, and each result's call.

use stow_log::{Body, Event, Role, Seq};

use super::{Finding, Rule};

#[derive(Default)]
pub(super) struct Pairing {
    /// Calls without a result, and results without a call, each with its message.
    odd: Vec<(Seq, String)>,
}

impl Pairing {
    pub fn check(&mut self, event: &Event, hidden: &[Seq], findings: &mut Vec<Finding>) {
        self.odd.retain(|(seq, _)| !hidden.contains(seq));
        if event.is_request() {
            findings.extend(self.odd.drain(..).map(|(seq, id)| {
                Finding::new(
                    Rule::UnpairedCall,
                    event.seq,
                    format!("this request holds half of tool call {id:?}, from seq {seq}"),
                )
            }));
        }
        let Body::Message(message) = &event.body else { return };
        match &message.role {
            _ if message.is_replacement() => {}
            Role::Result { call_id, .. } => match self.odd.iter().position(|(_, id)| id == call_id) {
                Some(at) => drop(self.odd.remove(at)),
                None => self.odd.push((event.seq, call_id.clone())),
            },
            _ => self.odd.extend(message.calls().map(|call| (event.seq, call.id.clone()))),
        }
    }
}
