//! YAML nodes as values and as places in their text.

use std::ops::Range;

use anyhow::{Result, bail};
use saphyr::{LoadableYamlNode, MarkedYaml, Scalar, YamlData};
use serde_json::Value;

/// One value from the command line.
pub fn value(text: &str) -> Result<Value> {
    match &MarkedYaml::load_from_str(text)?[..] {
        [node] => to_json(node),
        _ => bail!("it needs one value"),
    }
}

pub fn to_json(node: &MarkedYaml<'_>) -> Result<Value> {
    Ok(match &node.data {
        YamlData::Value(Scalar::Null) => Value::Null,
        YamlData::Value(Scalar::Boolean(value)) => (*value).into(),
        YamlData::Value(Scalar::Integer(value)) => (*value).into(),
        YamlData::Value(Scalar::FloatingPoint(value)) => value.into_inner().into(),
        YamlData::Value(Scalar::String(value)) => value.as_ref().into(),
        YamlData::Sequence(items) => items.iter().map(to_json).collect::<Result<_>>()?,
        YamlData::Mapping(fields) => {
            let field = |(key, value)| {
                let key = to_json(key)?;
                Ok((key.as_str().map_or_else(|| key.to_string(), str::to_owned), to_json(value)?))
            };
            Value::Object(fields.iter().map(field).collect::<Result<_>>()?)
        }
        _ => bail!("only plain values can be checked, not tags such as !!js"),
    })
}

/// The parser counts characters, where a string is cut by bytes.
pub fn offset(text: &str, characters: usize) -> usize {
    text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at)
}

pub fn is_flow(text: &str, node: &MarkedYaml<'_>) -> bool {
    let closing = &text[offset(text, node.span.end.index())..];
    let opening = &text[offset(text, node.span.start.index())..];
    opening.starts_with('[') && closing.starts_with(']')
        || opening.starts_with('{') && closing.starts_with('}')
}

/// The node's own bytes. A block collection's span also takes in the comments after it; this does not.
pub fn extent(text: &str, node: &MarkedYaml<'_>) -> Range<usize> {
    let (start, end) = (offset(text, node.span.start.index()), offset(text, node.span.end.index()));
    let last = match &node.data {
        YamlData::Sequence(_) | YamlData::Mapping(_) if is_flow(text, node) => return start..end + 1,
        YamlData::Sequence(items) => items.last(),
        YamlData::Mapping(fields) => fields.values().next_back(),
        _ => None,
    };
    start..last.map_or(end, |last| extent(text, last).end)
}

/// From the start of the first line that `range` touches to the end of the last, its line break included.
pub fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[range.end..].find('\n').map_or(text.len(), |at| range.end + at + 1)
}
