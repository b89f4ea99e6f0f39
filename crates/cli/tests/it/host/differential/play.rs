//! Plays a story on the real host, behind a provider that enforces its limits and keeps the bill.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;
use serde_json::json;
use stow_core::Prices;
use stow_eval::{Meter, Model, Reply, Request};

use super::story::{Setting, Story, Turn};
use crate::host::faults::eventually;
use crate::host::picture::picture;
use crate::host::rig::{ROOT, Rig};

static PROMPT_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</(\d+)>").unwrap());

#[derive(Debug, Default)]
pub struct Played {
    /// By turn.
    pub completed: Vec<bool>,
    /// At Flash's prices, summaries included.
    pub usd: f64,
    pub compactions: usize,
    /// By turn and scripted reply, what its request showed.
    pub views: BTreeMap<(usize, usize), View>,
}

/// Prompts, by their turn.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub whole: BTreeSet<usize>,
    /// Those that went out of view without a compaction by the host, and are not back.
    pub cut: BTreeSet<usize>,
}

struct Provider {
    setting: Setting,
    meter: Meter,
    turn: usize,
    replies: VecDeque<(usize, Reply)>,
    fork: VecDeque<Reply>,
    view: View,
    has_just_compacted: bool,
    played: Played,
}

impl Provider {
    fn answer(&mut self, request: &Request) -> Reply {
        let Setting { routes, body_limit, limits_summaries, summary_bytes, .. } = &self.setting;
        let route = routes.iter().find(|route| route.model == request.model).unwrap();
        let is_limited = *limits_summaries || !request.is_summary;
        let reply = if route.is_missing {
            Reply::Refusal { status: 404, message: "No such model".to_owned() }
        } else if is_limited && body_limit.is_some_and(|limit| request.bytes > limit) {
            Reply::Refusal { status: 413, message: "Request Entity Too Large".to_owned() }
        } else if is_limited && request.tokens() > route.real_window {
            Reply::overflow()
        } else if request.is_summary {
            self.played.compactions += 1;
            self.has_just_compacted |= request.session == ROOT;
            Reply::say(format!(
                "Summary {}. {}",
                self.played.compactions,
                "So far. ".repeat(summary_bytes / 8)
            ))
        } else if request.session == ROOT {
            self.next_reply(request)
        } else {
            self.fork.pop_front().unwrap_or_else(|| Reply::say("Reviewed."))
        };
        if let Reply::Parts(parts) = &reply {
            self.played.usd += Prices::reference().bill(self.meter.bill(request, parts)).0;
        }
        reply
    }

    fn next_reply(&mut self, request: &Request) -> Reply {
        let Some((number, reply)) = self.replies.pop_front() else { return Reply::say("Noted.") };
        let mut whole = BTreeSet::new();
        for part in request.history() {
            whole.extend(PROMPT_END.captures_iter(&part.text()).map(|end| end[1].parse::<usize>().unwrap()));
        }
        let mut cut = &self.view.cut - &whole;
        if !std::mem::take(&mut self.has_just_compacted) {
            cut.extend(&self.view.whole - &whole);
        }
        self.view = View { whole, cut };
        self.played.views.insert((self.turn, number), self.view.clone());
        reply
    }
}

pub fn play(story: &Story, with_stow: bool) -> Played {
    let setting = &story.setting;
    let provider = Arc::new(Mutex::new(Provider {
        setting: setting.clone(),
        meter: Meter::default(),
        turn: 0,
        replies: VecDeque::new(),
        fork: VecDeque::new(),
        view: View::default(),
        has_just_compacted: false,
        played: Played::default(),
    }));
    let mut rig = if with_stow {
        Rig::new(setting.release, json!({"diagnostics": true}))
    } else {
        Rig::stock(setting.release)
    };
    let shared = Arc::clone(&provider);
    rig.model = Model::with_metering(setting.metering, move |request| shared.lock().unwrap().answer(request))
        .unwrap();
    rig.launch.window = Some(setting.routes[0].window);
    rig.launch.other_models =
        setting.routes[1..].iter().map(|route| (route.model.clone(), route.window)).collect();
    rig.launch.max_tokens = Some(setting.longest_reply);
    rig.launch.keeps_compaction_defaults = setting.has_default_compaction;
    story.files.iter().for_each(|(name, text)| rig.site.write(name, text).unwrap());

    let mut completed = Vec::new();
    for (number, turn) in story.turns.iter().enumerate() {
        rig.host().choose_model(&setting.routes[turn.route].model).unwrap();
        {
            let mut provider = provider.lock().unwrap();
            provider.replies = turn.replies.iter().cloned().enumerate().collect();
            (provider.turn, provider.fork) = (number, turn.fork.clone().into());
        }
        completed.push(take_turn(&mut rig, number, turn));
        if turn.is_then_restarted {
            rig.restart();
        }
    }
    rig.stop();
    if with_stow {
        rig.stow(&["audit"]).ok();
        assert_eq!(rig.warnings(), [""; 0]);
    }
    Played { completed, ..std::mem::take(&mut provider.lock().unwrap().played) }
}

/// True if it got as far as the story has it.
fn take_turn(rig: &mut Rig, number: usize, turn: &Turn) -> bool {
    let started = rig.site.workspace().join("started");
    let text = json!({"type": "text", "text": turn.prompt});
    let content = [text].into_iter().chain(turn.picture.map(|side| picture(side, number as u64))).collect();
    let host = rig.host();
    host.prompt(ROOT, &content).unwrap();
    if turn.is_stopped {
        eventually(|| started.exists() || host.has_ended_turn(ROOT).unwrap());
        if std::fs::remove_file(&started).is_ok() {
            host.cancel(ROOT).unwrap();
        }
    }
    let end = host.await_turn(ROOT).unwrap();
    if !turn.fork.is_empty() {
        host.settle().unwrap();
    }
    end["kind"] != "error" || end.to_string().contains("Insufficient Balance")
}
