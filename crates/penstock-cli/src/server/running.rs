//! The parts of a running server, and how each takes up a policy.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use penstock::Limiter;
use penstock::internal::{Exposition, Host, MetricKind, set_host};
use tokio::time::timeout;

use super::capacity::Capacity;
use super::listeners::{ConnectionSettings, Listeners};
use super::resources::Resources;
use super::workers;
use crate::admin::ProcessHealth;
use crate::config::{Config, LiveConfig};
use crate::connection::body_budget::BodyBudget;
use crate::connection::slots::SlotTable;
use crate::logging::{self, Logger};
use crate::proxy::{self, Proxy, ProxySettings};

/// A start that takes longer answers probes while it goes on.
const SILENT_START: Duration = Duration::from_secs(3);

pub struct Running {
    pub limiter: Limiter,
    pub config: LiveConfig,
    pub proxy: Option<Arc<Proxy>>,
    pub listeners: Arc<Listeners>,
    pub slots: ListenerSlots,
    pub health: Arc<ProcessHealth>,
    /// The policy that the process started with, and what the machine could give it.
    pub first: Arc<Config>,
    pub first_capacity: Capacity,
    resources: Resources,
    bodies: Arc<BodyBudget>,
    logger: Logger,
}

#[derive(Clone)]
pub struct ListenerSlots {
    pub proxy: Arc<SlotTable>,
    pub gateway: Arc<SlotTable>,
    pub admin: Arc<SlotTable>,
}

impl Running {
    /// `state_file` is the place for one, where the policy names none.
    pub async fn start(first: Arc<Config>, state_file: Option<PathBuf>) -> anyhow::Result<Self> {
        let (settings, config) = (&*first, Arc::new(ArcSwap::new(first.clone())));
        let logger = Logger::start(&settings.log)?;
        ensure_something_to_serve(settings)?;
        let (connections, proxy_settings) = prepare(settings, settings)?;
        let resources = Resources::claim();
        let capacity = Capacity::new(resources, settings, settings);
        let workers = workers::count(settings.server.workers);

        let mut builder = Limiter::builder(first.policy.clone()).with_bodies();
        if let Some(path) = state_file {
            builder = builder.default_state_file(path);
        }
        let limiter = builder.build()?;
        let health = Arc::new(ProcessHealth::new(
            proxy_settings.is_some(),
            settings.gateway.listen.is_some(),
        ));
        let own = Arc::clone(&health);
        let problems = Box::new(move || own.problems());
        set_host(&limiter, Host { decides: health.decides(), problems });
        let _awaited_again = timeout(SILENT_START, limiter.started()).await;
        let bodies = BodyBudget::new(capacity.bodies);
        let running = Self {
            proxy: proxy_settings
                .map(|proxy_settings| Arc::new(Proxy::new(limiter.clone(), proxy_settings))),
            listeners: Arc::new(Listeners::new(
                limiter.clone(),
                config.clone(),
                connections,
                bodies.clone(),
            )),
            slots: ListenerSlots {
                proxy: SlotTable::new(workers, capacity.proxy),
                gateway: SlotTable::new(workers, capacity.gateway),
                admin: SlotTable::new(1, capacity.admin),
            },
            health,
            first: first.clone(),
            config,
            first_capacity: capacity,
            limiter,
            resources,
            bodies,
            logger,
        };
        running.divide_capacity(settings);
        running.register_metrics();
        Ok(running)
    }

    /// Takes up `settings`, or fails and changes nothing. It may block while it reads files.
    pub fn reload(&self, settings: &Arc<Config>) -> anyhow::Result<()> {
        let (connections, proxy_settings) = prepare(settings, &self.first)?;
        self.limiter.reload(settings.policy.clone())?;
        self.config.store(settings.clone());
        self.listeners.reload(connections);
        if let (Some(proxy), Some(proxy_settings)) = (&self.proxy, proxy_settings) {
            proxy.reload(proxy_settings);
        }
        self.logger.set_level(settings.log.level);
        self.divide_capacity(settings);
        Ok(())
    }

    fn divide_capacity(&self, settings: &Config) {
        let Resources { descriptors, memory } = self.resources;
        let capacity = Capacity::new(self.resources, settings, &self.first);
        self.slots.proxy.set_limits(capacity.proxy);
        self.slots.gateway.set_limits(capacity.gateway);
        self.slots.admin.set_limits(capacity.admin);
        self.bodies.set_limits(capacity.bodies);
        proxy::limit_idle_links(capacity.idle_links);
        let allowed = capacity.proxy.total;
        if settings.server.max_connections.is_some_and(|wanted| wanted > allowed) {
            tracing::warn!(descriptors, allowed, "too few descriptors for server.max_connections");
        }
        if capacity.is_memory_short {
            tracing::warn!(
                memory_mib = memory >> 20,
                "a flood could use up the memory: allow more, or lower store.max_keys \
                 or server.max_keyed_body"
            );
        }
    }

    fn register_metrics(&self) {
        if self.proxy.is_some() {
            self.health.register(proxy::write_metrics);
        }
        let (slots, bodies) = (self.slots.clone(), self.bodies.clone());
        self.health.register(move |out| {
            slots.write_metrics(out);
            bodies.write_metrics(out);
            logging::write_metrics(out);
        });
    }
}

impl ListenerSlots {
    /// Those whose requests a stop waits for.
    pub fn open_connections(&self) -> usize {
        self.proxy.open_connections() + self.gateway.open_connections()
    }

    fn write_metrics(&self, out: &mut Exposition) {
        let help = "Clients' connections to the proxy and the gateway listener.";
        out.gauge("open_connections", help, self.open_connections() as u64);
        let help = "Connections and requests refused because too many were open.";
        out.counter(
            "refused_connections_total",
            help,
            self.proxy.refused() + self.gateway.refused(),
        );
        let help = "How much of each listener's capacity is in use, from 0 to 1.";
        out.family("listener_usage_ratio", MetricKind::Gauge, help);
        for (name, slots) in
            [("proxy", &self.proxy), ("gateway", &self.gateway), ("admin", &self.admin)]
        {
            let (used, total) = slots.usage();
            out.fraction(&[("listener", name)], used as f64 / total as f64);
        }
    }
}

fn ensure_something_to_serve(settings: &Config) -> anyhow::Result<()> {
    if !settings.server.upstream.is_empty() || settings.gateway.listen.is_some() {
        return Ok(());
    }
    anyhow::ensure!(
        settings.admin.listen.is_some() && settings.limits().store.url.is_some(),
        "nothing to serve: set server.upstream (--upstream) to run the proxy, \
         or gateway.listen (--gateway-listen) to run the decision service. \
         An admin listener runs alone only with Redis, where it shows the other nodes"
    );
    tracing::warn!("only the admin listener runs, so this node limits no request");
    Ok(())
}

/// Does all that can fail in taking up a policy, and changes nothing.
///
/// The listeners that run are those of `first`, the settings that the process started with.
fn prepare(
    settings: &Config,
    first: &Config,
) -> anyhow::Result<(ConnectionSettings, Option<ProxySettings>)> {
    let has_proxy = !first.server.upstream.is_empty();
    anyhow::ensure!(
        !has_proxy || !settings.server.upstream.is_empty(),
        "server.upstream is no longer set, and turning the proxy off needs a restart"
    );
    if first.gateway.listen.is_some() {
        settings.ensure_gateways_can_enforce()?;
    }
    Ok((
        ConnectionSettings::new(settings, has_proxy)?,
        has_proxy.then(|| ProxySettings::new(settings)).transpose()?,
    ))
}
