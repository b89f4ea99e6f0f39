//! The plugin row's `config`.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;

use crate::{Policy, PriceBook};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub activation_mode: ActivationMode,
    pub tape: bool,
    pub fold: bool,
    pub prices: PriceBook,
    pub limits: Limits,
    pub guard: Policy,
    /// Whether the engine logs its decisions.
    pub diagnostics: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActivationMode {
    Auto,
    /// As `Auto`, with guarded mode on unless the human switches it off.
    Always,
    Off,
}

/// What a gateway accepts in one request.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub request_bytes: Option<NonZeroUsize>,
    pub messages: Option<NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            activation_mode: ActivationMode::Auto,
            tape: true,
            fold: true,
            prices: PriceBook::default(),
            limits: Limits::default(),
            guard: Policy::default(),
            diagnostics: false,
        }
    }
}

impl Settings {
    /// The error names the key at fault.
    pub fn parse(config: &Value) -> Result<Self, String> {
        let settings: Self = match config {
            Value::Null => Self::default(),
            Value::Object(_) => serde_path_to_error::deserialize(config)
                .map_err(|error| format!("setting `{}`: {}", error.path(), error.inner()))?,
            _ => return Err("the settings must be a mapping of names to values".to_owned()),
        };
        settings.prices.check().and(settings.guard.check()).map_err(|cause| format!("setting {cause}"))?;
        Ok(settings)
    }

    /// For a session that Stow can only recall in. Of `config`, which may be invalid, only the mode counts.
    pub fn inert(config: &Value) -> Self {
        let activation_mode =
            ActivationMode::deserialize(&config["activationMode"]).unwrap_or(ActivationMode::Auto);
        Self {
            activation_mode,
            tape: false,
            fold: false,
            diagnostics: config["diagnostics"] == true,
            ..Self::default()
        }
    }

    /// Whether Stow hides anything itself, and so offers the recall tools from the start.
    pub fn hides(&self) -> bool {
        self.tape || self.fold
    }
}
