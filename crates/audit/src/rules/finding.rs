//! The rules, by their stable names. `docs/audit.md` has a row for each.

use serde::Serialize;
use stow_log::{Cause, Damage, Seq};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Rule {
            $(#[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)* }
            }
        }
    };
}

rules! {
    AuthorityMissing "authority-missing" Error,
    AuthorityHiddenByStow "authority-hidden-by-stow" Error,
    RecoveryWithoutLoss "recovery-without-loss" Error,
    RecoveryRepeated "recovery-repeated" Error,
    InjectionTooLarge "injection-too-large" Error,
    FreshChildInjection "fresh-child-injection" Error,
    ChildPromptMismatch "child-prompt-mismatch" Error,
    ChildWithoutParent "child-without-parent" Error,
    Misquote "misquote" Error,
    InvalidReplacement "invalid-replacement" Error,
    UnpairedCall "unpaired-call" Error,
    SeqOutOfOrder "seq-out-of-order" Error,
    FalseSeed "false-seed" Error,
    MalformedEvent "malformed-event" Error,
    AuthorityHidden "authority-hidden" Warning,
    AuthorityShortened "authority-shortened" Warning,
    CompactionFailed "compaction-failed" Warning,
    CacheBreak "cache-break" Warning,
    UnknownEvent "unknown-event" Warning,
    LoneSurrogate "lone-surrogate" Warning,
    TornTail "torn-tail" Warning,
    MissingParent "missing-parent" Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub seq: Seq,
    pub severity: Severity,
    /// Can end with an error's own words, which can quote anything.
    pub message: String,
    /// The starts of the passages concerned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<String>,
    /// How much of the message is Stow's own words.
    #[serde(skip)]
    own_bytes: usize,
}

impl Finding {
    pub(super) fn new(rule: Rule, seq: Seq, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { rule, seq, severity: rule.severity(), own_bytes: message.len(), message, excerpts: Vec::new() }
    }

    pub(super) fn because(mut self, error: impl std::fmt::Display) -> Self {
        self.message += &format!(": {error}");
        self
    }

    /// Leaves no text of the session, and no path.
    pub fn drop_quotes(&mut self) {
        self.message.truncate(self.own_bytes);
        self.excerpts.clear();
    }

    pub(super) fn quoting(self, excerpts: Vec<String>) -> Self {
        Self { excerpts, ..self }
    }

    pub(super) fn of_damage(seq: Seq, damage: &Damage) -> Self {
        let rule = match damage.cause {
            Cause::TornTail => Rule::TornTail,
            Cause::LoneSurrogate => Rule::LoneSurrogate,
            Cause::UnknownEvent(_) => Rule::UnknownEvent,
            Cause::OutOfSequence { .. } => Rule::SeqOutOfOrder,
            Cause::NotOnSurface { .. }
            | Cause::Uncited(_)
            | Cause::CitesNothing(_)
            | Cause::FoldOutsideTurn => Rule::InvalidReplacement,
            Cause::SplitPair(_) => Rule::UnpairedCall,
            Cause::Unreadable(_)
            | Cause::NoHeader(_)
            | Cause::UnknownFormat(_)
            | Cause::LineTooLong
            | Cause::UnpacksTooFar
            | Cause::Malformed(_)
            | Cause::MessageWithoutId => Rule::MalformedEvent,
        };
        let line = damage.line.unwrap_or(0);
        match &damage.cause {
            cause @ (Cause::Unreadable(_) | Cause::NoHeader(_) | Cause::Malformed(_)) => {
                Self::new(rule, seq, format!("line {line}")).because(cause)
            }
            cause => Self::new(rule, seq, format!("line {line}: {cause}")),
        }
    }
}
