//! A result that the host cut to its start and end before logging it, and keeps whole in a temporary file.

const PATH_LEAD: &str = " Full formatted result stored at: ";
const PATH_END: &str = ". Use read with offset/limit";
/// Format 4 marks the cut. Before that it is unmarked, in the middle.
const CUT: &str = "\n\n[...]\n\n";

pub(crate) struct Spill<'a> {
    pub preview: &'a str,
    pub path: &'a str,
}

impl<'a> Spill<'a> {
    /// The notice is the last line; paths may hold full stops.
    pub fn of(logged: &'a str) -> Option<Self> {
        let (preview, notice) = logged.rsplit_once('\n').unwrap_or(("", logged));
        let (_, rest) = notice.strip_circumfix("(Omitted ", ')')?.split_once(PATH_LEAD)?;
        Some(Self { preview, path: rest.rsplit_once(PATH_END)?.0 })
    }

    /// The whole lines that the preview and the file have in common at their start.
    pub fn lines_before_cut(&self) -> usize {
        // Each half may have lost a part of a character.
        let middle = (self.preview.len() / 2).saturating_sub(4);
        let cut = self.preview.find(CUT).unwrap_or(middle);
        memchr::memchr_iter(b'\n', &self.preview.as_bytes()[..cut]).count()
    }
}
