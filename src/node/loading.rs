//! Loads the configuration with the checks that only the libraries can make, alike for a start, a reload and `check`.

use std::{path::PathBuf, sync::Arc};

use super::reporters;
use crate::{
    config::{self, FileSet, Problems, Refusal, Settings, Shadow},
    expr, kafka,
    parts::Parts,
    telemetry::metrics::Meters,
};

pub fn load(files: &[PathBuf]) -> Result<Settings, Problems> {
    config::load(files, expr::check).and_then(checked)
}

pub fn load_shadow(files: &[PathBuf], shadow: &Shadow) -> Result<Settings, Problems> {
    config::load_shadow(files, expr::check, shadow).and_then(checked)
}

pub(super) fn load_again(running: &Settings, afresh: FileSet) -> Result<Settings, Problems> {
    config::reload(running, afresh, expr::check).and_then(checked)
}

fn checked(settings: Settings) -> Result<Settings, Problems> {
    let mut refusals = Vec::new();
    for (name, provider) in &settings.providers {
        let refusal = |(key, problem): (&str, String)| {
            Refusal::new(&["providers", name, "properties", key], "is refused", problem)
        };
        refusals.extend(kafka::check_properties(provider).into_iter().map(refusal));
    }
    if refusals.is_empty() { Ok(settings) } else { Err(settings.refuse(refusals)) }
}

/// Makes every client that a node would, and drops them unused.
pub fn rehearse(settings: &Arc<Settings>) -> Result<(), Problems> {
    reporters::notifiers(settings)?;
    Parts::new(settings.clone(), (), None, &Meters::default(), false).map(drop)
}
