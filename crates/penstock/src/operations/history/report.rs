//! Adds a period's rows up for an operator.

use std::collections::BTreeMap;

use crate::metrics::{SCREENINGS, Tally};
use crate::operations::operator::{OperationError, Operator};
use crate::store::{HISTORY_LENGTH, HistoryRow, RefusedClient, SAMPLED, SCREENED};
use crate::time::{MINUTE, Millis};

const MOST_MINUTES: u64 = HISTORY_LENGTH / MINUTE;
const NAMED: usize = 20;

/// What all the nodes that share a store have said in a period. Instants are milliseconds since 1970.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History {
    /// The start of its first minute.
    pub from: u64,
    /// The end of its last, which may still be to come.
    pub until: u64,
    /// With the memory store: when this process began to record.
    pub since: Option<u64>,
    /// Why Redis could not be read. The figures then lack all or part of what it holds.
    pub missing: Option<String>,
    /// The policy's tiers, and then those of other nodes and earlier policies.
    pub tiers: Vec<HistorySeries>,
    /// The requests that were denied, banned or exempt, or had a bad key. It names no keys.
    pub screened: HistorySeries,
}

/// One tier's part of a [`History`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HistorySeries {
    /// The tier's name.
    pub name: String,
    /// Each minute that had a request, by its start, with the exact count of each outcome.
    pub minutes: BTreeMap<u64, BTreeMap<&'static str, u64>>,
    /// The 20 keys that were refused most, among the ten that each minute keeps.
    pub top_refused: Vec<RefusedClient>,
    /// The same for the addresses that the refused requests came from.
    pub top_addresses: Vec<RefusedClient>,
    /// Whether the figures of those two are estimates, as they are under load.
    pub is_sampled: bool,
}

impl HistorySeries {
    fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn add(&mut self, minute: Millis, row: &HistoryRow, outcomes: &[&'static str]) {
        let counts = self.minutes.entry(minute).or_default();
        for &outcome in outcomes {
            let sum = counts.entry(outcome).or_default();
            *sum = sum.saturating_add(row.count(outcome));
        }
        self.top_refused.extend_from_slice(&row.keys);
        self.top_addresses.extend_from_slice(&row.addresses);
        self.is_sampled |= row.count(SAMPLED) > 0;
    }

    fn ranked(mut self) -> Self {
        RefusedClient::rank(&mut self.top_refused, NAMED);
        RefusedClient::rank(&mut self.top_addresses, NAMED);
        self
    }
}

impl Operator<'_> {
    /// The `minutes` before the instant `until`, or up to now. The last 24 hours are kept. Other
    /// nodes add their part every 5 seconds.
    ///
    /// # Errors
    ///
    /// Where `minutes` is not from 1 to 1,440. A failure of Redis is given as [`History::missing`].
    #[doc(hidden)]
    pub async fn history(
        self,
        minutes: u64,
        until: Option<u64>,
    ) -> Result<History, OperationError> {
        if !(1..=MOST_MINUTES).contains(&minutes) {
            return Err(OperationError::Invalid(format!("`minutes` is from 1 to {MOST_MINUTES}")));
        }
        let (limiter, recorder) = (self.0, &self.0.background().history);
        let latest = (limiter.core().clock.now().unix + 1).next_multiple_of(MINUTE);
        let until = until.map_or(latest, |until| until.min(latest).next_multiple_of(MINUTE));
        let from = until.saturating_sub(minutes * MINUTE);
        let kept = from.max(latest.saturating_sub(HISTORY_LENGTH)).min(until)..until;

        let (tallies, screenings) = (Tally::ALL.map(Tally::name), SCREENINGS.map(|(name, _)| name));
        let mut found = BTreeMap::<String, HistorySeries>::new();
        let add = |minute: Millis, name: &str, row: &HistoryRow| {
            let series = found.entry(name.to_owned()).or_insert_with(|| HistorySeries::named(name));
            series.add(minute, row, if name == SCREENED { &screenings[..] } else { &tallies[..] });
        };
        let missing = recorder.read(limiter, &kept, add).await.err().map(|it| it.to_string());

        let mut take =
            |name: &str| found.remove(name).unwrap_or_else(|| HistorySeries::named(name));
        let screened = take(SCREENED).ranked();
        let own: Vec<_> = limiter.policy().settings.tiers.iter().map(|it| take(&it.name)).collect();
        let tiers = own.into_iter().chain(found.into_values()).map(HistorySeries::ranked).collect();
        let since = recorder.since().filter(|_| !limiter.core().store.is_shared());
        Ok(History { from, until, since, missing, tiers, screened })
    }
}
