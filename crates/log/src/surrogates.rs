//! The host cuts strings by UTF-16 unit, so its JSON can hold half a character.

use std::sync::LazyLock;

use memchr::memmem::Finder;

static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"\\u"));

/// Rewrites each unpaired `\uD800`–`\uDFFF` escape in `json` as `\ufffd`. True if there was one.
pub fn repair_surrogates(json: &mut [u8]) -> bool {
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut at, mut repaired) = (0, false);
    while let Some(found) = ESCAPE.find(&json[at..]) {
        at += found;
        let is_escape = json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
        match unit_at(json, at).filter(|_| is_escape) {
            Some(0xD800..=0xDBFF) if matches!(unit_at(json, at + 6), Some(0xDC00..=0xDFFF)) => at += 6,
            Some(0xD800..=0xDFFF) => {
                json[at..at + 6].copy_from_slice(b"\\ufffd");
                repaired = true;
            }
            _ => {}
        }
        at += 2;
    }
    repaired
}
