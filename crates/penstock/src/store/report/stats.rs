//! What the stores report about themselves.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoreStats {
    /// Counters in this process's memory.
    pub keys: usize,
    pub max_keys: usize,
    /// Live counters dropped at the cap.
    pub evictions: u64,
    /// False until the bans, overrides and plans have been loaded.
    pub has_controls: bool,
    /// False while this node can't read the bans, overrides and plans in Redis.
    pub has_current_controls: bool,
    /// How many nodes share each limit in an outage.
    pub nodes: u32,
    /// `None` where no state file is wanted.
    pub is_state_file_up: Option<bool>,
    pub shared: Option<SharedStats>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SharedStats {
    /// False while requests are decided without Redis.
    pub up: bool,
    pub errors: u64,
    pub outages: u64,
    pub calls: u64,
    /// Requests refused without asking Redis.
    pub local_refusals: u64,
    /// To the farthest master, once one has answered.
    pub round_trip: Option<Duration>,
    pub timeout: Duration,
}
