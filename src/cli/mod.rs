//! The command line: arguments and output. Client commands do their work through the HTTP API.

mod act;
mod action;
mod alerts;
mod arguments;
mod backup;
mod bulk;
mod check;
mod check_connections;
mod check_start;
mod client;
mod correct;
mod edit;
mod endpoint;
mod erase;
mod export;
mod from_maximo;
mod groups;
mod init;
mod output;
mod parked;
mod password;
mod queue;
mod reconcile;
mod reload;
mod route;
mod rules;
mod sample_error;
mod sample_report;
mod samples;
mod selection;
mod send;
mod shadow;
mod show;
mod source;
mod spreadsheet;
mod status;
mod topics;
mod track;
mod usage;
mod wait;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory as _, Parser as _};

use self::{
    arguments::{Cli, Command, Shadow},
    client::Client,
    output::{printable, tell},
    usage::{DEFAULT_CONFIG, Usage, config_files, exit_status},
};
use crate::{
    app,
    config::{self, Problems, Settings},
    demo, node,
};

pub async fn run() -> ExitCode {
    let error = match dispatch(Cli::parse()).await {
        Ok(status) => return status,
        Err(error) => error,
    };
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    match error.downcast_ref::<Problems>() {
        Some(problems) => tell(problems),
        None => format!("error: {error:#}").lines().for_each(|line| tell(printable(line))),
    }
    let is_usage = error.is::<Problems>() || error.is::<Usage>();
    if is_usage || error.downcast_ref::<client::Refusal>().is_some_and(|refusal| refusal.status == 400) {
        return ExitCode::from(2);
    }
    ExitCode::FAILURE
}

async fn dispatch(Cli { config, url, ca_file, json, command }: Cli) -> Result<ExitCode> {
    let is_slow = matches!(command, Command::Erase(_) | Command::Track(_));
    let client = || Client::locate(url.as_deref(), ca_file.as_deref(), &config, json, is_slow);
    match command {
        Command::Demo { listen } => demo::run(listen).await,
        Command::Init { maximo, from_maximo } => {
            init::run(&config, maximo, from_maximo.as_deref()).map(|()| ExitCode::SUCCESS)
        }
        Command::Serve { once, watch, shadow: false } => {
            app::serve(settings(&config)?, (once, watch), |_| Ok(())).await
        }
        Command::Serve { once, watch, shadow: true } => shadow::serve(&config, (once, watch), json).await,
        Command::Shadow(Shadow::Report) => shadow::report(&client()?).await.map(|()| ExitCode::SUCCESS),
        Command::Erase(arguments) => erase::run(&client()?, arguments).await,
        Command::Reload { dry_run, note } => reload::run(&client()?, dry_run, note).await,
        Command::Check { connect } => check::run(&settings(&config)?.into(), connect).await,
        Command::Route(arguments) => route::run(&settings(&config)?, arguments, json).await,
        Command::Test { folder, write } => samples::run(&config_files(&config), &folder, write, json).await,
        Command::Topics(command) => topics::run(&settings(&config)?, command, json).await,
        Command::HashPassword => password::run(),
        Command::Backup { file } => backup::run(&config, &file, json).await.map(|()| ExitCode::SUCCESS),
        Command::Schema => output::json(&config::schema()).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => completions(shell).map(|()| ExitCode::SUCCESS),
        Command::Status { patterns, problems } => {
            status::run(&client()?, &patterns, problems).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Send(arguments) => send::run(&client()?, arguments).await.map(|()| ExitCode::SUCCESS),
        Command::Parked(command) => parked::run(&client()?, *command).await,
        Command::Queue(command) => queue::run(&client()?, command).await.map(|()| ExitCode::SUCCESS),
        Command::Source(command) => source::run(&client()?, command).await.map(|()| ExitCode::SUCCESS),
        Command::Endpoint(command) => endpoint::run(&client()?, command).await.map(|()| ExitCode::SUCCESS),
        Command::Systems { paging } => endpoint::systems(&client()?, &paging).await.map(|()| ExitCode::SUCCESS),
        Command::Alerts(command) => alerts::run(&client()?, command).await,
        Command::Track(arguments) => track::run(&client()?, arguments).await.map(|()| ExitCode::SUCCESS),
        Command::Rules { for_group, paging } => {
            rules::run(&client()?, for_group, &paging).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Audit(arguments) => action::audit(&client()?, arguments).await.map(|()| ExitCode::SUCCESS),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "siding", &mut script);
    output::write(&script)
}

fn settings(files: &[PathBuf]) -> Result<Settings> {
    Ok(node::load(&config_files(files))?)
}
