//! A text to look for, as it is or as a program's JSON would spell it.

use memchr::memmem::Finder;
use serde_json::Value;

pub(crate) struct Passage([Finder<'static>; 2]);

impl Passage {
    pub fn new(text: &str) -> Self {
        Self([text, &as_in_json(text)].map(|spelling| Finder::new(spelling).into_owned()))
    }

    pub fn is_in(&self, result: &str) -> bool {
        self.0.iter().any(|spelling| spelling.find(result.as_bytes()).is_some())
    }
}

pub(crate) fn as_in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
