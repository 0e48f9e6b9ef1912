//! `siding demo`: the real engine and store, with an in-memory broker, made-up traffic and a built-in target.

mod monday;
mod target;
mod traffic;

use std::{io::Write as _, net::SocketAddr, process::ExitCode};

use tokio_util::task::AbortOnDropHandle;

use crate::{
    app,
    config::LogFormat,
    kafka::MockBroker,
    node::{self, Node},
};

const TOPICS: &[(&str, i32)] = &[("cqin", 3), ("sqin", 1), ("cqout", 3), ("sqout", 1)];

pub async fn run(listen: SocketAddr) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        listen.ip().is_loopback(),
        "the demo asks for no sign-in, so it listens only on loopback, not on {listen}"
    );
    app::start_logging(LogFormat::Text, "error");
    let stop = app::stop_on_signal()?;
    let broker = MockBroker::start(TOPICS)?;
    let (target, _target) = target::start().await?;
    let folder = tempfile::Builder::new().prefix("siding-demo-").tempdir()?;
    let file = folder.path().join("queues.toml");
    let text = include_str!("queues.toml").replace("@LISTEN@", &listen.to_string());
    std::fs::write(&file, text.replace("@BROKER@", &broker.address).replace("@TARGET@", &target.to_string()))?;

    let node = Node::new(node::load(&[file])?, false).await?;
    let listener = app::listen(&node).await?;
    let _traffic = AbortOnDropHandle::new(tokio::spawn(traffic::flow(node.clone())));
    let _ = std::io::stdout().write_all(welcome(listener.local_addr()?).as_bytes());
    app::run(&node, listener, stop).await.map(|()| ExitCode::SUCCESS)
}

fn welcome(address: SocketAddr) -> String {
    // Under `cargo run` there is no `siding` on the PATH.
    let siding = std::env::args().next().unwrap_or_else(|| "siding".into());
    format!(
        "The Siding demo is running at http://{address}

Open that address in a browser: the console shows what is stuck and lets you repair it.

Work orders flow through four queues: cqin, sqin, cqout and sqout. The built-in target rejects
some of them, and the first is on hold within ten seconds. The broker is in memory and the
database is a temporary file, so nothing here outlives the demo.

It is also a bad Monday for purchase orders in cqin. 3,000 name the site BEDFROD: correct them all at
once. 50 must wait for a period that opens tomorrow at 06:00: retry them at that time. 400 find their
record updated by another user, and pass on a later try.

Or do the same in another terminal:

  export SIDING_URL=http://{address}
  {siding} status                    # what is stuck, and why
  {siding} parked groups             # the errors, by cause
  {siding} parked show 1             # one message, with its tries
  {siding} parked edit 1 --retry     # correct what its error names, and send it again
  {siding} parked edit --interface MXPO --set '$.siteid=BEDFORD' --was BEDFROD --retry
  {siding} track WO1003              # what happened to one work order

Press Ctrl-C to stop.
"
    )
}
