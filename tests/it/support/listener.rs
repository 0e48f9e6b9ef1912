//! A loopback port that a test can close and open again, under the target and the proxy.

use std::{net::SocketAddr, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    net::{TcpSocket, TcpStream},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::{RUNTIME, block_on};

type Serve = dyn Fn(TcpStream) -> BoxFuture<'static, ()> + Send + Sync;

pub struct Listener {
    pub address: SocketAddr,
    /// Bound but never listening, so that no other test is given the port while it is closed.
    _reservation: TcpSocket,
    serve: Arc<Serve>,
    accepting: Mutex<Option<JoinHandle<()>>>,
    hang_up: Arc<Mutex<CancellationToken>>,
}

impl Listener {
    /// Port 0 is any free one.
    pub fn start(port: u16, serve: impl Fn(TcpStream) -> BoxFuture<'static, ()> + Send + Sync + 'static) -> Self {
        // The port is made shareable only once it is ours, or the system might hand out one that is already shared.
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(port != 0).unwrap();
        reservation.bind(([127, 0, 0, 1], port).into()).unwrap();
        reservation.set_reuseport(true).unwrap();
        let listener = Self {
            address: reservation.local_addr().unwrap(),
            _reservation: reservation,
            serve: Arc::new(serve),
            accepting: Mutex::default(),
            hang_up: Arc::default(),
        };
        listener.open();
        listener
    }

    pub fn open(&self) {
        let (_entered, serve, hang_up) = (RUNTIME.enter(), self.serve.clone(), self.hang_up.clone());
        self.accepting.lock().get_or_insert_with(|| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseport(true).and_then(|()| socket.bind(self.address)).unwrap();
            let socket = socket.listen(4096).unwrap();
            tokio::spawn(async move {
                loop {
                    let Ok((stream, _)) = socket.accept().await else { continue };
                    let _ = stream.set_nodelay(true);
                    tokio::spawn(hang_up.lock().clone().run_until_cancelled_owned(serve(stream)));
                }
            })
        });
    }

    /// Ends the open connections and refuses new ones, until [`Listener::open`].
    pub fn close(&self) {
        if let Some(accepting) = self.accepting.lock().take() {
            accepting.abort();
            let _ = block_on(accepting);
        }
        self.hang_up();
    }

    /// Ends the open connections, and accepts new ones as before.
    pub fn hang_up(&self) {
        std::mem::take(&mut *self.hang_up.lock()).cancel();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.close();
    }
}
