//! How one node is, and what it has seen.

use std::net::IpAddr;
use std::path::PathBuf;

use super::operator::{OperationError, Operator, tier_named};
use crate::metrics::{Tally, TopKey};

/// How this node and its store are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Whether the store is Redis.
    pub is_shared: bool,
    /// False while requests are decided without Redis: in an outage, and for five seconds after
    /// one that it answered too late.
    pub is_store_up: bool,
    /// Requests that were decided without Redis.
    pub store_errors: u64,
    /// False while requests are decided without the bans, overrides and plans, which have yet to load.
    pub has_controls: bool,
    /// How many nodes share each limit in an outage: `store.nodes`, or the number last seen.
    pub nodes: u32,
    /// False while this node can't read the bans, overrides and plans in Redis.
    pub has_current_controls: bool,
    /// Where the memory store keeps what outlives a restart, if anywhere.
    pub state_file: Option<PathBuf>,
    /// Why that file can't be written.
    pub state_file_error: Option<String>,
    /// Why the keys that verify tokens may be missing or out of date.
    pub jwt_error: Option<String>,
    /// Counters in this process's memory.
    pub keys: usize,
    /// The cap on them.
    pub max_keys: usize,
    /// Live counters that were dropped at the cap.
    pub evictions: u64,
    /// Notes of the index of refusals in this process: with Redis, those that it has yet to get.
    #[doc(hidden)]
    pub refusal_notes: usize,
    /// A peer that isn't trusted and has seemed to be a proxy in the last ten minutes. If it is
    /// one, all its clients share its counters.
    pub suspected_proxy: Option<IpAddr>,
    /// The settings of the store that a reload has changed, and that take a restart.
    pub needs_restart: Vec<&'static str>,
    /// All that is wrong, each in a few words for people to read, the gravest first.
    pub problems: Vec<&'static str>,
}

impl Status {
    /// Whether bans, overrides, plans and long counters would outlive a restart of this node.
    pub fn is_kept(&self) -> bool {
        self.is_shared || (self.state_file.is_some() && self.state_file_error.is_none())
    }
}

/// What one tier has said on this node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests that it allowed.
    pub allowed: u64,
    /// Requests that it refused.
    pub refused: u64,
    /// Requests that it would have refused, were it no shadow.
    pub shadow_refused: u64,
    /// Written keys, each with its requests in the last 5 to 10 minutes. Under load they are sampled.
    pub busiest: Vec<(String, u64)>,
    /// The same for refusals.
    pub most_refused: Vec<(String, u64)>,
}

impl Operator<'_> {
    /// How this node and its store are.
    pub fn status(self) -> Status {
        let stats = self.0.core().store.stats();
        let (state_file, state_file_error) = self.0.core().store.state_file().unzip();
        let status = Status {
            is_shared: stats.shared.is_some(),
            is_store_up: stats.shared.is_none_or(|shared| shared.up),
            store_errors: stats.shared.map_or(0, |shared| shared.errors),
            has_controls: stats.has_controls,
            nodes: stats.nodes,
            has_current_controls: stats.has_current_controls,
            state_file: state_file.map(PathBuf::from),
            state_file_error: state_file_error.flatten(),
            jwt_error: self.0.tokens().error(),
            keys: stats.keys,
            max_keys: stats.max_keys,
            evictions: stats.evictions,
            refusal_notes: self.0.core().store.refusal_notes_held(),
            suspected_proxy: self.0.core().peer_watch.suspect(),
            needs_restart: self.0.awaiting_restart(),
            problems: Vec::new(),
        };
        Status { problems: self.problems(&status), ..status }
    }

    fn problems(self, status: &Status) -> Vec<&'static str> {
        let background = self.0.background();
        let of_host = background.host.get().map(|host| (host.problems)()).unwrap_or_default();
        let grave =
            [(!status.is_store_up, "Redis is down"), (!status.has_controls, "Bans are not loaded")];
        let lesser = [
            (status.has_controls && !status.has_current_controls, "Bans may be stale"),
            (status.state_file_error.is_some(), "State is not kept"),
            (status.jwt_error.is_some(), "Token keys are stale"),
            (!status.needs_restart.is_empty(), "Needs a restart"),
            (status.suspected_proxy.is_some(), "Clients may share a counter"),
            (background.history.is_failing(), "History is not stored"),
        ];
        let mut problems = Vec::new();
        let all = grave.into_iter().chain(of_host.into_iter().map(|it| (true, it))).chain(lesser);
        for (holds, problem) in all {
            if holds && !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems
    }

    /// This node's totals for a tier, and up to `keys` of its leading keys.
    ///
    /// # Errors
    ///
    /// Where the policy has no such tier.
    #[doc(hidden)]
    pub fn traffic(self, tier: &str, keys: usize) -> Result<Traffic, OperationError> {
        tier_named(&self.0.policy().settings, tier)?;
        let metrics = self.0.core().metrics.tier(tier);
        let (totals, top) = (metrics.totals(), metrics.top_keys(keys));
        let pairs =
            |keys: Vec<TopKey>| keys.into_iter().map(|it| (it.label, it.requests)).collect();
        Ok(Traffic {
            allowed: totals.of(Tally::Allowed),
            refused: totals.of(Tally::Refused),
            shadow_refused: totals.of(Tally::ShadowRefused),
            busiest: pairs(top.busiest),
            most_refused: pairs(top.most_refused),
        })
    }
}
