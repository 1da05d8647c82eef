//! A whole validated policy, table by table.

mod events;
mod secret_path;
mod tier;
mod usage;
mod window;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;

pub use self::events::EventSettings;
pub use self::tier::*;
pub use self::usage::{UsageSettings, UsageSource};
pub use self::window::Window;
use crate::request::AddressSet;
use crate::request::route::RoutePattern;
pub use crate::request::{ClientSettings, JwtKey, JwtSettings};
pub use crate::secret::Secret;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub stacking: Stacking,
    pub routing: RoutingSettings,
    pub usage: Vec<Arc<UsageSettings>>,
    pub tiers: Vec<TierSettings>,
    pub exempt: ExemptSettings,
    pub clients: ClientSettings,
    pub jwt: Option<JwtSettings>,
    pub response: ResponseSettings,
    pub store: StoreSettings,
    pub metrics: MetricsSettings,
    pub events: EventSettings,
}

impl Settings {
    pub fn usage_named(&self, name: &str) -> Option<&Arc<UsageSettings>> {
        self.usage.iter().find(|usage| usage.name == name)
    }
}

/// Which of the frameworks' other spellings of a route pay in its tiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoutingSettings {
    pub format_suffix: bool,
    pub method_override: bool,
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self { format_suffix: true, method_override: true }
    }
}

/// How a request pays when several tiers apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stacking {
    /// It spends in all of them or in none.
    #[default]
    AllOrNothing,
    /// It spends tier by tier up to the first refusal, and earlier tiers stay charged.
    InOrder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExemptSettings {
    pub addresses: AddressSet,
    pub routes: Vec<RoutePattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResponseSettings {
    pub headers: Vec<Dialect>,
    pub reset: Option<ResetForm>,
    pub refusal_body: Option<String>,
    /// `None` goes by the look of each body.
    pub refusal_content_type: Option<HeaderValue>,
    /// Lower-case origins with no trailing slash, or `*`.
    pub cors_origins: Vec<String>,
}

impl Default for ResponseSettings {
    fn default() -> Self {
        Self {
            headers: vec![Dialect::XRateLimit, Dialect::Draft8],
            reset: None,
            refusal_body: None,
            refusal_content_type: None,
            cors_origins: Vec::new(),
        }
    }
}

/// A family of limit headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// `X-RateLimit-Limit`, `-Remaining` and `-Reset`.
    XRateLimit,
    /// `RateLimit-Limit`, `-Remaining`, `-Reset` and `-Policy`.
    Draft6,
    /// `RateLimit: limit=60, remaining=59, reset=60` and `RateLimit-Policy`.
    Draft7,
    /// `RateLimit` and `RateLimit-Policy` with one item per tier.
    Draft8,
    /// `x-ratelimit-limit-requests`, `-tokens` and the rest, with OpenAI's error body.
    OpenAi,
    /// `anthropic-ratelimit-requests-limit`, `-tokens-` and the rest, with Anthropic's error body.
    Anthropic,
}

/// How the `*-Reset` headers name an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetForm {
    /// Seconds since 1970.
    Unix,
    /// Seconds from now.
    Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoreSettings {
    /// Whether `url` names Redis, or `memory` other than as the default of an unset variable.
    pub is_chosen: bool,
    /// `None` is the memory store.
    pub url: Option<Secret>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub tls_server_name: Option<String>,
    /// `None` verifies unless the URL waives it.
    pub tls_verify: Option<bool>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub prefix: String,
    /// `None` follows the round trip.
    pub timeout: Option<Duration>,
    pub on_error: OnStoreError,
    /// `None` is the number last seen in Redis.
    pub nodes: Option<u32>,
    pub max_keys: usize,
    pub state_file: StateFileSetting,
}

/// Where the memory store keeps what must outlive a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateFileSetting {
    Unset,
    Off,
    Named(PathBuf),
    /// The program's own place, where the policy names none.
    Fallback(PathBuf),
}

impl StoreSettings {
    /// The keys that differ in `new`, among those that a running store can't take up.
    pub(crate) fn fixed_keys_changed_in(&self, new: &Self) -> impl Iterator<Item = &'static str> {
        [
            ("store.url", self.url != new.url),
            ("store.username", self.username != new.username),
            ("store.password", self.password != new.password),
            ("store.ca_file", self.ca_file != new.ca_file),
            ("store.tls_server_name", self.tls_server_name != new.tls_server_name),
            ("store.tls_verify", self.tls_verify != new.tls_verify),
            ("store.tls_cert", self.tls_cert != new.tls_cert),
            ("store.tls_key", self.tls_key != new.tls_key),
            ("store.prefix", self.prefix != new.prefix),
            ("store.timeout", self.timeout != new.timeout),
            ("store.nodes", self.nodes != new.nodes),
            ("store.max_keys", self.max_keys != new.max_keys),
            ("store.state_file", self.state_file != new.state_file),
        ]
        .into_iter()
        .filter_map(|(key, has_changed)| has_changed.then_some(key))
    }
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            is_chosen: false,
            url: None,
            username: None,
            password: None,
            ca_file: None,
            tls_server_name: None,
            tls_verify: None,
            tls_cert: None,
            tls_key: None,
            prefix: "penstock".to_owned(),
            timeout: None,
            on_error: OnStoreError::Local,
            nodes: None,
            max_keys: 1_000_000,
            state_file: StateFileSetting::Unset,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetricsSettings {
    pub prefix: String,
    pub routes: Vec<RoutePattern>,
}

impl Default for MetricsSettings {
    fn default() -> Self {
        Self { prefix: "penstock".to_owned(), routes: Vec::new() }
    }
}
