//! Finds the logs that a command is to read, and reads them side by side. One bad file does not stop the rest.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::eprintln;
use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use stow_log::{Damage, Event, Header, Reader, discover};

use crate::Status;
use crate::args::Selection;
use crate::home::Home;
use crate::view::inert_line;

pub struct Logs {
    paths: Vec<PathBuf>,
    project: Option<String>,
    /// Where they were sought.
    place: String,
    progress: ProgressBar,
    is_incomplete: AtomicBool,
}

impl Logs {
    pub fn find(Selection { paths: given, project }: &Selection) -> Result<Self> {
        let roots = if given.is_empty() { vec![Home::locate()?.sessions()] } else { given.clone() };
        let mut logs = Self {
            paths: Vec::new(),
            project: project.as_deref().map(str::to_lowercase),
            place: roots.iter().map(|root| root.display().to_string()).collect::<Vec<_>>().join(", "),
            progress: ProgressBar::hidden(),
            is_incomplete: AtomicBool::new(false),
        };
        let mut seen = HashSet::new();
        // A host that has never run has no sessions folder.
        for found in
            roots.iter().filter(|root| !given.is_empty() || root.exists()).flat_map(|root| discover(root))
        {
            match found {
                Ok(path) if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) => {
                    logs.paths.push(path)
                }
                Ok(_) => {}
                Err(damage) => logs.complain(&damage),
            }
        }
        Ok(logs)
    }

    /// What `read` makes of each log, in path order.
    pub fn read<T: Send>(&mut self, read: impl Fn(&Self, &Path, Reader) -> T + Sync) -> Result<Vec<T>> {
        let style = ProgressStyle::with_template("{bar:30} {pos} of {len} logs")?;
        self.progress = ProgressBar::new(self.paths.len() as u64).with_style(style);
        let each = |path: &PathBuf| {
            let reader = Reader::open(path).inspect_err(|damage| self.complain(damage)).ok();
            let made =
                reader.filter(|reader| self.wants(reader.header())).map(|reader| read(self, path, reader));
            self.progress.inc(1);
            made
        };
        let made: Vec<_> = self.paths.par_iter().filter_map(each).collect();
        self.progress.finish_and_clear();
        if made.is_empty() && self.status(Status::Clean) == Status::Clean {
            match &self.project {
                Some(project) if !self.paths.is_empty() => {
                    eprintln!("No session in {} has {project:?} in its working folder.", self.place)
                }
                _ => eprintln!(
                    "There are no sessions in {}. Name a log or a folder, set DSH_HOME, or try `dsh-stow demo`.",
                    self.place
                ),
            }
        }
        Ok(made)
    }

    /// The reader's events. Damage that loses some is reported; the rest is the audit's business.
    pub fn events(&self, reader: Reader) -> impl Iterator<Item = Event> {
        reader.filter_map(|item| {
            item.inspect_err(|damage| _ = damage.cause.loses_events().then(|| self.complain(damage))).ok()
        })
    }

    pub fn complain(&self, damage: &Damage) {
        self.is_incomplete.store(true, Ordering::Relaxed);
        self.progress.suspend(|| eprintln!("dsh-stow: {}", inert_line(&damage.to_string())));
    }

    /// `otherwise`, unless something could not be read.
    pub fn status(&self, otherwise: Status) -> Status {
        if self.is_incomplete.load(Ordering::Relaxed) { Status::Failed } else { otherwise }
    }

    /// The one log that `name` means: a path, `last`, an id or the start of one.
    pub fn named(&self, name: &str) -> Result<PathBuf> {
        let headers = |paths: Vec<PathBuf>| -> Vec<(PathBuf, Header)> {
            paths
                .into_iter()
                .filter_map(|path| Some((Reader::open(&path).ok()?.header().clone(), path)))
                .map(|(a, b)| (b, a))
                .collect()
        };
        let mut found = match Path::new(name) {
            path if path.is_file() => return Ok(path.to_owned()),
            _ if name == "last" => {
                let mut newest = self.paths.clone();
                newest.sort_by_cached_key(|path| {
                    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
                });
                let is_root =
                    |path: &&PathBuf| Reader::open(path).is_ok_and(|reader| !reader.header().delegated);
                headers(newest.iter().rfind(is_root).or(newest.last()).cloned().into_iter().collect())
            }
            _ => {
                let starts = |id: &str| id.to_lowercase().starts_with(&name.to_lowercase());
                let all = headers(self.paths.clone()).into_iter();
                all.filter(|(_, header)| {
                    starts(&header.id) || starts(header.id.trim_start_matches("session-"))
                })
                .collect()
            }
        };
        if found.is_empty() && Path::new(name).is_dir() {
            found = headers(discover(Path::new(name)).into_iter().flatten().collect());
        }
        if found.iter().any(|(_, header)| header.id == name) {
            found.retain(|(_, header)| header.id == name);
        }
        match &found[..] {
            [(path, _)] => Ok(path.clone()),
            [] => bail!("there is no session {name:?} in {}; `dsh-stow report` lists them", self.place),
            several => {
                let list: String =
                    several.iter().take(10).map(|(path, _)| format!("\n  {}", path.display())).collect();
                bail!("{name:?} could mean any of {} sessions:{list}", several.len())
            }
        }
    }

    fn wants(&self, header: &Header) -> bool {
        self.project
            .as_ref()
            .is_none_or(|project| header.cwd.as_ref().is_some_and(|cwd| cwd.to_lowercase().contains(project)))
    }
}
