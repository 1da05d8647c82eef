//! Accepts connections and spreads them over the workers.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use penstock::internal::Exposition;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::doors::{Door, Doors};
use crate::connection::{Gate, Stop};
use crate::logging::warn_throttled;

/// The system lowers it to its own limit.
const BACKLOG: i32 = 65_535;
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);
/// Out of file descriptors, accepting fails at once and for as long as that lasts.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub struct Listener {
    name: &'static str,
    pub address: SocketAddr,
    socket: std::net::TcpListener,
}

impl Listener {
    pub fn bind(name: &'static str, address: SocketAddr) -> anyhow::Result<Self> {
        let flag = if name == "proxy" { "--listen".to_owned() } else { format!("--{name}-listen") };
        let socket = open(address).with_context(|| {
            format!("the {name} can't listen on {address} (change it with {flag})")
        })?;
        Ok(Self { name, address: socket.local_addr()?, socket })
    }

    /// Accepts on the first worker until `stop`, and returns the count of its connections.
    pub fn serve(
        self,
        door: Door,
        doors: &Arc<Doors>,
        workers: &[Handle],
        stop: &Arc<Stop>,
    ) -> Arc<Gate> {
        tracing::info!(listener = self.name, address = %self.address, "listening");
        let gate = Gate::new(workers.len());
        let acceptor = Acceptor {
            door: Arc::new(door),
            doors: doors.clone(),
            gate: gate.clone(),
            workers: workers.to_vec(),
            stop: stop.clone(),
        };
        workers[0].spawn(async move {
            if let Err(error) = acceptor.run(self.socket).await {
                tracing::error!(listener = self.name, %error, "can't accept connections");
            }
        });
        gate
    }
}

fn open(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Accepted sockets inherit these two. Probes end the streams and tunnels of vanished clients.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

struct Acceptor {
    door: Arc<Door>,
    doors: Arc<Doors>,
    gate: Arc<Gate>,
    workers: Vec<Handle>,
    stop: Arc<Stop>,
}

impl Acceptor {
    async fn run(self, socket: std::net::TcpListener) -> io::Result<()> {
        let listener = TcpListener::from_std(socket)?;
        tokio::select! {
            () = self.accept_for_ever(&listener) => {}
            () = self.stop.requested() => {}
        }
        // Closing would reset the connections that the kernel has already agreed to.
        let listener = listener.into_std()?;
        while let Ok((stream, peer)) = listener.accept() {
            stream.set_nonblocking(true)?;
            self.hand_over(TcpStream::from_std(stream)?, peer)?;
        }
        Ok(())
    }

    async fn accept_for_ever(&self, listener: &TcpListener) {
        loop {
            match listener.accept().await.and_then(|(stream, peer)| self.hand_over(stream, peer)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    warn_throttled!(%error, "can't accept a connection");
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    fn hand_over(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let Some(ticket) = self.gate.admit(self.doors.max_connections(&self.door)) else {
            tokio::spawn(self.doors.turn_away(&self.door, stream));
            return Ok(());
        };
        let (worker, stop) = (ticket.worker(), self.stop.clone());
        let (doors, door) = (self.doors.clone(), self.door.clone());
        if worker == 0 {
            tokio::spawn(async move { doors.enter(&door, stream, peer, ticket, &stop).await });
        } else {
            // A socket belongs to the runtime that watches it.
            let stream = stream.into_std()?;
            self.workers[worker].spawn(async move {
                if let Ok(stream) = TcpStream::from_std(stream) {
                    doors.enter(&door, stream, peer, ticket, &stop).await;
                }
            });
        }
        Ok(())
    }
}

pub fn write_metrics(gates: &[Arc<Gate>], out: &mut Exposition) {
    let open = gates.iter().map(|gate| gate.open() as u64).sum();
    out.gauge(
        "open_connections",
        "Clients' connections to the proxy and the gateway listener.",
        open,
    );
    let refused = gates.iter().map(|gate| gate.refused()).sum();
    out.counter(
        "refused_connections_total",
        "Connections closed because too many were open.",
        refused,
    );
}
