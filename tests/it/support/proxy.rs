//! A TCP proxy on loopback, which a test puts between Siding and a service to break the network.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _},
    net::TcpStream,
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{Services, listener::Listener};

pub struct Proxy {
    listener: Listener,
    silent: watch::Sender<bool>,
    delay: Arc<Mutex<Duration>>,
}

impl Proxy {
    pub fn to(upstream: SocketAddr) -> Self {
        Self::start(0, upstream)
    }

    /// A broker tells its clients which port to use, so it has room for one proxy: use a private set of services.
    pub fn to_kafka(services: &Services) -> Self {
        let first = services.brokers()[0];
        Self::start(first.port() + 5, (first.ip(), first.port() + 4).into())
    }

    /// The same for each broker of a cluster.
    pub fn to_cluster(services: &Services) -> Vec<Self> {
        services.brokers().iter().map(|own| Self::start(own.port() + 3, (own.ip(), own.port() + 2).into())).collect()
    }

    fn start(port: u16, upstream: SocketAddr) -> Self {
        let (silent, watching) = watch::channel(false);
        let delay = Arc::<Mutex<Duration>>::default();
        let asked = delay.clone();
        let listener = Listener::start(port, move |mut near| {
            let (mut watching, delay) = (watching.clone(), asked.clone());
            Box::pin(async move {
                let relay = async {
                    let mut far = TcpStream::connect(upstream).await?;
                    far.set_nodelay(true)?;
                    let ((from_near, to_near), (from_far, to_far), none) =
                        (near.split(), far.split(), Mutex::default());
                    tokio::try_join!(pass_on(from_near, to_far, &none), pass_on(from_far, to_near, &delay))
                };
                let mut relay = std::pin::pin!(relay);
                while watching.wait_for(|silent| !silent).await.is_ok() {
                    tokio::select! {
                        biased;
                        _ = watching.changed() => {}
                        _ = &mut relay => break,
                    }
                }
            })
        });
        Self { listener, silent, delay }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Adds this much to each round trip.
    pub fn delay(&self, delay: Duration) {
        *self.delay.lock() = delay;
    }

    /// Ends the open connections and refuses new ones.
    pub fn cut(&self) {
        self.listener.close();
    }

    /// Keeps connections open and passes nothing on. What was sent meanwhile arrives late, on [`Proxy::mend`].
    pub fn blackhole(&self) {
        self.silent.send_replace(true);
    }

    pub fn mend(&self) {
        self.silent.send_replace(false);
        self.listener.open();
    }
}

/// Reads on while earlier bytes wait, as a long cable does.
async fn pass_on(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    delay: &Mutex<Duration>,
) -> io::Result<()> {
    let (sender, mut underway) = mpsc::channel(64);
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = from.read(&mut buffer).await? {
            let due = Instant::now() + *delay.lock();
            let _ = sender.send((due, buffer[..count].to_vec())).await;
        }
        io::Result::Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = underway.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
