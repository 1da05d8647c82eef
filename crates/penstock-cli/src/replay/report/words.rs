//! Times, shares, limits and lists as a report writes them.

use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::numbers::{Millis, count, counted};
use crate::replay::suggest::{Advice, Outlier};

/// How many clients, routes, networks and the like are listed.
pub const TOP: usize = 10;

/// An instant, shown in UTC.
#[derive(Clone, Copy)]
pub struct Time(pub Millis);

impl Time {
    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0.cast_signed()).unwrap_or_default()
    }

    pub fn format(self, layout: &str) -> String {
        self.timestamp().strftime(layout).to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.format("%F %T"))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.timestamp())
    }
}

/// A share that never rounds to none or all.
pub fn percent<N: TryInto<u64>>(part: N, whole: N) -> String {
    let [part, whole] = [part, whole].map(|number| number.try_into().unwrap_or(u64::MAX));
    let share = 100.0 * part as f64 / whole as f64;
    match share {
        _ if part == 0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        _ => format!("{:.1}%", share.min(99.9)),
    }
}

pub fn advice(advice: Option<Advice>) -> String {
    match advice {
        Some(Advice { limit, burst: Some(burst), .. }) => {
            format!("{}, burst {}", count(limit), count(burst))
        }
        Some(Advice { limit, .. }) => count(limit),
        None => "none".to_owned(),
    }
}

/// `12 requests (0.5%)`
pub fn some_of(requests: u64, all: u64) -> String {
    format!("{} ({})", counted(requests, "request"), percent(requests, all))
}

/// `None` where there are none.
pub fn left_out(outliers: &[Outlier]) -> Option<String> {
    let named = outliers.iter().take(TOP).map(|it| format!("{} (peak {})", it.key, count(it.peak)));
    let more =
        outliers.len().checked_sub(TOP + 1).map(|more| format!("and {} more", count(more + 1)));
    let list = named.chain(more).collect::<Vec<_>>().join(", ");
    (!outliers.is_empty())
        .then(|| format!("{} left out: {list}", counted(outliers.len(), "outlier")))
}

/// The first [`TOP`] items by `rank`.
pub fn top<T, K: Ord>(
    items: impl Iterator<Item = T>,
    mut rank: impl FnMut(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut items: Vec<T> = items.collect();
    if items.len() > TOP {
        items.select_nth_unstable_by_key(TOP, &mut rank);
        items.truncate(TOP);
    }
    items.sort_unstable_by_key(rank);
    items.into_iter()
}
