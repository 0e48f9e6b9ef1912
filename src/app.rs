//! Wires a node together, and takes it down in order: instances, then the API, then the store.

use std::{io::IsTerminal, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context as _;
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing_subscriber::EnvFilter;

use crate::{
    api,
    auth::SignIn,
    config::{FileSet, LogFormat, Settings},
    console,
    health::status,
    model::{Actor, ShadowReport, roughly},
    node::{Node, Reason},
    ops::Ops,
    tasks,
};

/// The exit status of `serve --once` when messages are left parked or undelivered.
const LEFTOVERS: u8 = 3;
const SIGXFSZ: i32 = 25;
const API_DRAIN: Duration = Duration::from_secs(3);

/// With `watch` it applies a changed configuration by itself. A shadow's single run ends with a call of `report`.
pub async fn serve(
    settings: Settings,
    (once, watch): (bool, bool),
    report: impl FnOnce(ShadowReport) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    start_logging(settings.service.log_format, "info");
    let stop = stop_on_signal()?;
    // Before anything slow, since SIGHUP ends a process that has no handler for it.
    let hangups = (!once).then(|| signal(SignalKind::hangup())).transpose()?;
    settings.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let is_shadow = settings.service.shadow.is_some();
    if is_shadow {
        tracing::info!("this is a shadow: it sends nothing, and uses a database and consumer groups of its own");
    }
    let node = Node::new(settings, once).await?;
    if let Some(hangups) = hangups {
        let listener = listen(&node).await?;
        let _files =
            node.follow_files(if watch { &[FileSet::Configuration, FileSet::Secrets] } else { &[FileSet::Secrets] });
        let _hangups = AbortOnDropHandle::new(tokio::spawn(reload_at(hangups, node.clone())));
        return run(&node, listener, stop).await.map(|()| ExitCode::SUCCESS);
    }
    let leftovers = async {
        if is_shadow {
            report(status::of_shadow(&node.parts()).await?)?;
        }
        anyhow::Ok(status::has_leftovers(&node.parts()).await?)
    };
    let left = work(&node, stop).await.and(leftovers.await);
    node.store().close().await;
    if left? {
        tracing::warn!("messages are left parked or undelivered");
        return Ok(LEFTOVERS.into());
    }
    Ok(ExitCode::SUCCESS)
}

async fn reload_at(mut hangups: Signal, node: Arc<Node>) {
    while hangups.recv().await.is_some() {
        // A reload reports its own failure.
        let reload = node.reload(Reason::Asked(Actor { name: "SIGHUP".into(), note: None }));
        tasks::finish("reload", reload).await;
    }
}

pub async fn listen(node: &Node) -> anyhow::Result<TcpListener> {
    let address = node.parts().settings.service.listen;
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another address"))
}

pub async fn run(node: &Arc<Node>, listener: TcpListener, stop: CancellationToken) -> anyhow::Result<()> {
    let settings = node.parts().settings.clone();
    let service = &settings.service;
    let (ops, for_tls) = (Ops::new(node.clone()), node.clone());
    let (sign_in, tls) = (SignIn::new(node.watch_parts()), move || for_tls.parts().listener_tls.clone());
    let revoking = sign_in.keep_revoking();
    let router = console::router(api::router(ops, sign_in.clone()), sign_in.clone());
    tracing::info!(
        node = service.node,
        version = env!("CARGO_PKG_VERSION"),
        "listening on {}://{}",
        if service.tls.is_some() { "https" } else { "http" },
        listener.local_addr()?
    );
    let close_api = CancellationToken::new();
    let api = tokio::spawn(api::serve(listener, tls, router, close_api.clone()));
    let worked = work(node, stop).await;
    close_api.cancel();
    let _ = tokio::time::timeout(API_DRAIN, api).await;
    sign_in.finish().await;
    drop(revoking);
    node.store().close().await;
    worked.inspect(|()| tracing::info!("stopped, with everything saved"))
}

async fn work(node: &Arc<Node>, stop: CancellationToken) -> anyhow::Result<()> {
    let overdue = async {
        stop.cancelled().await;
        let limit = node.parts().settings.service.shutdown_timeout;
        tracing::info!("stopping: the tries under way have {} to finish", roughly(limit));
        tokio::time::sleep(limit).await;
    };
    tokio::select! {
        worked = node.run(stop.clone()) => worked,
        () = overdue => anyhow::bail!(
            "stopped at shutdown_timeout with work unsaved; nothing is lost, but those messages will be sent again"
        ),
    }
}

/// The first SIGTERM or SIGINT asks for a clean stop. A second ends the process at once, which is as safe as a crash.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Once it has a handler, a write past a file size limit fails as on a full disk and does not end the process.
    drop(signal(SignalKind::from_raw(SIGXFSZ))?);
    let stop = CancellationToken::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(1);
            }
            asked.cancel();
        }
    });
    Ok(stop)
}

/// `level` applies unless `RUST_LOG` says otherwise.
pub fn start_logging(format: LogFormat, level: &str) {
    let asked = std::env::var("RUST_LOG").ok().filter(|asked| !asked.trim().is_empty());
    // These libraries repeat, for every attempt, what Siding says once for each fault. Their traces can hold secrets.
    let quiet =
        "sqlx=off,sqlx_core=off,sqlx_postgres=off,rdkafka=off,tokio_cron_scheduler=off,reqwest=off,hyper_util=off";
    let filter = EnvFilter::builder().parse_lossy(format!("{quiet},{}", asked.as_deref().unwrap_or(level)));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    let logs = logs.log_internal_errors(false);
    let _ = match format {
        LogFormat::Text => {
            logs.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).try_init()
        }
        LogFormat::Json => logs.json().flatten_event(true).try_init(),
    };
}
