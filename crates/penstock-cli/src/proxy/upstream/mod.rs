//! The upstreams, and whose turn it is.

pub(super) mod condition;
mod dial;
pub(super) mod health;
mod link;
mod login;
pub(super) mod pool;
mod socket;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use rustls::pki_types::ServerName;
use smallvec::{SmallVec, smallvec};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use self::dial::dial;
use self::health::{Availability, Probe, UpstreamHealth};
pub(super) use self::link::{Link, SendError};
pub(super) use self::login::{Login, Logins};
use crate::config::ServerSettings;
use crate::connection::{Transport, tls};
use crate::logging::warn_throttled;

pub struct Upstreams {
    all: Vec<Upstream>,
    turn: AtomicUsize,
    connect_timeout: Duration,
    probe_time: Duration,
}

pub struct Upstream {
    /// Names its links in the pools. It outlives a reload, unless how they are made changes.
    pub id: u64,
    host: String,
    port: u16,
    /// For logs, and for requests that name no host.
    pub authority: HeaderValue,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    preserve_header_case: bool,
    /// An only upstream has none, since it is tried whatever happens.
    pub health: Option<Arc<UpstreamHealth>>,
}

/// A link, ready for a request.
pub struct ChosenLink<'a> {
    pub upstream: &'a Upstream,
    pub link: Box<Link>,
    pub is_reused: bool,
    pub now: Instant,
    /// To be held until the request has its response, or has failed.
    pub probe: Option<Probe<'a>>,
    /// Whether some upstream is in good standing.
    pub has_fallback: bool,
}

type UpstreamList<'a> = SmallVec<[&'a Upstream; 4]>;

struct Candidates<'a> {
    /// The one to probe, if any; then those in good standing, in turn; and then the others.
    in_order: UpstreamList<'a>,
    probe: Option<Probe<'a>>,
    has_good: bool,
}

impl Upstreams {
    pub fn new(server: &ServerSettings) -> anyhow::Result<Self> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let ca_file = server.upstream_ca_file.as_deref();
        let is_tls = |url: &Uri| url.scheme() == Some(&Scheme::HTTPS);
        let connector =
            server.upstream.iter().any(is_tls).then(|| tls::connector(ca_file)).transpose()?;
        let authorities = ca_file.and_then(|file| std::fs::read(file).ok());
        let all = server.upstream.iter().map(|url| {
            let id = HASHER.hash_one((url, &authorities, server.preserve_header_case));
            Upstream::new(id, url, connector.clone().filter(|_| is_tls(url)), server)
                .context("server.upstream has no usable host")
        });
        let all = all.collect::<anyhow::Result<_>>()?;
        Ok(Self {
            all,
            turn: AtomicUsize::new(0),
            connect_timeout: server.connect_timeout,
            probe_time: server.connect_timeout + server.upstream_timeout,
        })
    }

    /// A link to the next upstream that can be reached, or the last error if none can.
    pub async fn route(
        &self,
        client: IpAddr,
        max_idle_time: Duration,
        may_probe: bool,
    ) -> io::Result<ChosenLink<'_>> {
        let mut last_error = ErrorKind::NotFound.into();
        let Candidates { in_order, mut probe, has_good } = self.candidates(client, may_probe);
        for upstream in in_order {
            let (probe, mut now) = (probe.take(), Instant::now());
            // A probe has to show that the upstream takes connections, too.
            let max_idle_time = if probe.is_some() { Duration::ZERO } else { max_idle_time };
            let idle = pool::take(upstream.id, now, max_idle_time);
            let is_reused = idle.is_some();
            let link = match idle {
                Some(link) => link,
                // Boxed, since a TLS handshake's state would otherwise enlarge every request.
                None => match Box::pin(upstream.connect(client, self.connect_timeout)).await {
                    Ok(link) => {
                        now = Instant::now();
                        link
                    }
                    Err(error) => {
                        last_error = error;
                        continue;
                    }
                },
            };
            return Ok(ChosenLink {
                upstream,
                link,
                is_reused,
                now,
                probe,
                has_fallback: has_good,
            });
        }
        Err(last_error)
    }

    /// Each upstream's name, and how long it takes to connect to it. No request is sent.
    pub async fn try_each(&self) -> Vec<(&str, io::Result<Duration>)> {
        let trials = self.all.iter().map(async |upstream| {
            let start = Instant::now();
            let opened = upstream.open_within(self.connect_timeout).await;
            (upstream.name(), opened.map(|_| start.elapsed()))
        });
        join_all(trials).await
    }

    /// The route over a link that was kept out of the shared pool.
    pub fn resume(&self, id: u64, link: Box<Link>) -> Option<ChosenLink<'_>> {
        let (upstream, now) = (self.all.iter().find(|it| it.id == id)?, Instant::now());
        Some(ChosenLink { upstream, link, is_reused: true, now, probe: None, has_fallback: false })
    }

    fn candidates(&self, client: IpAddr, may_probe: bool) -> Candidates<'_> {
        if let [only] = &self.all[..] {
            return Candidates { in_order: smallvec![only], probe: None, has_good: true };
        }
        let (mut good, mut set_aside) = (UpstreamList::new(), UpstreamList::new());
        let (mut in_order, mut probe) = (UpstreamList::new(), None);
        for upstream in &self.all {
            let probe_time = (may_probe && probe.is_none()).then_some(self.probe_time);
            match upstream.health.as_deref().map(|health| health.availability(client, probe_time)) {
                None | Some(Availability::Good) => good.push(upstream),
                Some(Availability::SetAside) => set_aside.push(upstream),
                Some(Availability::Probe(right)) => {
                    probe = Some(right);
                    in_order.push(upstream);
                }
            }
        }
        let (turn, has_good) = (self.turn.fetch_add(1, Relaxed), !good.is_empty());
        for mut group in [good, set_aside] {
            let first = turn.checked_rem(group.len());
            group.rotate_left(first.unwrap_or(0));
            in_order.extend(group);
        }
        Candidates { in_order, probe, has_good }
    }
}

impl Upstream {
    fn new(
        id: u64,
        url: &Uri,
        connector: Option<TlsConnector>,
        server: &ServerSettings,
    ) -> Option<Self> {
        let host = url.host()?.trim_matches(['[', ']']).to_owned();
        let port = url.port_u16().unwrap_or(if connector.is_some() { 443 } else { 80 });
        let tls = match connector {
            Some(connector) => Some((connector, ServerName::try_from(host.clone()).ok()?)),
            None => None,
        };
        let name = url.authority()?.as_str();
        let authority = HeaderValue::from_str(name).ok()?;
        Some(Self {
            id,
            host,
            port,
            authority,
            tls,
            preserve_header_case: server.preserve_header_case,
            health: (server.upstream.len() > 1).then(|| UpstreamHealth::of(name)),
        })
    }

    pub fn name(&self) -> &str {
        self.authority.to_str().unwrap_or_default()
    }

    async fn connect(&self, client: IpAddr, time_limit: Duration) -> io::Result<Box<Link>> {
        let (health, start) = (self.health.as_deref(), Instant::now());
        let wait = health.map(|health| health.begin_wait(client, time_limit, move || start));
        let result = self.open_within(time_limit).await;
        if let Some(wait) = wait {
            wait.finish();
        }
        if let Err(error) = &result {
            warn_throttled!(upstream = self.name(), %error, "can't connect to an upstream");
        }
        match (health, &result) {
            (Some(health), Ok(_)) => health.connected(),
            (Some(health), Err(error)) if !is_out_of_files(error) => health.unreachable(),
            _ => {}
        }
        result
    }

    async fn open_within(&self, time_limit: Duration) -> io::Result<Box<Link>> {
        timeout(time_limit, self.open()).await.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()))
    }

    async fn open(&self) -> io::Result<Box<Link>> {
        let stream = dial(&self.host, self.port).await?;
        let transport = match &self.tls {
            Some((connector, name)) => {
                let stream = connector.connect(name.clone(), stream).await;
                Transport::Right(Box::new(stream.map_err(tls::explain_handshake)?.into()))
            }
            None => Transport::Left(stream),
        };
        Link::new(self.id, transport, self.preserve_header_case).await.map_err(io::Error::other)
    }
}

/// That is no fault of the upstream's.
fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENFILE | libc::EMFILE))
}
