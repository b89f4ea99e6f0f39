//! Adds and removes Stow's row in a `cordis.patch.yml`, leaving every other byte as it is.

use std::ops::Range;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use saphyr::{LoadableYamlNode, MarkedYaml, YamlData};
use serde_json::{Value, json};

use super::yaml::{extent, is_flow, offset, to_json, whole_lines};

pub const ID: &str = "stow";
const MODULE: &str = "./plugins/stow/index.mjs";
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Hundreds of times a real patch file.
const MAX_BYTES: usize = 4 << 20;

pub struct Patch<'a> {
    path: &'a Path,
    mark: &'a str,
    text: &'a str,
    /// The top-level list; `None` if the file holds only comments.
    root: Option<MarkedYaml<'a>>,
}

/// A plugin that the patch inserts, after any later entry that overrides it.
pub struct Row {
    pub id: String,
    pub name: String,
    pub line: usize,
    pub disabled: bool,
    /// Read for Stow's row only.
    pub config: Value,
}

fn field<'n, 'a>(node: &'n MarkedYaml<'a>, key: &str) -> Option<&'n MarkedYaml<'a>> {
    node.data.as_mapping_get(key)
}

fn text_field<'n>(node: &'n MarkedYaml<'_>, key: &str) -> &'n str {
    field(node, key).and_then(|value| value.data.as_str()).unwrap_or_default()
}

fn items<'n, 'a>(list: Option<&'n MarkedYaml<'a>>) -> &'n [MarkedYaml<'a>] {
    list.and_then(|list| list.data.as_sequence()).map_or(&[], Vec::as_slice)
}

fn loads_stow(row: &MarkedYaml<'_>) -> bool {
    text_field(row, "name").replace('\\', "/").ends_with(&MODULE[1..])
}

impl<'a> Patch<'a> {
    /// Refuses what the host would refuse.
    pub fn parse(path: &'a Path, text: &'a str) -> Result<Self> {
        let (mark, text) =
            text.split_at(if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 });
        let mut patch = Self { path, mark, text, root: None };
        if text.len() > MAX_BYTES {
            return Err(patch.fault(1, "the file is larger than the limit of 4 MiB"));
        }
        let documents = MarkedYaml::load_from_str(text).map_err(|error| {
            patch.fault(error.marker().line(), &format!("not valid YAML: {}", error.info()))
        })?;
        if let Some(second) = documents.get(1) {
            return Err(
                patch.fault(second.span.start.line(), "a second YAML document; the host reads only one")
            );
        }
        patch.root = documents.into_iter().find(|root| !root.data.is_null() && !root.data.is_badvalue());
        let misfit = match &patch.root {
            Some(root) if !root.data.is_sequence() => Some(root),
            root => items(root.as_ref()).iter().find(|entry| !entry.data.is_mapping()),
        };
        match misfit {
            Some(node) => Err(patch.fault(node.span.start.line(), "the host needs a list of mappings here")),
            None => Ok(patch),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.inserted().map(|(_, row)| self.describe(row))
    }

    pub fn stow_row(&self) -> Result<Option<Row>> {
        let Some((_, node)) = self.stow_node()? else { return Ok(None) };
        let mut row = self.describe(node);
        if let Some(config) = self.effective(node, "config") {
            row.line = config.span.start.line();
            row.config = to_json(config).map_err(|error| self.fault(row.line, &error.to_string()))?;
        }
        Ok(Some(row))
    }

    /// The file with Stow's row in it, set to `config`.
    pub fn with_stow(&self, config: &Value) -> Result<String> {
        let (Some((_, node)), Some(row)) = (self.stow_node()?, self.stow_row()?) else {
            let (range, addition) = self.addition(config);
            return self.splice(range, &addition, 1);
        };
        if row.config == *config {
            return Ok(format!("{}{}", self.mark, self.text));
        }
        // Settings are written as compact JSON, so anything else is the user's own work.
        let ours = field(node, "config").map(|value| extent(self.text, value));
        let compact = row.config.to_string();
        match ours.filter(|range| self.text[range.clone()] == compact) {
            Some(range) => self.splice(range, &config.to_string(), row.line),
            None => Err(self.fault(row.line, "Stow's settings were edited by hand, so change them here")),
        }
    }

    pub fn without_stow(&self) -> Result<String> {
        let Some((entry, row)) = self.inserted().find(|(_, row)| loads_stow(row)) else {
            return Ok(format!("{}{}", self.mark, self.text));
        };
        let siblings = field(entry, "insert");
        let (list, node) =
            if items(siblings).len() == 1 { (self.root.as_ref(), entry) } else { (siblings, row) };
        let (text, line) = (self.text, node.span.start.line());
        let range = extent(text, node);
        let without = if list.is_some_and(|list| is_flow(text, list)) {
            let (before, after) = (text[..range.start].trim_end(), text[range.end..].trim_start());
            let range = match (before.strip_suffix(','), after.strip_prefix(',')) {
                (Some(before), _) => before.len()..range.end,
                (None, Some(after)) => range.start..text.len() - after.len(),
                (None, None) => range,
            };
            self.splice(range, "", line)?
        } else {
            let dash = text[..range.start].trim_end().len().saturating_sub(1);
            let lines = whole_lines(text, text.floor_char_boundary(dash)..range.end);
            let is_comment = |line: &&str| line.trim_start().starts_with('#');
            let mut left: String = text[lines.clone()].split_inclusive('\n').filter(is_comment).collect();
            if items(list).len() == 1 {
                // The host refuses a file that holds no list.
                left.extend(["[]", self.newline()]);
            }
            self.splice(lines, &left, line)?
        };
        // A second copy of the row would name a file that is about to go.
        Patch::parse(self.path, &without)?.without_stow()
    }

    /// Where a new row goes, and its text, in the style of the list that is there.
    fn addition(&self, config: &Value) -> (Range<usize>, String) {
        let text = self.text;
        let block = |indent: usize| {
            let lines = [
                "- insert:".into(),
                format!("    - id: {ID}"),
                format!("      name: {MODULE}"),
                format!("      config: {config}"),
            ];
            lines.map(|line: String| format!("{:indent$}{line}{}", "", self.newline())).concat()
        };
        let append = |at: usize, indent| {
            let is_line_start = at == 0 || text[..at].ends_with('\n');
            (at..at, if is_line_start { "" } else { self.newline() }.to_owned() + &block(indent))
        };
        let Some(root) = &self.root else { return append(text.len(), 0) };
        let range = extent(text, root);
        let first_line = &text[whole_lines(text, range.start..range.start)];
        let row = json!({"insert": [{"id": ID, "name": MODULE, "config": config}]});
        match items(Some(root)).last() {
            _ if !is_flow(text, root) => {
                append(offset(text, root.span.end.index()), first_line.len() - first_line.trim_start().len())
            }
            None if first_line.trim() == "[]" => (whole_lines(text, range), block(0)),
            None => (range.start + 1..range.start + 1, row.to_string()),
            Some(last) => (extent(text, last).end..extent(text, last).end, format!(", {row}")),
        }
    }

    /// Makes one edit, and checks that it changed nothing but Stow's row.
    fn splice(&self, range: Range<usize>, new: &str, line: usize) -> Result<String> {
        let edited = [self.mark, &self.text[..range.start], new, &self.text[range.end..]].concat();
        let is_sound = Patch::parse(self.path, &edited)
            .is_ok_and(|after| after.others() == self.others() && after.stow_rows() != self.stow_rows());
        if is_sound {
            Ok(edited)
        } else {
            Err(self.fault(line, "this layout cannot be edited safely; add or remove Stow's row by hand"))
        }
    }

    fn stow_rows(&self) -> Vec<&MarkedYaml<'a>> {
        self.inserted().map(|(_, row)| row).filter(|row| loads_stow(row)).collect()
    }

    /// The entries, as they would be without Stow's row.
    fn others(&self) -> Vec<MarkedYaml<'a>> {
        let mut entries = items(self.root.as_ref()).to_vec();
        entries.retain_mut(|entry| {
            match entry.data.as_mapping_get_mut("insert").map(|rows| &mut rows.data) {
                Some(YamlData::Sequence(rows)) if rows.iter().any(loads_stow) => {
                    rows.retain(|row| !loads_stow(row));
                    !rows.is_empty()
                }
                _ => true,
            }
        });
        entries
    }

    /// Each inserted row, with the entry that holds it.
    fn inserted(&self) -> impl Iterator<Item = (&MarkedYaml<'a>, &MarkedYaml<'a>)> {
        let entries = items(self.root.as_ref()).iter();
        entries.flat_map(|entry| items(field(entry, "insert")).iter().map(move |row| (entry, row)))
    }

    fn stow_node(&self) -> Result<Option<(&MarkedYaml<'a>, &MarkedYaml<'a>)>> {
        let mut claims = self.inserted().filter(|(_, row)| loads_stow(row) || text_field(row, "id") == ID);
        match (claims.next(), claims.next()) {
            (_, Some((_, second))) => {
                Err(self.fault(second.span.start.line(), "a second row for Stow; keep one"))
            }
            (Some((_, row)), _) if !loads_stow(row) => Err(self.fault(
                row.span.start.line(),
                &format!("the row `{ID}` loads something other than {MODULE}"),
            )),
            (found, None) => Ok(found),
        }
    }

    /// The row's own value for `key`, unless a top-level entry with its id overrides that.
    fn effective<'n>(&'n self, row: &'n MarkedYaml<'a>, key: &str) -> Option<&'n MarkedYaml<'a>> {
        let id = text_field(row, "id");
        let overrides =
            items(self.root.as_ref()).iter().filter(|entry| !id.is_empty() && text_field(entry, "id") == id);
        std::iter::once(row).chain(overrides).filter_map(|node| field(node, key)).next_back()
    }

    fn describe(&self, row: &MarkedYaml<'a>) -> Row {
        Row {
            id: text_field(row, "id").to_owned(),
            name: text_field(row, "name").to_owned(),
            line: row.span.start.line(),
            disabled: self.effective(row, "disabled").and_then(|value| value.data.as_bool()) == Some(true),
            config: json!({}),
        }
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn fault(&self, line: usize, cause: &str) -> Error {
        anyhow!("{}:{line}: {cause}. The file is unchanged.", self.path.display())
    }
}
