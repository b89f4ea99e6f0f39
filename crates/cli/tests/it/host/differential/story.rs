//! One generated session: its host, its provider, and all that the human and the model do in it.

use std::fmt;

use fastrand::Rng;
use serde_json::json;
use stow_eval::{Metering, Release, Reply};
use stow_log::Format;

const WINDOWS: [u64; 8] = [16_000, 24_000, 32_000, 64_000, 128_000, 128_000, 256_000, 1_000_000];
/// The host's own prompt and tools, at most.
const HEAD_TOKENS: u64 = 9_000;
const MAX_TURNS: usize = 70;
const PROSE: [&str; 3] = [
    "The ledger shall balance after each import, whatever the order of its rows. ",
    "每次导入之后账目都必须平衡，与各行的顺序无关。",
    "12:04:11 worker 7 imported batch 5531 in 840 ms\n",
];
/// A command that runs until the human stops the turn.
pub const WAIT: &str = "touch started; sleep 60";

/// A model, as the host is told of it and as it really is.
#[derive(Clone, Debug)]
pub struct Route {
    pub model: String,
    pub window: u64,
    pub real_window: u64,
    /// It answers every request with a 404.
    pub is_missing: bool,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub release: Release,
    /// The session starts on the first.
    pub routes: Vec<Route>,
    pub longest_reply: u64,
    pub has_default_compaction: bool,
    pub body_limit: Option<usize>,
    /// Whether the limits hold for the host's summary requests too.
    pub limits_summaries: bool,
    pub summary_bytes: usize,
    pub metering: Metering,
    pub manner: Manner,
}

/// What most of the history is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Work,
    Mixed,
    LongPrompts,
    Talk,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub route: usize,
    /// Between marks that hold the turn's number.
    pub prompt: String,
    /// The side of a pasted picture.
    pub picture: Option<u32>,
    pub replies: Vec<Reply>,
    /// The replies of the fork that one of those starts.
    pub fork: Vec<Reply>,
    pub is_stopped: bool,
    pub is_then_restarted: bool,
}

pub struct Story {
    pub setting: Setting,
    pub turns: Vec<Turn>,
    /// Each with its text.
    pub files: Vec<(String, String)>,
    random: Rng,
}

impl Setting {
    fn of(random: &mut Rng, release: Release) -> Self {
        let mut route = |model: &str| {
            let window = random.choice(WINDOWS).unwrap();
            let is_overstated = window > 24_000 && random.usize(..3) == 0;
            let real_window = if is_overstated { random.u64(16_000..window.min(70_000)) } else { window };
            Route { model: model.to_owned(), window, real_window, is_missing: false }
        };
        let mut routes = vec![route(release.flash()), route("deepseek-other")];
        routes[1].is_missing = random.usize(..4) == 0;
        routes.truncate(if random.usize(..3) == 0 { 2 } else { 1 });
        let least = routes.iter().map(|route| route.window).min().unwrap();
        Self {
            release,
            routes,
            longest_reply: random
                .choice([1_000, 8_000, 32_768])
                .filter(|reply| reply * 3 < least)
                .unwrap_or(1_000),
            has_default_compaction: random.usize(..3) > 0,
            body_limit: (random.usize(..5) == 0).then(|| random.usize(150_000..1_000_000)),
            limits_summaries: random.bool(),
            summary_bytes: random.usize(1_500..6_000),
            metering: random
                .choice([Metering::Exact, Metering::Exact, Metering::Missing, Metering::HitsMisplaced])
                .unwrap(),
            manner: random
                .choice([Manner::Work, Manner::Mixed, Manner::Mixed, Manner::LongPrompts, Manner::Talk])
                .unwrap(),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on {}, {:?} usage", self.manner, self.release.version, self.metering)?;
        for Route { window, real_window, is_missing, .. } in &self.routes {
            write!(
                f,
                ", window {window} ({})",
                if *is_missing { "missing".to_owned() } else { real_window.to_string() }
            )?;
        }
        let compaction = if self.has_default_compaction { "default" } else { "tuned" };
        write!(f, ", replies to {}, {compaction} compaction", self.longest_reply)?;
        self.body_limit.iter().try_for_each(|limit| write!(f, ", bodies to {limit}"))
    }
}

impl Story {
    pub fn of(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let setting = Setting::of(&mut random, Release::ALL[seed as usize % Release::ALL.len()]);
        let mut story = Self { setting, turns: Vec::new(), files: Vec::new(), random };
        // From half of the room to five times it, where that can be played in seconds.
        let room = (story.setting.routes[0].real_window - HEAD_TOKENS).min(50_000) as usize * 7 / 2;
        let (total, mut bytes) = (room * story.random.usize(5..50) / 10, 0);
        while bytes < total && story.turns.len() < MAX_TURNS {
            let known = story.files.len();
            let turn = story.turn(room);
            bytes += turn.prompt.len() + 600 * turn.replies.len();
            bytes += story.files[known..].iter().map(|(_, text)| text.len()).sum::<usize>();
            story.turns.push(turn);
        }
        story
    }

    fn prose(&mut self, bytes: usize) -> String {
        let sentence = self.random.choice(PROSE).unwrap();
        sentence.repeat(bytes / sentence.len() + 1)
    }

    /// Small sizes are as likely as large ones, by their logarithm.
    fn size(&mut self, least: usize, most: usize) -> usize {
        (least as f64 * (most.max(least) as f64 / least as f64).powf(self.random.f64())) as usize
    }

    fn step(&mut self, room: usize) -> Reply {
        let (name, bytes) = (format!("f{}.rs", self.files.len()), self.size(400, (room / 3).min(45_000)));
        let (line, reply): (&dyn Fn(usize) -> String, _) = match self.random.usize(..6) {
            0 => (
                &|row| format!("test {name}::case_{row} ... ok\n"),
                Reply::call(
                    "bash",
                    json!({"command": format!("sort -s -k1,1 {name}"), "description": "Run the tests"}),
                ),
            ),
            _ => (
                &|row| format!("let value_{row} = compute(\"{name}\", {row});\n"),
                Reply::call("read", json!({"file_path": name})),
            ),
        };
        self.files.push((name.clone(), (0..bytes / 40).map(line).collect()));
        let thought = self.size(20, 1_500);
        reply.after_thinking(self.prose(thought))
    }

    fn turn(&mut self, room: usize) -> Turn {
        let (number, manner) = (self.turns.len(), self.setting.manner);
        let (longest_prompt, most_steps) = match manner {
            Manner::Work => (600, 12),
            Manner::Mixed => (room / 4, 5),
            Manner::LongPrompts => (room / 2, 2),
            Manner::Talk => (room / 6, 0),
        };
        let prompt = self.size(if manner == Manner::LongPrompts { 1_500 } else { 40 }, longest_prompt);
        let mut replies: Vec<_> = (0..self.random.usize(..=most_steps)).map(|_| self.step(room)).collect();
        let (mut fork, mut is_stopped) = (Vec::new(), false);
        let (closing, thought) = (self.size(40, 2_500), self.size(20, 1_500));
        let closing = Reply::say(self.prose(closing)).after_thinking(self.prose(thought));
        match self.random.usize(..24) {
            0 => replies.push(Reply::Refusal { status: 402, message: "Insufficient Balance".to_owned() }),
            1 => {
                replies.push(Reply::call("bash", json!({"command": WAIT, "description": "Wait"})));
                is_stopped = true;
            }
            2 if number > 0 => {
                let mut arguments = json!({"description": "Review", "prompt": "Review the work so far."});
                if self.setting.release.format < Format::V4 {
                    arguments["run_in_background"] = json!(false);
                }
                fork =
                    (0..self.random.usize(..4)).map(|_| self.step(room)).chain([closing.clone()]).collect();
                replies.extend([Reply::call("subagent_fork", arguments), closing]);
            }
            _ => replies.push(closing),
        }
        let last = self.turns.last().map_or(0, |turn| turn.route);
        let switches = number > 0 && (self.setting.routes[last].is_missing || self.random.usize(..8) == 0);
        let takes_pictures = self.setting.release.format == Format::V4;
        Turn {
            route: (last + usize::from(switches)) % self.setting.routes.len(),
            prompt: format!("<{number}>{}</{number}>", self.prose(prompt)),
            picture: (takes_pictures && self.random.usize(..8) == 0).then(|| self.random.u32(40..300)),
            replies,
            fork,
            is_stopped,
            is_then_restarted: self.random.usize(..100) == 0,
        }
    }
}
