//! One minute of one tier, as history keeps it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::time::{DAY, Millis};

pub(crate) const HISTORY_LENGTH: Millis = DAY;
/// How many keys a row names, and how many addresses.
pub(crate) const NAMED_IN_A_ROW: usize = 10;
/// The row of the requests that no tier counted. No tier can have this name.
pub(crate) const SCREENED: &str = "(screened)";
/// Among a row's counts, it marks the figures of its keys and addresses as estimates.
pub(crate) const SAMPLED: &str = "sampled";

/// By the start of their minute, and their tier's name.
pub(crate) type HistoryRows = BTreeMap<(Millis, String), HistoryRow>;

/// A key or an address that was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefusedClient {
    /// As a written key: an id where the value may be secret, or is long.
    pub key: String,
    /// How often it was refused.
    pub refused: u64,
    /// Its first refusal, in milliseconds since 1970.
    pub first: u64,
    /// Its last.
    pub last: u64,
}

impl RefusedClient {
    /// Adds up each client's entries, and leaves the `most` that were refused most, highest first.
    pub(crate) fn rank(clients: &mut Vec<Self>, most: usize) {
        clients.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        clients.dedup_by(|later, kept| {
            let is_same = later.key == kept.key;
            if is_same {
                kept.refused = kept.refused.saturating_add(later.refused);
                (kept.first, kept.last) = (kept.first.min(later.first), kept.last.max(later.last));
            }
            is_same
        });
        clients.sort_by_key(|client| Reverse((client.refused, client.last)));
        clients.truncate(most);
        clients.shrink_to_fit();
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HistoryRow {
    /// By outcome, where they aren't 0.
    pub counts: Vec<(String, u64)>,
    pub keys: Vec<RefusedClient>,
    pub addresses: Vec<RefusedClient>,
}

impl HistoryRow {
    /// As `history.lua` does in Redis.
    pub(crate) fn add(&mut self, other: Self) {
        for (outcome, count) in other.counts {
            match self.counts.iter_mut().find(|(own, _)| *own == outcome) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => self.counts.push((outcome, count)),
            }
        }
        for (own, more) in [(&mut self.keys, other.keys), (&mut self.addresses, other.addresses)] {
            own.extend(more);
            RefusedClient::rank(own, NAMED_IN_A_ROW);
        }
    }

    pub(crate) fn count(&self, outcome: &str) -> u64 {
        self.counts.iter().find(|(own, _)| own == outcome).map_or(0, |(_, count)| *count)
    }
}

/// Rows of one hour, which Redis adds once however often they are sent.
#[derive(Clone)]
pub(crate) struct HistoryBatch {
    pub hour: Millis,
    /// Random, and the same for all of a limiter's batches.
    pub writer: u64,
    /// Higher than that of the writer's earlier batches.
    pub number: u64,
    pub rows: HistoryRows,
}

/// What Redis holds of one hour.
#[derive(Default)]
pub(crate) struct StoredHour {
    pub rows: HistoryRows,
    /// The number of the last batch that the reader added to it.
    pub last_batch: u64,
}
