//! A TCP proxy on loopback, which a test puts between Siding and a service to break the network.

use std::net::SocketAddr;

use tokio::{io::copy_bidirectional, net::TcpStream, sync::watch};

use super::{Services, listener::Listener};

pub struct Proxy {
    listener: Listener,
    silent: watch::Sender<bool>,
}

impl Proxy {
    pub fn to(upstream: SocketAddr) -> Self {
        Self::start(0, upstream)
    }

    /// A broker tells its clients which port to use, so it has room for one proxy: use a private set of services.
    pub fn to_kafka(services: &Services) -> Self {
        let first: SocketAddr = services.kafka().parse().unwrap();
        Self::start(first.port() + 5, (first.ip(), first.port() + 4).into())
    }

    fn start(port: u16, upstream: SocketAddr) -> Self {
        let (silent, watching) = watch::channel(false);
        let listener = Listener::start(port, move |mut near| {
            let mut watching = watching.clone();
            Box::pin(async move {
                let relay = async {
                    let mut far = TcpStream::connect(upstream).await?;
                    far.set_nodelay(true)?;
                    copy_bidirectional(&mut near, &mut far).await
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
        Self { listener, silent }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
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
