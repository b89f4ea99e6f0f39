//! Proof that the model itself delegated, and that the host itself brought the result back.

use serde_json::Value;
use stow_core::{parse_arguments, started_child};
use stow_log::{Body, Event, Log, Message, Role, Source, ToolCall};

use super::lifecycle::{last_turn_end, message, prompt};
use crate::study::ROOT_SESSION;

const TOOL: &str = "subagent";
/// What can be missing, in the order in which a delegation gets past each.
const GAPS: [&str; 4] = [
    "has no `subagent` call by the model",
    "has no child that was given the model's prompt",
    "has a child that did not complete",
    "did not get its child's result by the host's own path",
];

/// As the root session was first offered it.
pub(super) fn subagent_schema(logs: &[Log]) -> Option<Value> {
    let root = logs.iter().find(|log| log.header.id == ROOT_SESSION)?;
    let tools = root.events.iter().find_map(|event| match &event.body {
        Body::Request(request) => serde_json::from_str::<Vec<Value>>(&request.tools).ok(),
        _ => None,
    })?;
    Some(tools.into_iter().find(|tool| tool["name"] == TOOL).unwrap_or_default())
}

/// `events` are one stage of the root session. One whole delegation is enough; further calls do no harm.
pub(super) fn prove(events: &[Event], logs: &[Log]) -> Result<(), &'static str> {
    let mut furthest = 0;
    for (at, event) in events.iter().enumerate() {
        for call in message(event).into_iter().flat_map(Message::calls).filter(|call| call.name == TOOL) {
            let children = logs.iter().filter(|log| log.header.created >= event.time);
            furthest =
                children.map(|child| progress(call, child, &events[at..])).fold(furthest.max(1), usize::max);
        }
    }
    GAPS.get(furthest).map_or(Ok(()), |gap| Err(gap))
}

/// How many of the gaps this call and this log get past.
fn progress(call: &ToolCall, child: &Log, after: &[Event]) -> usize {
    let (header, arguments) = (&child.header, parse_arguments(&call.arguments));
    let first = child.events.iter().filter(|event| header.seed.is_own(event.seq)).find_map(prompt);
    let is_briefed = first.is_some_and(|message| message.texts().next() == arguments["prompt"].as_str());
    if !(header.delegated && header.parent.as_deref() == Some(ROOT_SESSION) && is_briefed) {
        return 1;
    }
    if last_turn_end(&child.events) != Some("completed") {
        return 2;
    }
    let mut later = after.iter().filter_map(message).filter(|message| !message.is_replacement());
    let is_result = |it: &&Message| matches!(&it.role, Role::Result { call_id, is_error: false, .. } if *call_id == call.id);
    let is_delivered = later.find(is_result).is_some_and(|result| match started_child(&result.text()) {
        Some(id) => {
            let settled = Source::ChildSettled { child: header.id.clone() };
            id == header.id && later.any(|message| message.source() == Some(&settled))
        }
        None => {
            child.events.iter().filter_map(message).rfind(|it| it.reply().is_some()).is_some_and(|closing| {
                // The host cuts the middle out of a very long result.
                let opening =
                    closing.texts().flat_map(str::lines).map(str::trim).find(|line| !line.is_empty());
                result.text().contains(opening.unwrap_or_default())
            })
        }
    });
    3 + usize::from(is_delivered)
}
