//! What the `penstock` binary needs to read, describe and edit a policy, and to draw its dashboard.
//! Nothing here decides a request. The binary pins this crate's version, so any of it, like any item
//! that the documentation hides, may change in any release.

pub use crate::algorithm::EXACT_UP_TO;
use crate::engine::Limiter;
pub use crate::metrics::{Exposition, MetricKind};
pub use crate::operations::{History, HistorySeries, Host, Traffic};
pub use crate::policy::{
    Count, JwtKey, PolicySource, ResponseSettings, Secret, Settings, StateFileSetting,
    TierSettings, UsageSettings, UsageSource, Window, allowing_no_tiers, format_duration,
    object_schema, parse_duration, policy_from_object, policy_schema, reader, tier_from_object,
};
use crate::policy::{Policy, StoreSettings};
#[cfg(feature = "jwt")]
pub use crate::request::count_usable_keys;
pub use crate::request::is_private;
pub use crate::request::route::{HostPattern, RoutePattern};
pub use crate::request::{
    AddressSet, Condition, KeyPart, KeySpec, Source, WrittenKey, parse_network,
};
pub use crate::store::{Finding, NodeReport, RefusedClient, Severity, check_store, examine_store};
pub use crate::text_file::read_text_within;

pub fn settings(policy: &Policy) -> &Settings {
    &policy.settings
}

/// Warns of what is kept that the policy has no use for. An application may yet define the tier.
pub fn log_stranded(limiter: &Limiter) {
    limiter.log_stranded();
}

/// Adds what the program knows to the node's status, and to what the other nodes see of it.
pub fn set_host(limiter: &Limiter, host: Host) {
    limiter.set_host(host);
}

/// A policy from settings that the caller has edited, and answers for. It is for trying out, so it
/// leaves Redis, the state file and `events.url` alone.
pub fn policy_of(mut settings: Settings) -> Policy {
    let state_file = StateFileSetting::Off;
    settings.store = StoreSettings { url: None, nodes: None, state_file, ..settings.store };
    settings.events = Default::default();
    Policy::from_settings(settings)
}

/// The same policy, for commands that must leave Redis and the state file alone.
pub fn in_memory(policy: &Policy) -> Policy {
    policy_of(policy.settings.clone())
}
