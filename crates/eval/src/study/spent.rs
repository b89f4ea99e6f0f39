//! The user's register of ids that have run. It lies outside every study, so that deleting or copying
//! a run's folder does not make its id new.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::folder::{RunFolder, Started};
use crate::stored;

fn mark_of(id: &str) -> Result<PathBuf> {
    let given = env::var_os("DSH_STOW_DATA").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = given.or_else(|| Some(dirs::data_local_dir()?.join("dsh-stow")));
    Ok(folder.context("there is no data folder; set DSH_STOW_DATA")?.join("spent").join(format!("{id}.json")))
}

pub fn check_unspent(id: &str, run: &RunFolder) -> Result<()> {
    if let Some(Started { time, .. }) =
        run.started()?.map_or_else(|| stored::read(&mark_of(id)?), |it| Ok(Some(it)))?
    {
        bail!("the id {id} was spent at {time:.0}, and no id runs twice; freeze a new one");
    }
    Ok(())
}

/// Of two processes that try at once, one fails.
pub fn spend(id: &str, started: &Started) -> Result<()> {
    stored::create(&mark_of(id)?, started).with_context(|| format!("cannot mark the id {id} as spent"))
}
