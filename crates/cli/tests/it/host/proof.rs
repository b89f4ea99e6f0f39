//! Compares what went over the wire with what the log says was sent.

use stow_eval::{Part, Request};
use stow_log::{Block, Body, Log, Message, Role, Surface};

/// The protocols join and split blocks differently, and one passes back only some reasoning.
fn sent(request: &Request) -> String {
    let text = |part: &Part| match part {
        Part::Call { name, .. } => name.clone(),
        Part::User(text) | Part::Assistant(text) | Part::Result { text, .. } => text.clone(),
        _ => String::new(),
    };
    request.history().map(text).collect::<String>().replace('\n', "")
}

fn logged(surface: &Surface<&Message>) -> String {
    let messages =
        surface.nodes().iter().map(|(_, message)| message).filter(|message| message.role != Role::System);
    let text = |block: &Block| match block {
        Block::Text(text) => text.clone(),
        Block::Call(call) => call.name.clone(),
        _ => String::new(),
    };
    messages.flat_map(|message| &message.blocks).map(text).collect::<String>().replace('\n', "")
}

/// Each request equals the surface rebuilt from the log, and extends the one before unless something was replaced.
pub fn check(log: &Log, requests: &[&Request]) {
    let (mut surface, mut pending) = (Surface::default(), requests);
    let (mut previous, mut may_differ): (Option<&Request>, _) = (None, false);
    let mut header = None;
    for event in &log.events {
        match &event.body {
            Body::Request(request) => may_differ |= header.replace(request).is_some_and(|old| old != request),
            Body::Message(message) => {
                if event.is_request() && log.header.seed.is_own(event.seq) {
                    let expected = logged(&surface);
                    // The host adds words of its own around an image.
                    let has_images =
                        surface.nodes().iter().any(|(_, message)| message.images().next().is_some());
                    // A request that was cut off has no reply in the log.
                    let at = pending
                        .iter()
                        .position(|request| has_images || sent(request) == expected)
                        .unwrap_or_else(|| {
                            panic!(
                                "no request matches seq {} of {}:\n{expected}\n\n{}",
                                event.seq,
                                log.header.id,
                                pending.first().map_or_default(|request| sent(request))
                            )
                        });
                    let request = pending[at];
                    if let Some(previous) = previous.filter(|_| !may_differ) {
                        assert!(
                            request.parts.starts_with(&previous.parts),
                            "the request at seq {} does not extend the last",
                            event.seq
                        );
                    }
                    (previous, may_differ, pending) = (Some(request), false, &pending[at + 1..]);
                }
                let hidden = surface.place(event.seq, &message.placement, message).unwrap().hidden;
                let is_fold = matches!(hidden[..], [(_, Message { role: Role::Result { .. }, .. })])
                    && stow_core::Act::of(message).is_some();
                may_differ |= !hidden.is_empty() && !is_fold;
            }
            _ => {}
        }
    }
}
