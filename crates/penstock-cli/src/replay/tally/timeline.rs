//! Requests and refusals over time, in steps that widen as the log's span does.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::{Range, RangeInclusive};

use penstock::internal::Millis;

pub(super) const MOST_STEPS: u64 = 144;
/// Steps widen by how many are in use, and not by the span, which one wrong date could stretch.
const MOST_KEPT: usize = 1024;
/// In seconds. Each divides the next, so that widening only adds slots up. Then they double.
const STEPS: [u64; 11] = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 6 * 3600, 24 * 3600];
const DAY: Millis = 24 * 3600 * 1000;

pub struct Timeline {
    pub first: Millis,
    pub last: Millis,
    step: Millis,
    /// By their start.
    slots: BTreeMap<Millis, Slot>,
    /// The slot in use is kept out of `slots`, which spares most requests a search.
    open: Slot,
    open_span: Range<Millis>,
}

#[derive(Default)]
pub struct Slot {
    pub requests: u64,
    pub refused: u64,
    /// Refusals by the tier's place, shadow tiers included.
    pub by_tier: BTreeMap<usize, u64>,
}

impl Slot {
    pub fn refuse_in(&mut self, tier: usize, requests: u64) {
        *self.by_tier.entry(tier).or_default() += requests;
    }
}

/// A finished timeline.
pub struct Steps {
    pub length: Millis,
    /// By their start, from the first request to the last, the quiet ones too.
    pub slots: Vec<(Millis, Slot)>,
    /// Requests that are left out, since their dates lie far from all others.
    pub strays: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        let (slots, open) = Default::default();
        Self { first: Millis::MAX, last: 0, step: 1000, slots, open, open_span: 0..0 }
    }
}

impl Timeline {
    #[inline]
    pub fn slot(&mut self, time: Millis) -> &mut Slot {
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        if !self.open_span.contains(&time) {
            self.open(time);
        }
        &mut self.open
    }

    #[cold]
    fn open(&mut self, time: Millis) {
        self.close();
        while self.slots.len() > MOST_KEPT {
            self.widen();
        }
        let start = time - time % self.step;
        self.open_span = start..start + self.step;
    }

    fn close(&mut self) {
        if !self.open_span.is_empty() {
            let slot = take(&mut self.open);
            self.add(self.open_span.start, slot);
        }
    }

    fn add(&mut self, time: Millis, slot: Slot) {
        let sum = self.slots.entry(time - time % self.step).or_default();
        sum.requests += slot.requests;
        sum.refused += slot.refused;
        slot.by_tier.into_iter().for_each(|(tier, requests)| sum.refuse_in(tier, requests));
    }

    fn widen(&mut self) {
        let mut steps = STEPS.iter().map(|seconds| seconds * 1000);
        self.step = steps.find(|&step| step > self.step).unwrap_or(self.step * 2);
        take(&mut self.slots).into_iter().for_each(|(start, slot)| self.add(start, slot));
    }

    /// From the start of the first slot to that of the last.
    fn span(&self) -> RangeInclusive<Millis> {
        let mut starts = self.slots.keys().copied();
        let first = starts.next().unwrap_or(0);
        first..=starts.next_back().unwrap_or(first)
    }

    /// The span of all but the first and last hundredth of the requests, and around it ten times
    /// as much, or a day if that is more.
    fn believable_span(&self) -> Option<RangeInclusive<Millis>> {
        let requests: u64 = self.slots.values().map(|slot| slot.requests).sum();
        let fringe = (requests / 100).max(u64::from(requests >= 10));
        let past_fringe = |slots: &mut dyn Iterator<Item = (&Millis, &Slot)>| {
            let mut passed = 0;
            slots
                .filter_map(|(&start, slot)| {
                    passed += slot.requests;
                    (passed > fringe).then_some(start)
                })
                .next()
        };
        let from = past_fringe(&mut self.slots.iter())?;
        let to = past_fringe(&mut self.slots.iter().rev())?;
        let reach = (10 * (to - from)).max(DAY);
        Some(from.saturating_sub(reach)..=to + reach)
    }

    pub fn finish(mut self) -> Steps {
        self.close();
        let believable = self.believable_span().unwrap_or_else(|| self.span());
        let strays = self.slots.extract_if(.., |start, _| !believable.contains(start));
        let strays = strays.map(|(_, slot)| slot.requests).sum();
        while self.span().end() - self.span().start() > MOST_STEPS * self.step {
            self.widen();
        }
        let starts = self.span().step_by(self.step as usize);
        let slots = starts.map(|start| (start, self.slots.remove(&start).unwrap_or_default()));
        Steps { slots: slots.collect(), length: self.step, strays }
    }
}
