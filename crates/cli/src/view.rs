//! Numbers, tables and other people's text, for a terminal.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table};

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

pub fn tokens(count: f64) -> String {
    match count.max(0.0) {
        count @ ..9_999.5 => format!("{count:.0}"),
        count @ ..999_500.0 => format!("{:.0}K", count / 1e3),
        count => format!("{:.1}M", count / 1e6),
    }
}

pub fn usd(amount: f64) -> String {
    let sign = if amount < 0.0 { "-" } else { "" };
    format!("{sign}${:.*}", if amount.abs() < 1.0 { 4 } else { 2 }, amount.abs())
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text from a log, with anything that a terminal would obey spelled out instead.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let spell = |c: char| if is_obeyed(c) { c.escape_default().to_string() } else { c.to_string() };
    text.replace("\r\n", "\n").chars().map(spell).collect::<String>().into()
}

pub fn inert_line(text: &str) -> String {
    inert(text).replace(['\n', '\t'], " ")
}

/// The first `text_columns` are aligned left, and the figures after them right.
pub fn table(header: &[&str], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| inert_line(cell)).collect::<Vec<_>>()));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if at < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    let text = table.trim_fmt();
    let (head, body) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{HEADING}{head}{HEADING:#}\n{body}")
}

/// Enough of an id to give to `show`.
pub fn short_id(id: &str) -> &str {
    let is_uuid =
        |text: &str| text.len() == 36 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let uuid_start = id.len().checked_sub(36).filter(|start| id.get(*start..).is_some_and(is_uuid));
    uuid_start.map_or(id, |start| &id[..start + 8])
}
