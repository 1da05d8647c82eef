use super::fixed_window::FixedWindow;
use super::meter::{Mark, Meter, Quota};
use super::saved::Saved;
use crate::time::{DAY, Millis};

/// How long a finished period stays readable.
pub(crate) const KEPT_FOR: Millis = 35 * DAY;

/// A fixed window of a calendar day or month, which keeps its finished periods for billing.
#[derive(Clone, Debug, Default)]
pub(crate) struct CalendarWindow {
    open: FixedWindow,
    /// Earliest first. None is empty.
    finished: Box<[FixedWindow]>,
}

impl CalendarWindow {
    fn periods(&self) -> impl DoubleEndedIterator<Item = &FixedWindow> {
        self.finished.iter().chain([&self.open]).filter(|period| period.expires_at() > 0)
    }

    /// The last stays open until the next `advance`.
    fn of(mut periods: Vec<FixedWindow>) -> Self {
        Self { open: periods.pop().unwrap_or_default(), finished: periods.into() }
    }
}

impl Meter for CalendarWindow {
    fn advance(&mut self, _: Quota, now: Millis) {
        if (1..=now).contains(&self.open.expires_at()) {
            let kept = self.periods().filter(|period| period.expires_at() + KEPT_FOR > now);
            *self = Self { finished: kept.copied().collect(), open: FixedWindow::default() };
        }
    }

    fn used(&self, quota: Quota) -> u32 {
        self.open.used(quota)
    }

    fn falls_to(&self, units: u32, quota: Quota, now: Millis) -> Millis {
        self.open.falls_to(units, quota, now)
    }

    fn add(&mut self, units: u32, quota: Quota, now: Millis) -> Mark {
        self.open.add(units, quota, now)
    }

    /// A request that outlasts its period is billed there at what it really cost.
    fn refund(&mut self, units: u32, mark: Mark, quota: Quota) {
        self.open.refund(units, mark, quota);
        if self.finished.last().is_some_and(|last| mark.due <= last.expires_at()) {
            let mut finished = std::mem::take(&mut self.finished).into_vec();
            finished.iter_mut().for_each(|period| period.refund(units, mark, quota));
            finished.retain(|period| period.expires_at() > 0);
            self.finished = finished.into();
        }
    }

    fn take_back(&mut self, units: u32, quota: Quota) {
        self.open.take_back(units, quota);
    }

    fn expires_at(&self) -> Millis {
        self.periods().next_back().map_or(0, |last| last.expires_at() + KEPT_FOR)
    }

    fn reset(&mut self) {
        self.open = FixedWindow::default();
    }

    fn worth(&self, quota: Quota) -> u32 {
        self.periods().map(|period| period.used(quota)).max().unwrap_or(0)
    }

    /// Period by period. Two clocks put one period's end a little apart.
    fn raise(&mut self, listed: Self, quota: Quota) -> bool {
        let mut finished = self.finished.to_vec();
        let mut is_raised = self.open.raise(listed.open, quota);
        for period in listed.finished {
            let end = period.expires_at();
            let place = finished.partition_point(|own| own.expires_at() + DAY / 2 < end);
            if finished.get(place).is_none_or(|own| own.expires_at() >= end + DAY / 2) {
                finished.insert(place, FixedWindow::default());
            }
            is_raised |= finished[place].raise(period, quota);
        }
        self.finished = finished.into();
        is_raised
    }
}

/// Each period as a fixed window, earliest first.
impl Saved for CalendarWindow {
    fn save(&self, shift: i64, out: &mut Vec<u8>) {
        self.periods().for_each(|period| period.save(shift, out));
    }

    fn restore(bytes: &mut &[u8], shift: i64) -> Option<Self> {
        let mut periods = Vec::new();
        while !bytes.is_empty() {
            periods.push(FixedWindow::restore(bytes, shift)?);
        }
        Some(Self::of(periods))
    }
}
