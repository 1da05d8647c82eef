//! What happens to a new connection on each listener, up to its first request.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use http::Request;
use penstock::Limiter;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use crate::config::{Config, LiveConfig};
use crate::connection::body_budget::BodyBudget;
use crate::connection::slots::{ConnectionSlot, RequestSlots, SlotTable};
use crate::connection::{self, Inbound, Timeouts, Transport, proxy_protocol, tls};
use crate::logging::warn_throttled;
use crate::proxy::{Proxy, Session};

const BUSY: &str = "HTTP/1.1 503 Service Unavailable\r\n\
    retry-after: 1\r\nconnection: close\r\ncontent-type: text/plain\r\ncontent-length: 26\r\n\r\n\
    Too many open connections\n";
/// How long a client that is turned away gets to read why.
const REFUSAL_LINGER: Duration = Duration::from_millis(250);

/// What a listener serves.
pub enum ListenerRole {
    Proxy(Arc<Proxy>),
    Gateway(Router),
    Admin(Router),
}

/// What new connections take from the policy. They keep it until they close.
pub struct ConnectionSettings {
    timeouts: Timeouts,
    tls: Option<TlsAcceptor>,
    proxy_protocol: bool,
    preserve_header_case: bool,
}

impl ConnectionSettings {
    pub fn new(settings: &Config, has_proxy: bool) -> anyhow::Result<Self> {
        let server = &settings.server;
        let files = server.tls_cert.as_ref().zip(server.tls_key.as_ref()).filter(|_| has_proxy);
        Ok(Self {
            timeouts: server.into(),
            tls: files.map(|(cert, key)| tls::acceptor(cert, key)).transpose()?,
            proxy_protocol: server.proxy_protocol,
            preserve_header_case: server.preserve_header_case,
        })
    }
}

/// What all the listeners share.
pub struct Listeners {
    limiter: Limiter,
    config: LiveConfig,
    settings: ArcSwap<ConnectionSettings>,
    bodies: Arc<BodyBudget>,
}

impl Listeners {
    pub fn new(
        limiter: Limiter,
        config: LiveConfig,
        settings: ConnectionSettings,
        bodies: Arc<BodyBudget>,
    ) -> Self {
        Self { limiter, config, settings: ArcSwap::from_pointee(settings), bodies }
    }

    pub fn reload(&self, settings: ConnectionSettings) {
        self.settings.store(Arc::new(settings));
    }

    /// The peer's address, unless it speaks for many clients and so has no share of its own.
    pub fn client(&self, role: &ListenerRole, peer: IpAddr) -> Option<IpAddr> {
        let is_trusted = match role {
            ListenerRole::Proxy(_) => self.limiter.trusts(peer),
            ListenerRole::Gateway(_) => self.config.load().gateway.callers.contains(peer),
            ListenerRole::Admin(_) => false,
        };
        (!is_trusted).then_some(peer)
    }

    /// A TLS client gets no reason for a refusal, as that would cost a handshake.
    pub fn can_explain_refusal(&self, role: &ListenerRole) -> bool {
        !matches!(role, ListenerRole::Proxy(_)) || self.settings.load().tls.is_none()
    }

    /// Serves a connection to its end.
    pub async fn serve(
        &self,
        role: &ListenerRole,
        stream: TcpStream,
        peer: SocketAddr,
        mut slot: ConnectionSlot,
    ) {
        let (settings, open) = (self.settings.load_full(), slot.connection());
        let (timeouts, stop) = (settings.timeouts, &open.stop);
        match role {
            ListenerRole::Proxy(proxy) => {
                // Boxed, so that the handshakes' state is freed once they are done.
                let greeting = Box::pin(timeout(
                    timeouts.header,
                    self.greet(stream, peer, &mut slot, &settings),
                ));
                let Ok(Some((transport, client))) = greeting.await else { return };
                let (slots, is_tls) = (RequestSlots::of(&slot), settings.tls.is_some());
                let session = Session::new(proxy, &self.bodies, slots, client, is_tls);
                let (answer, keeps_case) =
                    (move |request| session.answer(request), settings.preserve_header_case);
                connection::serve(transport, slot, timeouts, keeps_case, stop, answer).await;
            }
            ListenerRole::Gateway(router) | ListenerRole::Admin(router) => {
                let slots = RequestSlots::of(&slot);
                let answer = move |request| self.route(router, &slots, peer, request);
                connection::serve(Transport::Left(stream), slot, timeouts, false, stop, answer)
                    .await;
            }
        }
    }

    fn route(
        &self,
        router: &Router,
        slots: &RequestSlots,
        peer: SocketAddr,
        mut request: Request<Inbound>,
    ) -> impl Future<Output = axum::response::Response> + use<> {
        let routed = slots.take(&request, || None).map(|slot| {
            request.extensions_mut().insert(peer);
            request.extensions_mut().insert(self.bodies.clone());
            if let Some(slot) = &slot {
                request.body_mut().hold(slot);
            }
            (router.clone().call(request), slot)
        });
        async move {
            match routed {
                Ok((response, slot)) => {
                    let Ok(response) = response.await;
                    match slot {
                        Some(slot) => slot.attach(response),
                        None => response,
                    }
                }
                Err(cause) => cause.into_response().map(Into::into),
            }
        }
    }

    /// Finds out who the client is, and sets up TLS.
    async fn greet(
        &self,
        mut stream: TcpStream,
        mut peer: SocketAddr,
        slot: &mut ConnectionSlot,
        settings: &ConnectionSettings,
    ) -> Option<(Transport, SocketAddr)> {
        let is_trusted = |peer: SocketAddr| self.limiter.trusts(peer.ip());
        if settings.proxy_protocol && is_trusted(peer) {
            let source = proxy_protocol::read_source(&mut stream).await;
            peer = source
                .inspect_err(|error| report_header(peer, error))
                .ok()?
                .map_or(peer, canonical);
            if !is_trusted(peer) && slot.assign_to(peer.ip()).is_err() {
                report_refusal(slot.table(), peer.ip());
                // Only briefly, since this connection holds one of the proxy's slots.
                if settings.tls.is_none() {
                    let _ = timeout(Duration::from_millis(10), explain_refusal(stream)).await;
                }
                return None;
            }
        }
        let Some(tls) = &settings.tls else { return Some((Transport::Left(stream), peer)) };
        let stream = slot.in_turns(tls.accept(stream)).await;
        let stream =
            stream.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok()?;
        Some((Transport::Right(Box::new(stream.into())), peer))
    }
}

/// A dual-stack listener sees IPv4 clients as `::ffff:a.b.c.d`.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// A peer that just leaves is only checking that the port is open.
fn report_header(peer: SocketAddr, error: &io::Error) {
    if error.kind() == ErrorKind::InvalidData {
        let error = error.to_string();
        warn_throttled!(peer = %peer.ip(), error, "a trusted proxy sent no valid PROXY protocol header");
    }
}

pub fn report_refusal(table: &SlotTable, client: IpAddr) {
    table.count_refusal();
    warn_throttled!(%client, "refusing connections: this address has too many open");
}

/// Waits a moment for the client to close, since a reset could overtake the reason.
pub async fn explain_refusal(mut stream: TcpStream) {
    let explaining = async {
        stream.write_all(BUSY.as_bytes()).await?;
        stream.shutdown().await?;
        copy(&mut stream, &mut sink()).await
    };
    let _ = timeout(REFUSAL_LINGER, explaining).await;
}

/// For when there is no descriptor to spare for that wait.
pub fn explain_refusal_at_once(stream: &TcpStream) {
    let _ = socket2::SockRef::from(stream).send(BUSY.as_bytes());
}
