//! One session of the host's, as the sidecar follows it.

use std::sync::Arc;

use stow_audit::Books;
use stow_core::{
    Control, Reach, RecallError, Recollection, Session, Settings, SpillStore, Tool, parse_arguments,
};
use stow_log::{Body, Cause, Event, Header, Seq};

use super::guard::{Leases, Post};
use super::protocol::{Answer, Moment};

pub struct Live {
    pub session: Session,
    pub books: Books,
    pub post: Post,
}

impl Live {
    pub fn new(header: Header, settings: &Arc<Settings>) -> Self {
        let books = Books::new(&header, settings.prices.clone());
        let session = Session::new(header, Arc::clone(settings));
        Self { books, post: Post::new(&session), session }
    }

    pub fn apply(&mut self, json: &str, leases: &mut Leases) -> Result<(), Cause> {
        let event = Event::parse(json, Seq(0))?;
        if matches!(event.body, Body::TurnEnd { .. }) {
            leases.leave(&self.session.header().id);
        }
        self.books.apply(&event);
        self.session.apply(event)
    }

    pub fn plan(&mut self, moment: Moment, reach: Option<Reach>) -> Answer {
        let plan = match moment {
            Moment::Step => self.session.before_step(reach),
            Moment::Request => self.session.before_request(reach),
            Moment::Refused => self.session.after_refusal(reach),
            Moment::Abandoned => self.session.as_last_resort(reach),
        };
        // By now the host has saved the last step, so the copy cannot get ahead of the log.
        if matches!(moment, Moment::Request) {
            self.post.follow(&self.session);
        }
        let appends = plan.edits.iter().map(|edit| edit.spell(self.session.header().format)).collect();
        Answer::Plan { appends, warnings: plan.warnings }
    }

    pub fn gate(&mut self, attempt: &str, leases: &mut Leases) -> Result<Answer, String> {
        let attempt =
            serde_json::from_str(attempt).map_err(|error| format!("the call cannot be read: {error}"))?;
        Ok(Answer::Verdict(self.post.judge(&mut self.session, &attempt, leases)))
    }

    pub fn control(&mut self, name: &str, arguments: &str, leases: &mut Leases) -> Result<Answer, String> {
        let control = Control::named(name).ok_or_else(|| format!("there is no tool {name}"))?;
        Ok(Answer::reply(self.post.control(&mut self.session, control, &parse_arguments(arguments), leases)))
    }

    pub fn tool(
        &self,
        name: &str,
        arguments: &str,
        reach: Reach,
        spills: &dyn SpillStore,
    ) -> Result<Answer, String> {
        let tool = Tool::named(name).ok_or_else(|| format!("there is no tool {name}"))?;
        let arguments = serde_json::from_str(arguments).map_err(|_| RecallError::NotAnObject);
        Ok(match arguments.and_then(|arguments| self.session.recall(tool, &arguments, reach, spills)) {
            Ok(Recollection { text, images }) => {
                let content = (!images.is_empty()).then(|| stow_log::content(&text, &images));
                Answer::Reply { text, content, is_error: false }
            }
            Err(error) => Answer::reply(Err(error.to_string())),
        })
    }
}
