use std::collections::VecDeque;

use super::{Meter, Quota};
use crate::time::Millis;

/// Up to this limit every charge keeps its own return time.
pub const EXACT_UP_TO: u32 = 128;
/// Above it, return times are rounded up to this fraction of the window, which bounds the log.
const STEPS_PER_WINDOW: Millis = 100;

/// A log of when spent units come back, earliest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct SlidingWindow {
    returns: VecDeque<(Millis, u32)>,
    used: u32,
}

impl SlidingWindow {
    #[cfg(test)]
    pub(super) fn log_length(&self) -> usize {
        self.returns.len()
    }
}

impl Meter for SlidingWindow {
    fn advance(&mut self, _: Quota, now: Millis) {
        while let Some((_, units)) = self.returns.pop_front_if(|(at, _)| *at <= now) {
            self.used -= units;
        }
    }

    fn used(&self, _: Quota) -> u32 {
        self.used
    }

    fn falls_to(&self, target: u32, _: Quota, now: Millis) -> Millis {
        let mut used = self.used;
        let enough = self.returns.iter().find(|(_, units)| {
            used -= units;
            used <= target
        });
        enough.map_or(now, |&(at, _)| at)
    }

    fn spend(&mut self, cost: u32, quota: Quota, now: Millis) -> Millis {
        let step =
            if quota.limit <= EXACT_UP_TO { 1 } else { (quota.window / STEPS_PER_WINDOW).max(1) };
        let due = (now + quota.window).next_multiple_of(step);
        self.used += cost;
        match self.returns.back_mut() {
            Some((last, units)) if *last >= due => {
                *units += cost;
                *last
            }
            _ => {
                self.returns.push_back((due, cost));
                due
            }
        }
    }

    fn refund(&mut self, cost: u32, mark: Millis, _: Quota, _: Millis) {
        let Ok(index) = self.returns.binary_search_by_key(&mark, |&(at, _)| at) else { return };
        let units = &mut self.returns[index].1;
        let credit = cost.min(*units);
        *units -= credit;
        self.used -= credit;
        if *units == 0 {
            self.returns.remove(index);
        }
    }

    fn expires_at(&self) -> Millis {
        self.returns.back().map_or(0, |&(at, _)| at)
    }
}
