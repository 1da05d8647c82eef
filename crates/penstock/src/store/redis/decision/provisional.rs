//! Deciding one request on Redis.
//!
//! Counters in one slot are decided by one atomic job. Otherwise each is reserved where it lives,
//! and those that the stacking rule would not have spent are rolled back.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::policy::Stacking;
use crate::store::charge::{Adjustment, Charge, Mode, Outcome, PerTier, Ruling, Verdict};
use crate::store::error::StoreError;
use crate::store::redis::dispatch::JobHandle;
use crate::store::redis::script::{CounterReply, Job, JobError, Operation, OwnedCharge};
use crate::store::redis::worker::Worker;
use crate::store::stacking::{CounterAction, Stacker};
use crate::time::Millis;

/// Dropping it before it is accepted gives back what it spent.
pub(crate) struct ProvisionalRuling {
    worker: Arc<Worker>,
    job: Arc<Job>,
    /// One for each of the job's charges.
    parts: PerTier<RulingPart>,
}

#[derive(Clone, Copy)]
enum RulingPart {
    Shared(CounterReply),
    /// Its master is down, while others in the cluster are up.
    Unanswered,
    Local {
        outcome: Outcome,
        now: Millis,
    },
}

impl RulingPart {
    fn answer(&self) -> Option<CounterReply> {
        match *self {
            Self::Shared(answer) => Some(answer),
            _ => None,
        }
    }

    fn now(&self) -> Option<Millis> {
        match *self {
            Self::Shared(CounterReply { now, .. }) | Self::Local { now, .. } => Some(now),
            Self::Unanswered => None,
        }
    }

    fn outcome(&self, charge: &Charge<'_>, now: Millis) -> Option<Outcome> {
        match self {
            Self::Shared(answer) => Some(answer.outcome(charge, now)),
            Self::Local { outcome, .. } => Some(*outcome),
            Self::Unanswered => None,
        }
    }

    fn fits(&self) -> bool {
        let verdict = match *self {
            Self::Shared(answer) => answer.verdict,
            Self::Local { outcome, .. } => outcome.verdict,
            Self::Unanswered => Verdict::Unchecked,
        };
        !matches!(verdict, Verdict::Refused | Verdict::Unavailable)
    }
}

/// `posted` is the whole job, where its counters share a slot. `None` leaves the whole request to the outage rules.
pub(super) async fn decide(
    worker: Arc<Worker>,
    job: Arc<Job>,
    posted: Option<JobHandle>,
    stacking: Stacking,
    deadline: Instant,
) -> Option<ProvisionalRuling> {
    if let Some(posted) = posted {
        match worker.answers(posted).await {
            Ok(answers) => {
                let parts = answers.into_iter().map(RulingPart::Shared);
                return Some(ProvisionalRuling::new(worker, job, parts));
            }
            Err(JobError::Scattered) => {}
            Err(error) => {
                worker.context().health.note_miss(|| error.into());
                return None;
            }
        }
    }
    // Boxed, so that the usual path's future stays small.
    Box::pin(decide_across_slots(&worker, job, stacking, deadline)).await
}

async fn decide_across_slots(
    worker: &Arc<Worker>,
    job: Arc<Job>,
    stacking: Stacking,
    deadline: Instant,
) -> Option<ProvisionalRuling> {
    let reserve =
        |charge| worker.send_one(Job::on(charge, Operation::Reserve, job.lease), Some(deadline));
    let reserved = join_all(job.charges.iter().map(reserve)).await;
    let parts = reserved.into_iter().map(|reply| {
        let missed = |error: JobError| {
            worker.context().health.note_miss(|| error.into());
            RulingPart::Unanswered
        };
        reply.map_or_else(missed, RulingPart::Shared)
    });
    let mut ruling = ProvisionalRuling::new(worker.clone(), job.clone(), parts);
    let charges: PerTier<Charge<'_>> = job.charges.iter().map(OwnedCharge::borrowed).collect();
    let is_late = Instant::now() >= deadline;
    match is_late {
        true => worker.context().health.note_miss(|| StoreError("it answered too late".to_owned())),
        false => ruling.decide_unanswered(&charges, stacking),
    }

    let refuses = |(charge, part): (&Charge<'_>, &RulingPart)| charge.can_refuse() && !part.fits();
    let mut stacker = Stacker::new(stacking, charges.iter().zip(&ruling.parts).any(refuses));
    let mut corrections = Vec::new();
    for (part, charge) in ruling.parts.iter_mut().zip(&job.charges) {
        let action = match is_late {
            true => CounterAction { verdict: Verdict::Unreached, spend: false },
            false => stacker.next(&charge.borrowed(), part.fits()),
        };
        if let RulingPart::Shared(answer) = part {
            corrections.push(correct(worker, charge, answer, action));
        }
    }
    join_all(corrections).await;
    (!is_late).then_some(ruling)
}

/// Turns a reservation into what `action` would have done to the counter.
async fn correct(
    worker: &Worker,
    charge: &OwnedCharge,
    answer: &mut CounterReply,
    action: CounterAction,
) {
    let may_block = charge.block_for().is_some() && charge.mode == Mode::Spend;
    let corrected = match answer.mark {
        // It stays pending until the response.
        Some(_) if action.spend && charge.counters.tier.awaits_response() => None,
        Some(mark) => {
            let units = if action.spend { mark.units } else { 0 };
            let reserved = Charge { cost: mark.units, ..charge.borrowed() };
            match Job::settling(&reserved, Some(mark), units, true) {
                Some(job) => worker
                    .see_settled(worker.post_settlement(job.into()))
                    .await
                    .ok()
                    .filter(|_| !action.spend),
                None => None,
            }
        }
        None if may_block && action.verdict == Verdict::Refused && !answer.is_blocked() => {
            // If units have come back since, the refusal still stands on the first answer.
            let refused = worker.send_one(Job::on(charge, Operation::Refuse, 0), None).await;
            refused.ok().filter(CounterReply::is_blocked)
        }
        None => None,
    };
    let mark = answer.mark.filter(|_| action.spend);
    *answer = CounterReply { verdict: action.verdict, mark, ..corrected.unwrap_or(*answer) };
}

impl ProvisionalRuling {
    fn new(worker: Arc<Worker>, job: Arc<Job>, parts: impl Iterator<Item = RulingPart>) -> Self {
        let parts: PerTier<RulingPart> = parts.collect();
        for (charge, part) in job.charges.iter().zip(&parts) {
            if let Some(mark) = part.answer().and_then(|answer| answer.mark) {
                worker.leases.hold(charge, mark);
            }
        }
        Self { worker, job, parts }
    }

    fn decide_unanswered(&mut self, charges: &[Charge<'_>], stacking: Stacking) {
        let (mut unanswered, mut refused_after) = (PerTier::new(), None);
        for (charge, part) in charges.iter().zip(&self.parts) {
            if matches!(part, RulingPart::Unanswered) {
                unanswered.push(*charge);
            } else if !part.fits() && charge.can_refuse() {
                refused_after.get_or_insert(unanswered.len());
            }
        }
        if !unanswered.is_empty() {
            let Ruling { now, outcomes } =
                self.worker.charge_locally(&unanswered, stacking, refused_after);
            let parts = self.parts.iter_mut().filter(|it| matches!(it, RulingPart::Unanswered));
            for (part, outcome) in parts.zip(outcomes) {
                *part = RulingPart::Local { outcome, now };
            }
        }
    }

    /// Also gives Redis's answers, if it decided every charge.
    pub(super) fn accept(mut self) -> (Ruling, Option<PerTier<CounterReply>>) {
        let parts = std::mem::take(&mut self.parts);
        // By the earliest of the servers' clocks, no wait is understated.
        let now = parts.iter().filter_map(RulingPart::now).min().unwrap_or_default();
        let each = self.job.charges.iter().zip(&parts);
        let outcomes = each.filter_map(|(charge, part)| part.outcome(&charge.borrowed(), now));
        let answers = parts.iter().map(RulingPart::answer).collect();
        (Ruling { now, outcomes: outcomes.collect() }, answers)
    }
}

impl Drop for ProvisionalRuling {
    fn drop(&mut self) {
        for (charge, part) in self.job.charges.iter().map(OwnedCharge::borrowed).zip(&self.parts) {
            if let Some(Outcome { receipt: receipt @ Some(_), .. }) = part.outcome(&charge, 0) {
                self.worker.settle(&[Adjustment { charge, receipt, units: 0 }], None);
            }
        }
    }
}
