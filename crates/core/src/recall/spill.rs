//! Output that the host cut from a result before logging it, and keeps in a temporary file.

use std::borrow::Cow;

use super::Recall;
use crate::spill::Spill;
use crate::text::clip;
use crate::transcript::Call;

const COMPARED_BYTES: usize = 256;

pub trait SpillStore {
    /// `path` comes from tool output, so anyone may have written it. `inherited` results were
    /// spilled by an ancestor of this fork. The error says why the file is not served.
    fn load(&self, path: &str, inherited: bool) -> Result<String, &'static str>;
}

/// For reading a log away from its host.
pub struct NoSpills;

impl SpillStore for NoSpills {
    fn load(&self, _: &str, _: bool) -> Result<String, &'static str> {
        Err("only the log was read")
    }
}

pub(crate) struct Recalled<'a> {
    pub text: Cow<'a, str>,
    pub fidelity: Fidelity,
}

pub(crate) enum Fidelity {
    Logged,
    Unspilled,
    /// The logged start and end, and why there is no more.
    Preview(&'static str),
}

impl Recall<'_> {
    pub(super) fn result_of<'c>(&self, call: &Call<'c>) -> Recalled<'c> {
        let logged = call.text();
        let Some(Spill { preview, path }) = Spill::of(&logged) else {
            return Recalled { text: logged, fidelity: Fidelity::Logged };
        };
        let transcript = self.transcript;
        if call.id.nested.is_some() || transcript.is_rewritten(call.id) {
            return Recalled {
                text: logged,
                fidelity: Fidelity::Preview("it may hold text that was kept from you"),
            };
        }
        let inherited =
            !transcript.header.seed.is_own(transcript.nodes[transcript.steps[call.id.step].reply].seq);
        // The first line is enough to tell files apart, and comes before any image or gap in the preview.
        let start = clip(preview.lines().next().unwrap_or_default(), COMPARED_BYTES);
        let loaded = self.spills.load(path, inherited).and_then(|full| {
            if clip(&full, 4_096).contains(start) { Ok(full) } else { Err("its file holds something else") }
        });
        match loaded {
            Ok(full) => Recalled { text: full.into(), fidelity: Fidelity::Unspilled },
            Err(reason) => Recalled { text: logged, fidelity: Fidelity::Preview(reason) },
        }
    }
}
