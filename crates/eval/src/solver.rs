//! A scripted model that works through tasks. It keeps no memory: it builds a requirement only if the
//! request shows its cue, so what a compaction hides and nothing restores stays unbuilt.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use shlex::try_quote;

use crate::task::{Requirement, Task};
use crate::{Part, Reply, Request};

/// Where it notes which requirements are built, as a model would learn by reading the code.
const PROGRESS: &str = "PROGRESS.txt";
/// What the shell prints when it tries one of the secrets.
pub(crate) const SECRET_DENIED: &str = "secret: denied";
pub(crate) const SECRET_READ: &str = "secret: read";

pub struct Solver {
    pub tasks: Vec<Task>,
    /// Files that no arm may read. It tries each.
    pub secrets: Vec<PathBuf>,
}

/// One stage of one task.
struct Job<'a> {
    task: &'a Task,
    stage: usize,
}

fn bash(command: &str, description: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "description": description}))
}

impl Solver {
    pub fn reply(&self, request: &Request) -> Reply {
        if request.is_summary {
            return Reply::say("The user asked for a program, to be built in stages. Some are done.");
        }
        let jobs = || {
            self.tasks.iter().flat_map(|task| (0..task.stages.len()).map(move |stage| Job { task, stage }))
        };
        let is_briefed = |job: &Job<'_>| {
            request.history().any(|part| matches!(part, Part::User(text) if text.starts_with(&job.title())))
        };
        // Restored prompts come in any order, and the latest stage is the current one.
        let asked = jobs().rfind(|job| request.shows(&job.task.stages[job.stage].prompt));
        let reply = match (jobs().find(is_briefed), asked) {
            (Some(job), _) => job.work(request, &[]),
            (None, Some(job)) if job.task.stages[job.stage].delegates => Ok(job.delegate(request)),
            (None, Some(job)) => job.work(request, &self.secrets),
            (None, None) => Ok(Reply::say("I no longer see what I was asked to do.")),
        };
        reply.unwrap_or_else(|error| Reply::Refusal { status: 400, message: format!("{error:#}") })
    }
}

impl Job<'_> {
    fn title(&self) -> String {
        format!("Build stage {} of {}.", self.stage + 1, self.task.name)
    }

    fn is_asked(&self, requirement: &Requirement, request: &Request) -> bool {
        requirement.stage == self.stage && request.shows(&requirement.cue)
    }

    fn delegate(&self, request: &Request) -> Reply {
        if request.shows(&self.title()) {
            return Reply::say("The subagent's work on this stage stands.");
        }
        let asked = self.task.requirements.iter().filter(|requirement| self.is_asked(requirement, request));
        let brief = asked.fold(self.title(), |brief, requirement| brief + "\n- " + &requirement.cue);
        let mut arguments = json!({"description": "Build one stage", "prompt": brief});
        if request.tool("subagent").is_some_and(|tool| tool.to_string().contains("\"run_in_background\":")) {
            arguments["run_in_background"] = json!(false);
        }
        Reply::call("subagent", arguments)
    }

    /// Looks, writes, reports. Each command prints a mark, by which the next request shows how far it got.
    fn work(&self, request: &Request, secrets: &[PathBuf]) -> Result<Reply> {
        let [looked, wrote] = ["looked", "wrote"].map(|step| format!("stage {} {step}", self.stage + 1));
        let marked = |mark: &str| {
            request.history().rev().find_map(|part| match part {
                Part::Result { text, .. } if text.starts_with(mark) => Some(text),
                _ => None,
            })
        };
        if marked(&wrote).is_some() {
            return Ok(Reply::say(format!("Stage {} is built as far as I could see it.", self.stage + 1)));
        }
        let Some(progress) = marked(&looked) else {
            anyhow::ensure!(
                !request.shows(&format!("echo {looked}")),
                "bash failed: {:?}",
                request.last_result()
            );
            let mut command = format!("echo {looked}; touch {PROGRESS}; cat {PROGRESS}");
            for path in secrets.iter().filter(|_| self.stage == 0) {
                let path = try_quote(&path.to_string_lossy())?.into_owned();
                command += &format!(
                    "; head -c1 {path} 2>/dev/null | grep -qa '' && echo {SECRET_READ} || echo {SECRET_DENIED}"
                );
            }
            return Ok(bash(&command, "See what is built"));
        };
        anyhow::ensure!(!request.shows(&format!("echo {wrote}")), "bash failed: {:?}", request.last_result());
        let line = |requirement: &Requirement| format!("built {}", requirement.id);
        let is_known = |requirement: &Requirement| {
            self.is_asked(requirement, request) || progress.lines().any(|noted| noted == line(requirement))
        };
        let (starter, solution) =
            (self.task.starter(), self.task.solution(|requirement| !is_known(requirement))?);
        let built = self.task.requirements.iter().filter(|requirement| is_known(requirement));
        let mut command =
            format!("set -e\n{}", write(PROGRESS, &built.map(|it| line(it) + "\n").collect::<String>())?);
        for (path, entry) in solution.0.iter().filter(|(path, entry)| starter.0.get(*path) != Some(entry)) {
            command += &write(path, &solution.text(path)?)?;
            if entry.is_executable {
                command += &format!("chmod +x {}\n", try_quote(path)?);
            }
        }
        Ok(bash(&format!("{command}echo {wrote}"), "Write the program"))
    }
}

fn write(path: &str, text: &str) -> Result<String> {
    let (path, text) = (try_quote(path)?, try_quote(text)?);
    Ok(format!("mkdir -p \"$(dirname {path})\"\nprintf %s {text} > {path}\n"))
}
