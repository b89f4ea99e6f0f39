//! One session of the host's, as the sidecar follows it.

use std::sync::Arc;

use stow_audit::Books;
use stow_core::{Reach, RecallError, Recollection, Session, Settings, SpillStore, Tool};
use stow_log::{Cause, Event, Header, Seq};

use super::protocol::{Answer, Moment};

pub struct Live {
    pub session: Session,
    pub books: Books,
}

impl Live {
    pub fn new(header: Header, settings: &Arc<Settings>) -> Self {
        Self {
            books: Books::new(&header, settings.prices.clone()),
            session: Session::new(header, Arc::clone(settings)),
        }
    }

    pub fn apply(&mut self, json: &str) -> Result<(), Cause> {
        let event = Event::parse(json, Seq(0))?;
        self.books.apply(&event);
        self.session.apply(event)
    }

    pub fn plan(&self, moment: Moment, reach: Option<Reach>) -> Answer {
        let plan = match moment {
            Moment::Step => self.session.before_step(reach),
            Moment::Request => self.session.before_request(reach),
            Moment::Refused => self.session.after_refusal(reach),
            Moment::Abandoned => self.session.as_last_resort(reach),
        };
        let appends = plan.edits.iter().map(|edit| edit.spell(self.session.header().format)).collect();
        Answer::Plan { appends, warnings: plan.warnings }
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
