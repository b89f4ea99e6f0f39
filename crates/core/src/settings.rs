//! The plugin row's `config`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::Prices;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub activation_mode: ActivationMode,
    pub tape: bool,
    /// By model id.
    pub prices: BTreeMap<String, Prices>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActivationMode {
    Auto,
    Off,
}

impl Default for Settings {
    fn default() -> Self {
        Self { activation_mode: ActivationMode::Auto, tape: true, prices: BTreeMap::new() }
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
        for (model, Prices { hit, miss, output }) in &settings.prices {
            if !(0.0 <= *hit && hit <= miss && *miss > 0.0 && *output >= 0.0) {
                return Err(format!(
                    "setting `prices.{model}`: `miss` must be above 0, `hit` from 0 to `miss`, and `output` at least 0"
                ));
            }
        }
        Ok(settings)
    }
}
