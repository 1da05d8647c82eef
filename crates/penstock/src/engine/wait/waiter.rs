//! One request or call that may wait: its attempts, and its rests between them.
//!
//! It stands in one line at a time, that of the counter which keeps it longest, so that it holds
//! up nobody in a tier that has room. It spends only when nobody who came earlier stands in the
//! line of any of its counters.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use super::forecast::Forecast;
use crate::controls::Controls;
use crate::engine::charge::Resolution;
use crate::engine::core::Core;
use crate::engine::core::lines::{Ahead, LineId};
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{OUTAGE_WAIT, Reason};
use crate::engine::settle::allowance::Allowance;
use crate::policy::MOST_WAITING;
use crate::store::{Charged, Mode, PerTier, Ruling, Verdict};
use crate::time::Millis;

/// A reset, an override or another node's refund may bring room sooner than was foretold.
const LONGEST_SLEEP: Millis = 1000;
/// Nothing foretells when another node will free a slot.
const SLEEP_FOR_A_SLOT: Millis = 100;
/// Those two grow with the number of lines, so that a node makes at most 50 and 200 such tries a second.
const SLEEP_FOR_EACH_LINE: Millis = 20;
const SLEEP_FOR_EACH_LINE_OF_SLOTS: Millis = 5;
/// How long past `max_wait` a request that has room may wait for those ahead of it to go.
const GRACE: Millis = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    /// Each tier's `max_wait` and `max_waiting`.
    OfTiers,
    Endless,
}

impl Patience {
    /// `None` where the claim's tier keeps nobody waiting.
    fn in_tier(self, claim: &TierDecision) -> Option<Millis> {
        match self {
            _ if claim.is_shadow() => None,
            Self::OfTiers => claim.settings().max_wait,
            Self::Endless => Some(Millis::MAX),
        }
    }

    /// False where the answer is plain without a look at any line.
    pub(super) fn applies_to(self, resolution: &Resolution) -> bool {
        let claims = resolution.record.limited();
        claims.iter().any(|claim| self.in_tier(claim).is_some())
            && resolution.record.reason == Reason::Allowed
            && resolution.refusal.is_none()
            && !claims.iter().any(|claim| !claim.is_shadow() && claim.can_never_fit())
    }
}

/// Leaves its line when dropped.
struct Place {
    core: Arc<Core>,
    line: LineId,
    number: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.core.lines.leave(self.line, self.number);
    }
}

pub(super) struct Waiter {
    resolution: Resolution,
    /// The bans, overrides and plans that it was resolved under.
    controls: Weak<Controls>,
    patience: Patience,
    number: u64,
    arrived_at: Millis,
    has_rested: bool,
    place: Option<Place>,
    /// Its present line, or the one that it has stepped out of.
    last_line: Option<LineId>,
    /// Whether it has been refused in its turn, and isn't just waiting for that turn.
    needs_nudge: bool,
    /// When it tries again, whatever else happens.
    wakes_at: Option<Millis>,
}

/// Its answer, or itself once it stands in a line.
pub(super) type Tried = Result<Allowance, Box<Waiter>>;

/// What a ruling means for a waiter.
enum Prospect {
    Admitted,
    Refused,
    /// By the claim at this index, for at least this long.
    Held(usize, Millis),
}

impl Waiter {
    pub(super) fn new(resolution: Resolution, patience: Patience) -> Box<Self> {
        let core = &resolution.record.rules.core;
        Box::new(Self {
            controls: Arc::downgrade(&core.store.controls()),
            patience,
            number: core.lines.next_number(),
            arrived_at: core.clock.now().steady,
            has_rested: false,
            place: None,
            last_line: None,
            needs_nudge: false,
            wakes_at: None,
            resolution,
        })
    }

    /// Stands in line before its first attempt, which keeps the order of calls whose futures
    /// are first polled in another.
    pub(super) fn queue(&mut self) {
        if self.patience.applies_to(&self.resolution) && !self.stand(0) {
            self.resolution.record.reject_call(format!("{MOST_WAITING} calls are waiting already"));
        }
    }

    pub(super) async fn persist<F: Future<Output = ()>>(
        mut self: Box<Self>,
        mut again: impl FnMut() -> Option<Resolution>,
        mut sleep: impl FnMut(Duration) -> F,
    ) -> Allowance {
        loop {
            self.rest(&mut sleep).await;
            if self.is_out_of_date() {
                self.controls = Arc::downgrade(&self.core().store.controls());
                // A body that was read at first may be out of the caller's reach by now.
                let did_without = self.resolution.wants_body;
                let is_as_good = |it: &Resolution| {
                    !it.wants_body || (did_without && it.record.problem.is_none())
                };
                if let Some(fresh) = again().filter(is_as_good) {
                    self.resolution = fresh;
                }
            }
            match self.attempt().await {
                Ok(allowance) => return allowance,
                Err(waiter) => self = waiter,
            }
        }
    }

    pub(super) async fn attempt(mut self: Box<Self>) -> Tried {
        while self.patience.applies_to(&self.resolution) {
            let elapsed = self.now().saturating_sub(self.arrived_at);
            let ahead: PerTier<_> = self.claims().iter().map(|it| self.ahead_in(it)).collect();
            let behind = ahead.iter().position(Option::is_some);
            // It joins before it asks, so that those who come meanwhile count it.
            let has_place = self.place.is_some() || behind.is_none_or(|index| self.stand(index));
            let ruling = match behind {
                Some(_) => self.forecast(&ahead).await,
                None => self.try_to_spend(elapsed).await,
            };
            // A refusal by a tier that keeps nobody waiting is a real one, and may start a block.
            if behind.is_some() && self.is_refused_outright(&ruling) {
                break;
            }
            match self.prospect(&ruling, elapsed) {
                Prospect::Held(index, wait) if has_place && self.stand(index) => {
                    self.resolution.record.undo(&ruling);
                    let is_behind = ahead[index].is_some();
                    if is_behind || self.ahead_in(&self.claims()[index]).is_none() {
                        self.plan_rest(index, (!is_behind).then_some(wait));
                        return Err(self);
                    }
                }
                _ => {
                    self.note_wait();
                    return Ok(self.resolution.accept(&ruling, Mode::Spend));
                }
            }
        }
        self.note_wait();
        let Self { resolution, place, .. } = *self;
        drop(place);
        Ok(resolution.spend().await)
    }

    fn core(&self) -> &Arc<Core> {
        &self.resolution.record.rules.core
    }

    fn now(&self) -> Millis {
        self.core().clock.now().steady
    }

    fn claims(&self) -> &[TierDecision] {
        self.resolution.record.limited()
    }

    fn is_out_of_date(&self) -> bool {
        self.resolution.record.rules.is_replaced.load(Relaxed)
            || self.controls.as_ptr() != Arc::as_ptr(&self.core().store.controls())
    }

    fn ahead_in(&self, claim: &TierDecision) -> Option<Ahead> {
        self.patience.in_tier(claim)?;
        self.core().lines.ahead(line_of(claim), self.number)
    }

    /// Moves to the line of the claim at `index`, unless that is full.
    fn stand(&mut self, index: usize) -> bool {
        let (claim, core) = (&self.claims()[index], Arc::clone(self.core()));
        let (line, cost, number) = (line_of(claim), claim.cost, self.number);
        if self.place.as_ref().is_some_and(|place| place.line == line) {
            return true;
        }
        let is_bounded = self.patience == Patience::OfTiers && self.last_line != Some(line);
        let most = if is_bounded { claim.settings().max_waiting } else { MOST_WAITING };
        let may_have_missed_a_nudge = claim.settings().awaits_response();
        self.place = None;
        if !core.lines.join(line, number, cost, most) {
            return false;
        }
        if may_have_missed_a_nudge && core.lines.ahead(line, number).is_none() {
            core.lines.nudge(line.0);
        }
        (self.place, self.last_line) = (Some(Place { core, line, number }), Some(line));
        true
    }

    async fn forecast(&self, ahead: &[Option<Ahead>]) -> Ruling {
        let forecasts: PerTier<_> = (self.claims().iter().zip(ahead))
            .map(|(claim, ahead)| Some(Forecast::new(claim, ahead.as_ref()?)))
            .collect();
        let charged = {
            let questions: PerTier<_> = (self.claims().iter().zip(&forecasts))
                .map(|(claim, it)| it.as_ref().map_or(claim.charge(Mode::Peek), Forecast::question))
                .collect();
            self.core().store.charge(&questions, self.resolution.record.stacking)
        };
        let mut ruling = charged.ruling().await;
        for (forecast, outcome) in forecasts.iter().zip(&mut ruling.outcomes) {
            if let Some(forecast) = forecast {
                forecast.complete(outcome, ruling.now);
            }
        }
        ruling
    }

    async fn try_to_spend(&mut self, elapsed: Millis) -> Ruling {
        let is_endless = self.patience == Patience::Endless;
        // A refused spend would start the block. A tier with `max_wait` has none.
        if is_endless && self.claims().iter().any(|it| it.settings().block_for.is_some()) {
            let ruling = self.resolution.record.ask(Mode::Peek).ruling().await;
            if !matches!(self.prospect(&ruling, elapsed), Prospect::Admitted) {
                return ruling;
            }
        }
        self.core().note_charge();
        let charged = self.resolution.record.ask(Mode::Spend);
        let line = self.place.as_ref().map(|place| place.line).filter(|_| !is_endless);
        let index = self.claims().iter().position(|claim| Some(line_of(claim)) == line);
        let (Some(line), Some(index), Charged::Later(_)) = (line, index, &charged) else {
            return charged.ruling().await;
        };
        // Where there is known to be room, the next need not wait for this one's answer. Or else a
        // line would move one request in a round trip, and a busy one would never end.
        if self.core().lines.take_room(line, self.claims()[index].cost) {
            self.place = None;
            return charged.ruling().await;
        }
        let ruling = charged.ruling().await;
        let room = ruling.outcomes.get(index).filter(|outcome| outcome.receipt.is_some());
        self.core().lines.note_room(line, room.map_or(0, |outcome| outcome.remaining));
        ruling
    }

    fn is_refused_outright(&self, ruling: &Ruling) -> bool {
        self.claims().iter().zip(&ruling.outcomes).any(|(claim, outcome)| {
            outcome.verdict == Verdict::Refused
                && !claim.is_shadow()
                && self.patience.in_tier(claim).is_none()
        })
    }

    fn prospect(&self, ruling: &Ruling, elapsed: Millis) -> Prospect {
        let mut longest = None;
        for (index, (claim, outcome)) in self.claims().iter().zip(&ruling.outcomes).enumerate() {
            let wait = match outcome.verdict {
                _ if claim.is_shadow() => continue,
                Verdict::Refused => claim.least_wait(outcome, ruling.now),
                Verdict::Unavailable if self.patience == Patience::Endless => OUTAGE_WAIT,
                Verdict::Unavailable => return Prospect::Refused,
                _ => continue,
            };
            let needed = match wait {
                0 => elapsed.saturating_sub(GRACE - 1),
                _ => elapsed.saturating_add(wait),
            };
            let is_too_late = self.patience.in_tier(claim).is_none_or(|most| needed > most);
            if is_too_late || self.core().lines.is_stopped() {
                return Prospect::Refused;
            }
            longest = longest.max(Some((wait, self.last_line == Some(line_of(claim)), index)));
        }
        longest.map_or(Prospect::Admitted, |(wait, _, index)| Prospect::Held(index, wait))
    }

    /// `foretold` is the wait of one that is first in its line.
    fn plan_rest(&mut self, index: usize, foretold: Option<Millis>) {
        let (claim, now) = (&self.claims()[index], self.now());
        let retry_at = foretold.map(|wait| {
            let lines = self.core().lines.count() as Millis;
            now + match claim.is_slot() {
                true => SLEEP_FOR_A_SLOT.max(lines * SLEEP_FOR_EACH_LINE_OF_SLOTS),
                false => wait.clamp(1, LONGEST_SLEEP.max(lines * SLEEP_FOR_EACH_LINE)),
            }
        });
        let most = claim.settings().max_wait.filter(|_| self.patience == Patience::OfTiers);
        let deadline = most.map(|most| self.arrived_at + most);
        // A slot's deadline may have passed while the store was asked.
        let is_in_grace = |deadline| deadline <= now && foretold.is_none();
        let deadline = deadline.map(|it| if is_in_grace(it) { it + GRACE } else { it });
        self.wakes_at = retry_at.into_iter().chain(deadline).min();
        self.needs_nudge = foretold.is_some();
    }

    async fn rest<F: Future<Output = ()>>(&mut self, sleep: &mut impl FnMut(Duration) -> F) {
        let Some(Place { core, line, number }) = &self.place else { return };
        let (now, needs_nudge) = (core.clock.now().steady, self.needs_nudge);
        let length = self.wakes_at.map(|at| Duration::from_millis(at.saturating_sub(now)));
        let mut sleeping = pin!(async move {
            match length {
                Some(length) => sleep(length).await,
                None => std::future::pending().await,
            }
        });
        let has_rested = &mut self.has_rested;
        poll_fn(|context| match core.lines.poll_turn(*line, *number, needs_nudge, context) {
            Poll::Ready(()) => Poll::Ready(()),
            Poll::Pending => {
                *has_rested = true;
                sleeping.as_mut().poll(context)
            }
        })
        .await;
    }

    fn note_wait(&mut self) {
        if self.has_rested {
            let waited = self.now().saturating_sub(self.arrived_at);
            self.resolution.record.waited = u32::try_from(waited).unwrap_or(u32::MAX);
        }
    }
}

fn line_of(claim: &TierDecision) -> LineId {
    ((claim.tier.counters.id(), claim.key.id), claim.limit.units().unwrap_or(u32::MAX))
}
