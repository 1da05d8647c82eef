//! A policy file as the binary reads it: the policy, and the tables for listeners and the log.

mod gateway;
mod listeners;
mod log;
mod settings;
mod state_file;
mod usage;

use std::sync::Arc;

use arc_swap::ArcSwap;
use penstock::internal::reader::{FoundMistake, HostTables, Table, every_address, weak_secret};
use penstock::internal::{self, PolicySource, Settings};
use penstock::{Policy, PolicyError};

pub use self::gateway::ensure_askable;
pub use self::listeners::reachable;
use self::settings::OwnTables;
pub use self::settings::{
    AccessLog, AdminSettings, GatewaySettings, LogFormat, LogSettings, ServerSettings, UpstreamHost,
};
pub use self::state_file::default_state_file;

const LEAST_ADMIN_TOKEN: usize = 16;

pub struct Config {
    pub policy: Policy,
    pub server: ServerSettings,
    pub gateway: GatewaySettings,
    pub admin: AdminSettings,
    pub log: LogSettings,
}

/// The one in force, which a reload replaces.
pub type LiveConfig = Arc<ArcSwap<Config>>;

impl Config {
    pub fn load(source: &PolicySource) -> Result<Self, PolicyError> {
        let (policy, OwnTables { server, gateway, admin, log }) = source.load_with()?;
        Ok(Self { policy, server, gateway, admin, log })
    }

    pub fn schema() -> serde_json::Value {
        internal::policy_schema::<OwnTables>()
    }

    pub fn reads_cost_headers(&self) -> bool {
        usage::reads_headers(self.limits())
    }

    pub fn limits(&self) -> &Settings {
        internal::settings(&self.policy)
    }

    pub fn ensure_gateways_can_enforce(&self) -> anyhow::Result<()> {
        gateway::ensure_supported(self.limits())?;
        gateway::ensure_answers_in_time(self.limits(), self.gateway.timeout)
    }
}

impl HostTables for OwnTables {
    fn read(root: &mut Table<'_, '_>, settings: &Settings) -> Self {
        let admin_help = "Health, metrics, the dashboard and its API.";
        let own = Self {
            server: root.table(
                "server",
                |it| listeners::server(it, settings),
                "The reverse proxy.",
            ),
            gateway: root.table(
                "gateway",
                listeners::gateway,
                "The decision service for gateways.",
            ),
            admin: root.table("admin", listeners::admin, admin_help),
            log: root.table("log", log::read, "The log, on standard error."),
        };
        listeners::refuse_clashes(root, &own, settings);
        usage::refuse_unreported(root, &own.server, settings);
        own
    }

    fn mistakes(&self) -> Vec<FoundMistake> {
        let weak = |token| weak_secret("admin.token", token, LEAST_ADMIN_TOKEN);
        let open =
            every_address("gateway.callers", &self.gateway.callers, "spend the units of another");
        self.admin.token.as_ref().and_then(weak).into_iter().chain(open).collect()
    }

    fn serves_gateways(&self) -> bool {
        self.gateway.listen.is_some()
    }
}
