//! Takes the place of `redis/` where that feature is off. No value of it can exist.

use std::sync::Arc;

use super::charge::{Adjustment, Charge, Charged, Ruling, Tell};
use super::counter_set::CounterSet;
use super::counter_state::CounterState;
use super::error::StoreError;
use super::memory::MemoryStore;
use super::refusal_index::Bucket;
use super::report::finding::{Finding, Severity};
use super::report::history::{HistoryBatch, StoredHour};
use super::report::node_report::NodeReport;
use super::report::stats::StoreStats;
use super::settling::Settling;
use super::snapshot::ControlSnapshot;
use crate::controls::Change;
use crate::policy::{Stacking, StoreSettings};
use crate::request::KeyId;
use crate::time::{Clock, Millis};

const FEATURE_IS_OFF: &str = "`store.url` names Redis: turn on the `redis` feature of `penstock`";

pub(super) enum RedisStore {}
pub(super) enum Scan {}

macro_rules! never_called {
    ($($($async:ident)? [$name:ident]($($argument:ty),*) $(-> $output:ty)?;)*) => {
        $(pub(super) $($async)? fn $name(&self, $(_: $argument),*) $(-> $output)? { match *self {} })*
    };
}

impl RedisStore {
    pub(super) fn check(_: &StoreSettings) -> Result<(), StoreError> {
        Err(StoreError(FEATURE_IS_OFF.to_owned()))
    }

    pub(super) async fn examine(_: &StoreSettings) -> Vec<Finding> {
        vec![Severity::Error.of(FEATURE_IS_OFF)]
    }

    pub(super) fn start(
        _: &StoreSettings,
        _: Arc<MemoryStore>,
        _: Arc<ControlSnapshot>,
        _: &Clock,
    ) -> Result<Self, StoreError> {
        Err(StoreError(FEATURE_IS_OFF.to_owned()))
    }

    never_called! {
        async [started]();
        [charge](&[Charge<'_>], Stacking) -> Charged;
        [settle](&[Adjustment<'_>], Option<Tell>) -> Settling;
        [once](&Charge<'_>, impl FnOnce() -> Box<dyn FnOnce(bool) + Send>);
        async [inspect](&[Charge<'_>]) -> Result<Ruling, StoreError>;
        async [reset](&[(&CounterSet, KeyId)]) -> Result<(), StoreError>;
        async [list](&CounterSet, &mut Option<Scan>) -> Result<Option<Vec<CounterState>>, StoreError>;
        async [raise](&CounterSet, Vec<CounterState>) -> Result<usize, StoreError>;
        async [change_controls](Vec<Change>) -> Result<(), StoreError>;
        async [refresh_controls]() -> Result<(), StoreError>;
        [is_ready]() -> bool;
        [note_policy](String);
        [note_health](bool, &[&str]);
        async [add_history](HistoryBatch) -> Result<(), StoreError>;
        async [history](Millis, u64) -> Result<StoredHour, StoreError>;
        async [nodes]() -> Result<Vec<NodeReport>, StoreError>;
        async [note_refusals](Vec<(u16, Bucket)>, Millis) -> Result<(), StoreError>;
        async [refusal_notes](Vec<u16>) -> Result<Vec<Bucket>, StoreError>;
        async [leave]();
        [forget_refusals]();
        [detach](impl Future);
        async [flush]();
        [stats](StoreStats) -> StoreStats;
    }
}
