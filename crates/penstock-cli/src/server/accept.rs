//! Accepts connections while there is room, and spreads them over the workers.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::listeners::{
    ListenerRole, Listeners, canonical, explain_refusal, explain_refusal_at_once, report_refusal,
};
use crate::connection::Stop;
use crate::connection::slots::{ConnectionSlot, NoSlot, SlotTable};
use crate::logging::warn_throttled;

/// The system lowers it to its own limit.
const BACKLOG: u16 = 65_535;
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);
/// Out of file descriptors, accepting fails at once and for as long as that lasts.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
/// While the listener is full, how long to wait for room before more connections are asked for it.
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(10);

pub struct BoundSocket {
    name: &'static str,
    pub address: SocketAddr,
    socket: std::net::TcpListener,
}

impl BoundSocket {
    pub fn bind(name: &'static str, address: SocketAddr) -> anyhow::Result<Self> {
        let flag = if name == "proxy" { "--listen".to_owned() } else { format!("--{name}-listen") };
        let socket = open(address).with_context(|| {
            format!("the {name} can't listen on {address} (change it with {flag})")
        })?;
        Ok(Self { name, address: socket.local_addr()?, socket })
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
    socket.listen(BACKLOG.into())?;
    Ok(socket.into())
}

pub struct Acceptor {
    pub role: Arc<ListenerRole>,
    pub listeners: Arc<Listeners>,
    pub slots: Arc<SlotTable>,
    /// For the descriptors of refused connections that are being told why.
    pub open_refusals: Arc<Semaphore>,
    pub workers: Vec<Handle>,
    pub stop: Arc<Stop>,
}

impl Acceptor {
    /// Accepts on the first worker until `stop`.
    pub fn start(self, BoundSocket { name, address, socket }: BoundSocket) {
        let (_, max_connections) = self.slots.usage();
        tracing::info!(max_connections, listener = name, %address, "listening");
        self.workers[0].clone().spawn(async move {
            if let Err(error) = self.run(socket).await {
                tracing::error!(listener = name, %error, "can't accept connections");
            }
            self.slots.stop_all();
        });
    }

    async fn run(&self, socket: std::net::TcpListener) -> io::Result<()> {
        let listener = TcpListener::from_std(socket)?;
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.stop.requested() => break,
                accepted = listener.accept() => accepted,
            };
            let admitted = match accepted {
                Ok((stream, peer)) => self.admit(stream, canonical(peer)).await,
                Err(error) => Err(error),
            };
            if let Err(error) = admitted
                && error.kind() != ErrorKind::ConnectionAborted
            {
                warn_throttled!(%error, "can't accept a connection");
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        // Closing would reset the connections that the kernel has already agreed to.
        let listener = listener.into_std()?;
        for (stream, peer) in (0..BACKLOG).map_while(|_| listener.accept().ok()) {
            stream.set_nonblocking(true)?;
            self.admit(TcpStream::from_std(stream)?, canonical(peer)).await?;
        }
        Ok(())
    }

    /// Nothing more is accepted while this waits for a slot, so later arrivals queue in the kernel.
    async fn admit(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let client = self.listeners.client(&self.role, peer.ip());
        let is_admin = matches!(*self.role, ListenerRole::Admin(_));
        loop {
            match ConnectionSlot::take(&self.slots, client) {
                Ok(slot) => {
                    // Two for one, so that the crowd thins.
                    self.slots.make_room(if is_admin { 0 } else { 2 });
                    return self.hand_over(stream, peer, slot);
                }
                // A probe may come from the same address as a flood, so the newest connection wins.
                Err(cause) if is_admin => {
                    self.slots.abort_oldest(client.filter(|_| cause == NoSlot::ShareTaken));
                }
                Err(NoSlot::Full) if !self.stop.is_requested() => {
                    warn_throttled!("the listener is full, so new connections wait");
                    self.slots.make_room(2);
                }
                Err(_) => {
                    report_refusal(&self.slots, peer.ip());
                    self.refuse(stream);
                    return Ok(());
                }
            }
            let _ = timeout(PAUSE_WHEN_FULL, self.slots.freed()).await;
        }
    }

    fn refuse(&self, stream: TcpStream) {
        if !self.listeners.can_explain_refusal(&self.role) {
            return;
        }
        match self.open_refusals.clone().try_acquire_owned() {
            Ok(descriptor) => drop(tokio::spawn(async move {
                explain_refusal(stream).await;
                drop(descriptor);
            })),
            Err(_) => explain_refusal_at_once(&stream),
        }
    }

    fn hand_over(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        slot: ConnectionSlot,
    ) -> io::Result<()> {
        let (listeners, role) = (self.listeners.clone(), self.role.clone());
        let (worker, connection) = (slot.worker(), slot.connection());
        let task = if worker == 0 {
            tokio::spawn(async move { listeners.serve(&role, stream, peer, slot).await })
        } else {
            // A socket belongs to the runtime that watches it.
            let stream = stream.into_std()?;
            self.workers[worker].spawn(async move {
                if let Ok(stream) = TcpStream::from_std(stream) {
                    listeners.serve(&role, stream, peer, slot).await;
                }
            })
        };
        connection.runs_in(task.abort_handle());
        Ok(())
    }
}
