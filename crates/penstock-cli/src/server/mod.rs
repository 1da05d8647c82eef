//! The running process: its listeners, workers, reloads and stop.

mod accept;
mod capacity;
mod listeners;
mod reload;
mod reload_socket;
mod resources;
mod running;
mod watch;
mod workers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use self::accept::{Acceptor, BoundSocket};
use self::listeners::ListenerRole;
use self::reload::{ReadSource, Reloader};
use self::reload_socket::ReloadSocket;
pub use self::reload_socket::{environment, request_reload};
use self::running::Running;
use crate::config::default_state_file;
use crate::connection::Stop;
use crate::connection::slots::SlotTable;
use crate::{admin, gateway};

const STOPPED_EARLY: &str = "stopped while waiting for Redis or the JWKS";

/// Runs a server's main task. The workers have threads of their own.
pub fn block_on(main: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = workers::runtime()?;
    let result = runtime.block_on(main);
    // A name look-up or a file that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

pub struct Server {
    /// Where the proxy and the admin listener are bound, if they run.
    pub proxy_address: Option<SocketAddr>,
    pub admin_address: Option<SocketAddr>,
    reloader: Reloader,
    reload_socket: Option<ReloadSocket>,
    running: Arc<Running>,
    stop: Arc<Stop>,
    signals: Signals,
}

impl Server {
    /// Starts serving. `policy_file` is watched for changes, as are the files that it names.
    pub async fn start(
        read_source: ReadSource,
        policy_file: Option<PathBuf>,
        reload_socket: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let signals = Signals::new()?;
        let state_file = policy_file.as_deref().and_then(default_state_file);
        let (reloader, config) = Reloader::load(read_source, policy_file)?;
        let mut server = Self {
            proxy_address: None,
            admin_address: None,
            reloader,
            running: Arc::new(Running::start(config, state_file).await?),
            reload_socket: reload_socket.as_deref().map(ReloadSocket::bind).transpose()?,
            stop: Arc::default(),
            signals,
        };
        server.listen().await?;
        Ok(server)
    }

    async fn listen(&mut self) -> anyhow::Result<()> {
        let Running { limiter, config, proxy, listeners, slots, health, first_capacity, .. } =
            &*self.running;
        let settings = &self.running.first;
        // Bind them all first, so that nothing is served by a start that then fails.
        let bind = |name, address: Option<_>| {
            address.map(|address| BoundSocket::bind(name, address)).transpose()
        };
        let proxy_socket = bind("proxy", proxy.as_ref().map(|_| settings.server.listen))?;
        let gateway_socket = bind("gateway", settings.gateway.listen)?;
        let admin_socket = bind("admin", settings.admin.listen)?;
        self.proxy_address = proxy_socket.as_ref().map(|socket| socket.address);
        self.admin_address = admin_socket.as_ref().map(|socket| socket.address);

        let workers = workers::start(settings.server.workers).context("can't start the workers")?;
        let acceptor = |role, slots: &Arc<SlotTable>| Acceptor {
            role: Arc::new(role),
            listeners: listeners.clone(),
            slots: slots.clone(),
            open_refusals: Arc::new(Semaphore::new(first_capacity.open_refusals)),
            workers: workers.clone(),
            stop: self.stop.clone(),
        };
        // On this thread, so that probes are answered however busy the workers are, and to the end.
        if let Some(socket) = admin_socket {
            let role =
                ListenerRole::Admin(admin::router(limiter.clone(), config.clone(), health.clone()));
            let (workers, stop) = (vec![Handle::current()], Arc::default());
            Acceptor { workers, stop, ..acceptor(role, &slots.admin) }.start(socket);
        }
        let Signals { terminate, interrupt, .. } = &mut self.signals;
        tokio::select! {
            biased;
            () = limiter.started() => penstock::internal::log_stranded(limiter),
            _ = terminate.recv() => anyhow::bail!(STOPPED_EARLY),
            _ = interrupt.recv() => anyhow::bail!(STOPPED_EARLY),
        }
        if let (Some(socket), Some(proxy)) = (proxy_socket, proxy) {
            acceptor(ListenerRole::Proxy(proxy.clone()), &slots.proxy).start(socket);
        }
        if let Some(socket) = gateway_socket {
            acceptor(
                ListenerRole::Gateway(gateway::router(limiter.clone(), config.clone())),
                &slots.gateway,
            )
            .start(socket);
        }
        Ok(())
    }

    /// Follows the policy until told to stop, and then lets requests finish.
    pub async fn run(mut self) {
        let Signals { hangup, terminate, interrupt } = &mut self.signals;
        let is_from_terminal = tokio::select! {
            () = self.reloader.follow(&self.running, hangup, self.reload_socket) => false,
            _ = terminate.recv() => false,
            _ = interrupt.recv() => true,
        };
        tokio::select! {
            () = drain(&self.running, &self.stop, is_from_terminal) => {}
            _ = interrupt.recv() => tracing::warn!("interrupted: stopping at once"),
        }
        workers::end().await;
        let limiter = &self.running.limiter;
        let patience = if limiter.operator().status().is_shared { 1 } else { 10 };
        let posts_events = penstock::internal::settings(&limiter.policy()).events.url.is_some();
        let patience = patience + if posts_events { 2 } else { 0 };
        let is_late = timeout(Duration::from_secs(patience), limiter.close()).await.is_err();
        if is_late || limiter.operator().status().state_file_error.is_some() {
            tracing::warn!("the store has not confirmed the last changes to its counters");
        }
        tracing::info!("stopped");
    }
}

async fn drain(running: &Running, stop: &Stop, skip_delay: bool) {
    let server = &running.config.load_full().server;
    running.health.set_draining();
    tracing::info!("stopping: requests in flight may finish");
    if !skip_delay {
        sleep(server.shutdown_delay).await;
    }
    stop.request();
    running.limiter.stop_waiting();
    let open = || running.slots.open_connections();
    let all_closed = async {
        // The first pause lets the listeners take in what was already queued.
        loop {
            sleep(Duration::from_millis(20)).await;
            if open() == 0 {
                break;
            }
        }
    };
    if timeout(server.drain_timeout, all_closed).await.is_err() && open() > 0 {
        tracing::warn!(
            connections = open(),
            "server.drain_timeout has passed: closing what is left"
        );
    }
}

struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        // With this heard, a write past the limit on a file's size fails, and kills nothing.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }
}
