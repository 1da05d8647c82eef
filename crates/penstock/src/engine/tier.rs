//! A tier ready to be enforced, and the limit that it gives each key.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::core::Core;
use crate::controls::Controls;
use crate::metrics::{TierMetrics, UsageMetrics};
use crate::policy::{Algorithm, Limit, TierSettings, Window};
use crate::request::{AddressMap, KeyId};
use crate::response::TierFields;
use crate::store::{Charge, CounterSet, Mode, StoreError};
use crate::time::{Clock, Millis};

/// Each has counters of its own, so callers that work their windows out can't be left to add more.
const MOST_WINDOWS: usize = 64;
pub(super) const SHORTEST_BLOCK: Millis = 1;
/// No tier of a policy can have a name that ends so.
pub(super) const MARKS_SUFFIX: &str = ".notified";

pub(super) struct LiveTier {
    /// Its place among the policy's tiers.
    pub index: usize,
    pub counters: CounterSet,
    /// Of the notices that `notify_at` has given.
    pub marks: Option<CounterSet>,
    pub fields: TierFields,
    pub reads_body: bool,
    /// Whether the policy gives any key another limit than the tier's.
    pub has_exceptions: bool,
    /// With fewer units left, a counter goes into the look-up index. 0 for a key of one part.
    pub noted_below: u32,
    pub metrics: Arc<TierMetrics>,
    pub usage_metrics: Option<Arc<UsageMetrics>>,
    address_overrides: AddressMap<Limit>,
    /// This tier under each window and block that a caller has given.
    variants: Mutex<Vec<Arc<Self>>>,
}

/// What a caller gives in place of a tier's `window` and `block_for`.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    pub window: Option<Duration>,
    pub block: Option<Duration>,
    pub block_clears: bool,
}

/// What a limit is looked up by.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    /// The counter's key, then the others that cover it.
    pub keys: &'a [KeyId],
    pub address: Option<IpAddr>,
    /// The value of `plan_from`.
    pub claimed_plan: Option<&'a str>,
}

impl LiveTier {
    pub(super) fn new(index: usize, mut settings: TierSettings, core: &Core) -> Arc<Self> {
        settings.block_for = block_for_bans(&settings);
        Arc::new(Self {
            index,
            fields: TierFields::new(&settings),
            reads_body: settings.reads_body(),
            has_exceptions: settings.plan_from.is_some()
                || !settings.plans.is_empty()
                || !settings.key_overrides.is_empty()
                || !settings.address_overrides.is_empty(),
            noted_below: if settings.key.parts().len() > 1 { settings.highest_cost() } else { 0 },
            metrics: core.metrics.tier(&settings.name),
            usage_metrics: settings.spends.as_ref().map(|_| core.metrics.usage(&settings.name)),
            address_overrides: settings.address_overrides.iter().copied().collect(),
            variants: Mutex::default(),
            marks: marks_of(&settings).map(|marks| core.store.open(Arc::new(marks))),
            counters: core.store.open(Arc::new(settings)),
        })
    }

    pub(super) fn settings(&self) -> &TierSettings {
        &self.counters.tier
    }

    /// This tier under a caller's window and block, or `None` where it gave neither.
    pub(super) fn variant(
        self: &Arc<Self>,
        Timing { window, block, block_clears }: Timing,
        core: &Core,
    ) -> Result<Option<Arc<Self>>, String> {
        let own = self.settings();
        let Some(longest) = window.max(block) else { return Ok(None) };
        if own.algorithm == Algorithm::Concurrency {
            let name = &own.name;
            return Err(format!(
                "tier `{name}` limits concurrency, so it takes no window or block"
            ));
        }
        if longest.as_millis() > Window::LONGEST.into()
            || window.is_some_and(|it| it.as_millis() == 0)
        {
            return Err("a window is from 1 ms to 366 days, and a block is no longer".to_owned());
        }
        let millis = |length: Duration| length.as_millis() as Millis;
        let window = window.map_or(own.window, |length| Window::Span(millis(length)));
        let block_for = block.map_or(own.block_for, |it| Some(millis(it)).filter(|&it| it > 0));
        self.under(window, block_for, block_clears, core).map(Some)
    }

    fn under(
        self: &Arc<Self>,
        window: Window,
        block_for: Option<Millis>,
        block_clears: bool,
        core: &Core,
    ) -> Result<Arc<Self>, String> {
        let mut variants = self.variants.lock();
        let is_wanted = |it: &&Arc<Self>| {
            let own = it.settings();
            (own.window, own.block_for, own.block_clears) == (window, block_for, block_clears)
        };
        if let Some(known) = variants.iter().chain([self]).find(is_wanted) {
            return Ok(Arc::clone(known));
        }
        if variants.len() == MOST_WINDOWS {
            let name = &self.settings().name;
            return Err(format!("tier `{name}` has been given {MOST_WINDOWS} windows already"));
        }
        let settings = TierSettings { window, block_for, block_clears, ..self.settings().clone() };
        core.store.check_keeps(&settings).map_err(|error| error.to_string())?;
        let tier = Self::new(self.index, settings, core);
        variants.push(Arc::clone(&tier));
        Ok(tier)
    }

    /// So that resets and look-ups still find their counters after a reload.
    pub(super) fn inherit_variants(self: &Arc<Self>, old: &Self, core: &Core) {
        if self.settings().algorithm == old.settings().algorithm {
            for variant in old.variants.lock().iter().map(|it| it.settings()) {
                let _a_caller_is_told =
                    self.under(variant.window, variant.block_for, variant.block_clears, core);
            }
        }
    }

    /// This tier, and then one variant for each other window. One that obeys blocks is preferred.
    pub(super) fn in_each_window(self: &Arc<Self>) -> Vec<Arc<Self>> {
        let mut each = vec![Arc::clone(self)];
        for variant in self.variants.lock().iter() {
            match each.iter_mut().find(|it| it.counters.id() == variant.counters.id()) {
                Some(known) if known.settings().block_for.is_none() => *known = Arc::clone(variant),
                Some(_) => {}
                None => each.push(Arc::clone(variant)),
            }
        }
        each
    }

    /// The limit that an override or a plan gives, in place of the tier's own.
    pub(super) fn exception_for(
        &self,
        holder: Holder<'_>,
        controls: &Controls,
        clock: &Clock,
    ) -> Option<Limit> {
        let tier = self.settings();
        let now = controls.has_grants_in(&tier.name).then(|| clock.now().unix);
        let plan = |name: Option<&str>| tier.plans.get(name?).copied();
        (now.and_then(|now| controls.override_for(&tier.name, holder.keys, holder.address, now)))
            .or_else(|| holder.keys.iter().find_map(|key| tier.key_overrides.get(key).copied()))
            .or_else(|| self.address_overrides.get(holder.address?).copied())
            .or_else(|| {
                plan(now.and_then(|now| controls.plan_of(holder.keys, now)).or(holder.claimed_plan))
            })
    }

    /// Nothing can refuse an unlimited key, so its units are only recorded.
    pub(super) fn charge(&self, key: KeyId, limit: Limit, cost: u32, mode: Mode) -> Charge<'_> {
        let tier = self.settings();
        let (limit, mode) = match limit {
            Limit::Units(limit) => (limit, mode),
            Limit::Unlimited => (tier.limit.units().unwrap_or(u32::MAX), Mode::Record),
        };
        let capacity = match tier.algorithm {
            // A reload can shrink the largest burst under an override made before it.
            Algorithm::TokenBucket => tier.capacity(limit).min(tier.largest_burst()),
            _ => limit,
        };
        Charge { counters: &self.counters, key, limit, capacity, cost, mode }
    }
}

/// Only a block knows which units await a response, and those must get nobody banned.
fn block_for_bans(tier: &TierSettings) -> Option<Millis> {
    tier.block_for.or(tier.ban_for.filter(|_| tier.awaits_response()).map(|_| SHORTEST_BLOCK))
}

/// The tier whose counters are the marks of this one's notices, each for a window's length.
fn marks_of(tier: &TierSettings) -> Option<TierSettings> {
    let length = match tier.window {
        Window::CalendarMonth => 31 * Window::CalendarDay.nominal(),
        window => window.nominal(),
    };
    let name = || format!("{}{MARKS_SUFFIX}", tier.name);
    (!tier.notify_at.is_empty())
        .then(|| TierSettings::new(name(), Limit::Units(1), Window::Span(length)))
}

/// Forgets each key's counter and block, under its tier's own window and those that callers gave.
pub(super) async fn reset_every_window(
    counters: &[(&Arc<LiveTier>, KeyId)],
    core: &Core,
) -> Result<(), StoreError> {
    let mut all = Vec::new();
    for &(tier, key) in counters {
        all.extend(tier.in_each_window().iter().map(|tier| (tier.counters.clone(), key)));
    }
    let all: Vec<_> = all.iter().map(|(counters, key)| (counters, *key)).collect();
    core.store.reset(&all).await
}
