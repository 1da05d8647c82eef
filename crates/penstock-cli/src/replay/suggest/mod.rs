//! Suggests limits. Every figure comes from replaying the log with one tier changed and the
//! rest as written, so it holds for any algorithm and either kind of stacking.

mod outliers;
mod recording;
mod search;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use penstock::internal::{EXACT_UP_TO, TierSettings, policy_of};
use penstock::{Algorithm, KeyId, TierDecision};
use serde::Serialize;

pub use self::recording::Recording;
use super::entry::Entry;
use super::lane::Turn;
use super::player::Player;
use super::scope::{BOUNDLESS, Scope};
use super::text::printable;

#[derive(Serialize)]
pub struct Suggestion {
    /// The keys that have the tier's own limit, not a plan's or an override's, outliers aside.
    pub clients: usize,
    pub peak: Spread,
    /// To leave 99% of those clients untouched.
    pub p99: Option<Advice>,
    /// To leave 99.9%.
    pub p999: Option<Advice>,
    /// The clients that all this leaves out, highest first.
    pub outliers: Vec<Outlier>,
}

#[derive(Serialize)]
pub struct Outlier {
    pub key: String,
    pub peak: u32,
}

/// The most units that each client used in one window.
#[derive(Serialize)]
pub struct Spread {
    pub p50: u32,
    pub p90: u32,
    pub p99: u32,
    pub p999: u32,
    pub max: u32,
    pub histogram: Vec<Band>,
}

#[derive(Serialize)]
pub struct Band {
    pub from: u32,
    pub to: u32,
    pub clients: usize,
}

#[derive(Clone, Copy, Serialize)]
pub struct Advice {
    pub limit: u32,
    /// Set where no limit is enough with the tier's `burst`. It then grows with the limit.
    pub burst: Option<u32>,
    pub clients_refused: usize,
}

/// `None` where no client has the tier's own limit.
pub fn suggest(
    scope: &Scope,
    recording: &mut Recording,
    tier: usize,
) -> Result<Option<Suggestion>> {
    let (peaks, refused, names) = Default::default();
    let mut trials = Trials { scope, recording, tier, peaks, refused, names };
    trials.measure_peaks()?;
    let mut peaks: Vec<u32> = trials.peaks.values().copied().collect();
    peaks.sort_unstable();
    peaks.truncate(outliers::ordinary(&peaks));
    let Some(&max) = peaks.last() else { return Ok(None) };
    let outliers = trials.leave_out_above(max);
    let [p50, p90, p99, p999] =
        [500, 900, 990, 999].map(|share| peaks[peaks.len() - 1 - beyond(peaks.len(), share)]);
    Ok(Some(Suggestion {
        clients: peaks.len(),
        p99: trials.advise(p99, beyond(peaks.len(), 990))?,
        p999: trials.advise(p999, beyond(peaks.len(), 999))?,
        peak: Spread { p50, p90, p99, p999, max, histogram: histogram(&peaks) },
        outliers,
    }))
}

/// How many clients may lie beyond a share of them, given in thousandths.
fn beyond(clients: usize, share: usize) -> usize {
    clients * (1000 - share) / 1000
}

/// Bands that end at 1, 2, 3, 5, 10, 20, 30, 50 and so on. `peaks` is sorted.
fn histogram(mut peaks: &[u32]) -> Vec<Band> {
    let ends =
        (0..10).flat_map(|power| [1, 2, 3, 5].map(|lead| 10_u32.pow(power).saturating_mul(lead)));
    let (mut bands, mut from) = (Vec::new(), peaks.first().map_or(1, |&lowest| lowest.min(1)));
    for to in ends {
        let (inside, above) = peaks.split_at(peaks.partition_point(|&peak| peak <= to));
        bands.push(Band { from, to, clients: inside.len() });
        if above.is_empty() {
            break;
        }
        (peaks, from) = (above, to + 1);
    }
    bands
}

/// Replays of one tier's variants.
struct Trials<'a> {
    scope: &'a Scope,
    recording: &'a mut Recording,
    tier: usize,
    peaks: HashMap<KeyId, u32>,
    /// Clients refused, by limit and burst. The count stops once it is past 1%.
    refused: HashMap<(u32, Option<u32>), usize>,
    /// The written key of each client that may turn out an outlier.
    names: HashMap<KeyId, String>,
}

impl<'a> Trials<'a> {
    fn written(&self) -> &'a TierSettings {
        &self.scope.replayed.tiers[self.tier]
    }

    /// Reads each client's use off a tier that never refuses. A token bucket has no window of its
    /// own, so a sliding one measures it.
    fn measure_peaks(&mut self) -> Result<()> {
        let is_fixed = self.written().algorithm == Algorithm::FixedWindow;
        let algorithm = if is_fixed { Algorithm::FixedWindow } else { Algorithm::SlidingWindow };
        self.peaks = self.peaks_under(algorithm, BOUNDLESS)?;
        // A sliding window rounds at high limits only, so low peaks are measured under a low one.
        if !is_fixed {
            for (key, exact) in self.peaks_under(algorithm, EXACT_UP_TO)? {
                if let Some(peak) = self.peaks.get_mut(&key).filter(|_| exact <= EXACT_UP_TO) {
                    *peak = exact;
                }
            }
        }
        Ok(())
    }

    fn leave_out_above(&mut self, highest: u32) -> Vec<Outlier> {
        let named = |(key, peak)| {
            let name = self.names.get(&key).map_or("", String::as_str);
            Outlier { key: printable(name.as_bytes()), peak }
        };
        let mut outliers: Vec<_> =
            self.peaks.extract_if(|_, peak| *peak > highest).map(named).collect();
        outliers.sort_by_cached_key(|outlier| (Reverse(outlier.peak), outlier.key.clone()));
        outliers
    }

    /// A client that is refused has a peak above `limit`.
    fn peaks_under(&mut self, algorithm: Algorithm, limit: u32) -> Result<HashMap<KeyId, u32>> {
        let mut peaks = HashMap::new();
        let probe = TierSettings {
            algorithm,
            limit: limit.into(),
            burst: None,
            max_wait: None,
            ..self.written().clone()
        };
        replay(self.scope, self.recording, self.tier, probe, |key, counter| {
            if counter.limit() == limit {
                let left = counter.remaining().filter(|_| !counter.is_refused());
                let used = left.map_or(u32::MAX, |left| limit - left);
                let peak = peaks.entry(key).or_default();
                if used > *peak && used >= outliers::LEAST_PEAK {
                    self.names.entry(key).or_insert_with(|| counter.key().to_string());
                }
                *peak = used.max(*peak);
            }
            ControlFlow::Continue(())
        })?;
        Ok(peaks)
    }

    /// The smallest limit under which at most `tolerated` clients are refused.
    fn advise(&mut self, guess: u32, tolerated: usize) -> Result<Option<Advice>> {
        let tier = self.written();
        let is_bucket = tier.algorithm == Algorithm::TokenBucket;
        let most = if is_bucket { tier.largest_burst() } else { BOUNDLESS };
        let grows_burst =
            tier.burst.is_some() && self.clients_refused(most, tier.burst)? > tolerated;
        // A policy in which a cost can never fit does not load.
        let dearest = tier.costs.iter().map(|&(_, cost)| cost).max().unwrap_or(1);
        let least = if tier.burst.is_some() { 1 } else { dearest };
        let burst_for = |limit| {
            if grows_burst { Some(tier.capacity(limit).max(dearest).min(most)) } else { tier.burst }
        };

        // A bucket refills within the window, so the peak is only a rough guess at its limit.
        let stride = if is_bucket { (guess / 4).max(1) } else { 1 };
        let is_enough = |limit| Ok(self.clients_refused(limit, burst_for(limit))? <= tolerated);
        let Some(limit) = search::smallest(least..=most, guess, stride, is_enough)? else {
            return Ok(None);
        };
        let clients_refused = self.clients_refused(limit, burst_for(limit))?;
        Ok(Some(Advice { limit, burst: burst_for(limit).filter(|_| grows_burst), clients_refused }))
    }

    fn clients_refused(&mut self, limit: u32, burst: Option<u32>) -> Result<usize> {
        if let Some(&known) = self.refused.get(&(limit, burst)) {
            return Ok(known);
        }
        let (mut refused, too_many) = (HashSet::new(), beyond(self.peaks.len(), 990) + 1);
        let variant = TierSettings { limit: limit.into(), burst, ..self.written().clone() };
        replay(self.scope, self.recording, self.tier, variant, |key, counter| {
            if counter.is_refused() && self.peaks.contains_key(&key) {
                refused.insert(key);
            }
            if refused.len() < too_many {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        self.refused.insert((limit, burst), refused.len());
        Ok(refused.len())
    }
}

/// Replays with `variant` in the place of `tier`, and shows each of its counters to `watch`.
fn replay(
    scope: &Scope,
    recording: &mut Recording,
    tier: usize,
    variant: TierSettings,
    mut watch: impl FnMut(KeyId, &TierDecision) -> ControlFlow<()>,
) -> Result<()> {
    let mut settings = scope.replayed.clone();
    settings.tiers[tier] = variant;
    let mut player = Player::new(policy_of(settings), scope);
    let is_done = Cell::new(false);
    let mut show = |_: &Entry<'_>, turn: Turn<'_>| {
        let counters = turn.decision().into_iter().flat_map(|decision| decision.tiers());
        let mut own = counters.filter(|it| it.position() == tier && it.key_id() != KeyId::UNKNOWN);
        is_done.set(is_done.get() || own.any(|it| watch(it.key_id(), it).is_break()));
        Ok(())
    };
    recording.play(tier, |entry| player.play(entry, &mut show).map(|()| !is_done.get()))?;
    player.finish(show)
}
