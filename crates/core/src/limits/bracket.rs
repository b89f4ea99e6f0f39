//! What one route has accepted and refused, in one measure.

/// Sizes are estimates, so a refusal contradicts an accepted request only if it is this much smaller.
const CONTRADICTS_BELOW: f64 = 0.7;
/// For the same reason, only a request this much larger is sure to be refused again if the limit is real.
const CLEARLY_ABOVE: f64 = 1.2;
/// The limit is taken to be a little under what was accepted, and at least the second share of what was refused.
const UNDER_ACCEPTED: f64 = 0.95;
const UNDER_REFUSED: f64 = 0.7;
/// After this many replies a limit is put to the test again, and after twice as many each time it holds.
const BELIEVED_FOR_REPLIES: u64 = 200;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bracket {
    /// The largest size that got a reply.
    pub accepted: f64,
    /// The least size that was refused, until one as large gets a reply.
    refused: Option<f64>,
    /// The steps that were refused. A refusal of less than the route had accepted does not count.
    strikes: u32,
    replies_since: u64,
}

/// How much a refusal is worth.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Trust {
    /// The route had accepted far more.
    Stray,
    /// Enough to add nothing beyond it. The history may still grow past it, which is what corrects it.
    Suspected,
    /// Enough to seal before it is reached.
    Confirmed,
}

impl Bracket {
    pub fn accept(&mut self, size: f64) {
        self.accepted = self.accepted.max(size);
        self.replies_since += 1;
        if self.refused.take_if(|refused| size >= *refused).is_some() {
            self.strikes = 0;
        }
    }

    /// A step counts once, however often it `is_retried`.
    pub fn refuse(&mut self, size: f64, is_retried: bool) {
        if size < self.accepted * CONTRADICTS_BELOW {
            // If the limit has really come down, the next refusals will show it.
            *self = Self { refused: Some(size), ..Self::default() };
            return;
        }
        self.strikes += u32::from(!is_retried || self.refused.is_none());
        self.refused = Some(self.refused.map_or(size, |least| least.min(size)));
        self.replies_since = 0;
    }

    pub fn refused_once(self) -> Option<f64> {
        self.refused.filter(|_| self.strikes < 2)
    }

    pub fn is_tested_by(self, size: f64) -> bool {
        self.refused.is_some_and(|refused| size >= refused * CLEARLY_ABOVE)
    }

    /// The best guess at the limit itself, with no margin.
    pub fn midpoint(self) -> Option<f64> {
        let (safe, trust) = self.limit()?;
        (trust > Trust::Stray).then_some(safe.midpoint(self.refused?))
    }

    /// A size that the route is known not to take.
    pub fn refused_for_good(self) -> Option<f64> {
        self.refused.filter(|_| self.strikes >= 2)
    }

    /// The largest size that is likely to pass, if any was refused.
    pub fn limit(self) -> Option<(f64, Trust)> {
        let refused = self.refused?;
        let trust = match self.strikes {
            0 => Trust::Stray,
            strikes @ 2.. if self.replies_since < BELIEVED_FOR_REPLIES << (strikes - 2).min(16) => {
                Trust::Confirmed
            }
            _ => Trust::Suspected,
        };
        Some(((self.accepted.min(refused) * UNDER_ACCEPTED).max(refused * UNDER_REFUSED), trust))
    }
}
