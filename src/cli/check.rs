//! `siding check`: what a valid configuration would do.

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;

use super::{check_connections, output::say};
use crate::{
    config::{self, Settings},
    model::Timestamp,
    node,
};

pub async fn run(settings: &Arc<Settings>, connect: bool) -> Result<ExitCode> {
    node::rehearse(settings)?;
    say(format!("The configuration is valid. {}", config::describe(settings, Timestamp::now()).trim_end()))?;
    settings.warnings().iter().try_for_each(|warning| say(format!("\nwarning  {warning}")))?;
    if connect { check_connections::run(settings).await } else { Ok(ExitCode::SUCCESS) }
}
