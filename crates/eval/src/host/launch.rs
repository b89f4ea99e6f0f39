//! How a host is started: offline, in a closed environment, with its model on loopback.

use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use stow_log::Format;

use super::{Runtime, Site};
use crate::sandbox::{Bridges, Cell, Sandbox};

const HELPER: &str = include_str!("helper.mjs");
/// Rows that can talk to the outside, or make a model call of their own. A host warns of those it lacks.
const OUTWARD: [&str; 8] = [
    "session-telemetry-otel",
    "session-log-deepseek",
    "plugin-package-inventory-deepseek",
    "web-search-deepseek",
    "web-fetch-http",
    "tool-web",
    "llm-pi-ai",
    "session-title-llm",
];
const OUTWARD_SINCE_V4: [&str; 3] = ["web-deepseek-api", "deepseek-account", "llm-deepseek-account"];
const OUTWARD_IN_WEB: [&str; 2] = ["desktop-product-telemetry", "product-analytics"];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Profile {
    #[default]
    Sdk,
    SdkMinimal,
    Web,
    /// Runs this one task and exits.
    Headless(String),
}

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub profile: Profile,
    /// The release's Flash model by default.
    pub model: Option<String>,
    /// A small context window, to bring the host's compaction forward. `None` keeps the host's defaults.
    pub window: Option<u64>,
    /// With a `window`: further models that the host knows, each with its own.
    pub other_models: Vec<(String, u64)>,
    /// With a `window`: leave the host's compaction as it is, instead of fitting it to a tiny window.
    pub keeps_compaction_defaults: bool,
    pub max_tokens: Option<u64>,
    /// Offer the model `run_code` alone.
    pub code_mode: bool,
    pub plain_logs: bool,
    /// Rows to insert, such as `{id, name, config}`.
    pub plugins: Vec<Value>,
    /// Overrides of the host's own rows. Format 0 has no patches, and ignores these.
    pub patches: Vec<Value>,
    pub env: Vec<(String, String)>,
    /// For the agents' requests; the host's compaction takes none.
    pub temperature: Option<f64>,
    /// Confines the host and all it starts, in place of the host's own sandbox.
    pub sandbox: Option<Sandbox>,
}

fn row(name: &str) -> Value {
    json!({"id": name, "name": format!("@deepseek-ai/dsh-{name}")})
}

fn configured(name: &str, config: Value) -> Value {
    json!({"id": name, "name": format!("@deepseek-ai/dsh-{name}"), "config": config})
}

impl Launch {
    pub(super) fn model<'a>(&'a self, runtime: &Runtime) -> &'a str {
        self.model.as_deref().unwrap_or(runtime.release.flash())
    }

    /// `helper_port` is where the helper plugin reports, if the host is to have one.
    pub(super) fn command(
        &self,
        runtime: &Runtime,
        site: &Site,
        url: &str,
        helper_port: Option<u16>,
        bridges: Option<&Bridges>,
    ) -> Result<Command> {
        let mut plugins = self.plugins.clone();
        let (helper, bridges) = (site.root().join("helper.mjs"), bridges.map(Bridges::folder));
        if let Some(port) = helper_port {
            fs::write(&helper, HELPER)?;
            let config = json!({"port": port, "bridges": bridges, "temperature": self.temperature});
            plugins.push(json!({"id": "stow-eval-helper", "name": helper, "config": config}));
        }
        // JSON is YAML.
        let config = site.root().join("launch.yml");
        let is_v0 = runtime.release.format == Format::V0;
        let rows = if is_v0 {
            self.whole_config(runtime, site, plugins)
        } else {
            self.patch(runtime, site, plugins)
        };
        fs::write(&config, serde_json::to_vec_pretty(&rows)?)?;

        let (profile, rest): (_, &[&str]) = match &self.profile {
            Profile::Sdk => ("sdk", &[]),
            Profile::SdkMinimal => ("sdk-minimal", &[]),
            Profile::Web => ("web", &["--host", "127.0.0.1", "--port", "0", "--no-open"]),
            Profile::Headless(task) => ("headless", &[task]),
        };
        // A home that runs share would let one arm's code reach the next.
        let user_home = if self.sandbox.is_some() { site.temp() } else { runtime.user_home.clone() };
        let cell = Cell {
            readable: [runtime.folder(), &helper, &config].into_iter().chain(bridges).collect(),
            writable: vec![site.home(), site.temp()],
            workspace: site.workspace(),
        };
        let mut command = cell.command(self.sandbox.as_ref(), &runtime.executable);
        if !is_v0 {
            command.args(["--profile", profile, "--patch"]);
        }
        command.arg(&config).args(rest);
        // The host's own sandbox cannot start inside another, and `bash` would fail at every call.
        command.envs(self.sandbox.as_ref().map(|_| ("DSH_PERMISSION_MODE", "danger-full-access")));
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, &user_home)));
        command.envs(["TMPDIR", "TEMP"].map(|name| (name, site.temp()))).env("DSH_HOME", site.home());
        command.env("DEEPSEEK_BASE_URL", url).env("DEEPSEEK_API_KEY", "loopback");
        command
            .env("DSH_TELEMETRY_MODE", "DISABLED")
            .env("DSH_TELEMETRY_DISABLED", "1")
            .envs(self.env.iter().cloned());
        command.stderr(File::options().create(true).append(true).open(site.stderr_path())?);
        Ok(command)
    }

    fn store(&self, site: &Site) -> Value {
        json!({"root": site.sessions(), "compression": if self.plain_logs { "none" } else { "zstd" }})
    }

    fn llm(&self, runtime: &Runtime) -> Value {
        let Some(window) = self.window else { return json!({}) };
        let describe = |(id, window): (&str, u64)| {
            let mut model = json!({"id": id, "contextWindow": window});
            if runtime.release.format >= Format::V3 {
                model["systemPromptUpdate"] = json!("in-history");
            }
            if runtime.release.format >= Format::V4 {
                model["toolUpdate"] = json!("addition-only");
                model["inputModalities"] = json!(["text", "image"]);
            }
            model
        };
        let others = self.other_models.iter().map(|(id, window)| (id.as_str(), *window));
        let models: Vec<_> =
            [(self.model(runtime), window)].into_iter().chain(others).map(describe).collect();
        json!({"maxTokens": self.max_tokens.unwrap_or(1000), "models": models})
    }

    fn compaction(&self, runtime: &Runtime) -> Value {
        let mut config = json!({"thresholdRatio": 0.8, "retainTokens": 200, "maxTokens": 1000});
        if runtime.release.format >= Format::V4 {
            config["headroomTokens"] = json!(1000);
        }
        if self.window.is_some() && !self.keeps_compaction_defaults { config } else { json!({}) }
    }

    fn patch(&self, runtime: &Runtime, site: &Site, mut inserted: Vec<Value>) -> Vec<Value> {
        let is_v4 = runtime.release.format >= Format::V4;
        let outward = (OUTWARD.iter())
            .chain(OUTWARD_SINCE_V4.iter().filter(|_| is_v4))
            .chain(OUTWARD_IN_WEB.iter().filter(|_| self.profile == Profile::Web));
        let mut rows: Vec<_> = outward.map(|id| json!({"id": id, "disabled": true})).collect();
        let store =
            if self.profile == Profile::SdkMinimal { "sessions" } else { "session-persistence-jsonl" };
        rows.push(json!({"id": store, "config": self.store(site)}));
        if self.window.is_some() {
            rows.push(json!({"id": "llm-deepseek", "config": self.llm(runtime)}));
            rows.push(json!({"id": "compaction-basic", "config": self.compaction(runtime)}));
        }
        if self.code_mode {
            rows.push(json!({"id": "tools", "config": {"mode": "ptc"}}));
            inserted.extend((!is_v4).then(|| row("code-runtime-worker-thread")));
        }
        inserted.extend((self.profile == Profile::Sdk).then(|| row("tool-ask-user")));
        rows.extend(self.patches.iter().cloned());
        rows.push(json!({"insert": inserted}));
        rows
    }

    /// Format 0 has no profiles, and its stock list lacks compaction, file tools, plan mode and children.
    fn whole_config(&self, runtime: &Runtime, site: &Site, plugins: Vec<Value>) -> Vec<Value> {
        let in_workspace = || json!({"cwd": site.workspace()});
        let spine = json!({
            "workspaceContext": {"maxBytes": 65_536},
            "goals": {},
            "dshHome": site.home(),
            "tools": {"mode": if self.code_mode { "code" } else { "native" }},
        });
        let mut fork = configured("tool-subagent", json!({"provider": "fork", "toolName": "subagent_fork"}));
        fork["id"] = json!("tool-subagent-fork");
        let mut rows = vec![
            configured("llm-deepseek", self.llm(runtime)),
            configured("session-persistence-jsonl", self.store(site)),
            configured("agent-spine-demo", spine),
            configured("bash-local", in_workspace()),
            configured("fs-local", in_workspace()),
            configured("tool-todo", json!({"allowParallelInProgress": true})),
            configured("compaction-basic", self.compaction(runtime)),
            configured("plan-mode", json!({"section": "You are in plan mode."})),
            configured("subagent-spawn-in-process", json!({"providerName": "spawn"})),
            configured("subagent-fork-in-process", json!({"providerName": "fork"})),
            configured(
                "tool-subagent",
                json!({"provider": "spawn", "toolName": "subagent", "backgroundMode": "continuable"}),
            ),
            fork,
        ];
        let plain = [
            "sdk-jsonrpc-server",
            "session-checkpoint-policy",
            "subprocess-local",
            "fs-observation-policy",
            "tool-fs",
            "session-projection",
            "token-meter",
            "compaction-tool-result-pruner",
            "commands",
            "command-goal",
            "user-questions",
            "subagent",
            "tool-subagent-control",
            "tool-ask-user",
        ];
        rows.extend(plain.into_iter().chain(self.code_mode.then_some("code-runtime-worker-thread")).map(row));
        rows.extend(plugins);
        rows
    }
}
