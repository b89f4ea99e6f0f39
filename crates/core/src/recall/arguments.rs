//! A tool's arguments, which the host does not validate.

use serde_json::{Map, Value};

use crate::text::{clip, parameter_names};
use crate::{RecallError, Tool};

/// Room for a few dozen alternatives in a pattern, while the next page's call still fits in a page.
const MAX_TEXT_BYTES: usize = 6_000;

pub(super) struct Arguments<'a>(&'a Map<String, Value>);

pub(super) fn invalid(
    name: &'static str,
    expected: impl Into<String>,
    given: impl Into<Value>,
) -> RecallError {
    RecallError::Invalid {
        name,
        expected: expected.into(),
        given: clip(&given.into().to_string(), 80).to_owned(),
    }
}

/// What a model under a strict schema gives for a parameter that it does not use.
fn is_filler(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_filler),
        Value::Object(fields) => fields.is_empty(),
    }
}

impl<'a> Arguments<'a> {
    pub fn of(tool: Tool, arguments: &'a Value) -> Result<Self, RecallError> {
        let fields = arguments.as_object().ok_or(RecallError::NotAnObject)?;
        let known = parameter_names(tool);
        match fields
            .iter()
            .find(|(name, value)| *name != "page" && !known.contains(name) && !is_filler(value))
        {
            Some((name, _)) => Err(RecallError::UnknownParameter {
                name: clip(name, 80).to_owned(),
                known: known.join(", "),
            }),
            None => Ok(Self(fields)),
        }
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !is_filler(value))
    }

    /// A whole number, given as one or as a string such as `"3"` or `"turn-3"`.
    pub fn number(&self, name: &'static str) -> Result<Option<u64>, RecallError> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number = match value {
            Value::String(text) => {
                let text = text.trim();
                let labelled = text.starts_with(char::is_alphabetic);
                text.trim_start_matches(|c: char| labelled && (c.is_alphabetic() || "-_ ".contains(c)))
                    .parse()
                    .ok()
            }
            _ => value
                .as_f64()
                .filter(|number| *number >= 0.0 && number.fract() == 0.0)
                .map(|number| number as u64),
        };
        number.map(Some).ok_or_else(|| invalid(name, "a whole number", value.clone()))
    }

    /// A number that counts from 1.
    pub fn ordinal(&self, name: &'static str) -> Result<Option<u64>, RecallError> {
        Ok(self.number(name)?.filter(|number| *number > 0))
    }

    pub fn text(&self, name: &'static str) -> Result<Option<&'a str>, RecallError> {
        match self.get(name) {
            None => Ok(None),
            Some(value @ Value::String(text)) if value.to_string().len() <= MAX_TEXT_BYTES => Ok(Some(text)),
            Some(other) => {
                Err(invalid(name, format!("left out, or text of 1 to {MAX_TEXT_BYTES} bytes"), other.clone()))
            }
        }
    }

    pub fn choice(
        &self,
        name: &'static str,
        options: &[&'static str],
    ) -> Result<Option<&'static str>, RecallError> {
        self.get(name).map(|value| choose(name, value, options)).transpose()
    }

    /// The same call, for another page.
    pub fn for_page(&self, page: u64) -> Value {
        let mut fields = self.0.clone();
        fields.insert("page".to_owned(), page.into());
        Value::Object(fields)
    }
}

pub(super) fn choose(
    name: &'static str,
    value: &Value,
    options: &[&'static str],
) -> Result<&'static str, RecallError> {
    let chosen =
        options.iter().find(|option| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(option)));
    chosen.copied().ok_or_else(|| invalid(name, format!("one of {}", options.join(", ")), value.clone()))
}
