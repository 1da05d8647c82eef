//! Deciding one request on Redis.
//!
//! Counters in one slot are decided by one atomic job. Otherwise each is reserved where it lives,
//! and those that the stacking rule would not have spent are rolled back.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::engine::Engine;
use crate::policy::Stacking;
use crate::store::redis::{Answer, Claim, Failure, Job, Operation};
use crate::store::stacking::{Action, actions};
use crate::store::{Charge, Outcome, PerTier, Ruling, Settlement, Verdict};
use crate::time::Millis;

/// Dropping it before it is accepted gives back what it spent.
pub(super) struct Decision {
    engine: Arc<Engine>,
    job: Arc<Job>,
    /// One for each of the job's claims.
    parts: PerTier<Part>,
}

#[derive(Clone, Copy)]
enum Part {
    Shared(Answer),
    /// Its master is down, while others in the cluster are up.
    Unanswered,
    Local {
        outcome: Outcome,
        now: Millis,
    },
}

impl Part {
    fn answer(&self) -> Option<Answer> {
        match *self {
            Self::Shared(answer) => Some(answer),
            _ => None,
        }
    }

    fn now(&self) -> Option<Millis> {
        match *self {
            Self::Shared(Answer { now, .. }) | Self::Local { now, .. } => Some(now),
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

/// `None` leaves the whole request to the outage rules.
pub(super) async fn make(
    engine: Arc<Engine>,
    claims: PerTier<Claim>,
    stacking: Stacking,
    deadline: Instant,
) -> Option<Decision> {
    let first_slot = engine.router.slot(claims.first()?);
    let is_one_slot = claims[1..].iter().all(|claim| engine.router.slot(claim) == first_slot);
    let (operation, mark) = (Operation::Decide(stacking), engine.leases.current());
    let job = Arc::new(Job { operation, claims, mark });
    if is_one_slot {
        match engine.router.send(job.clone(), Some(deadline)).await {
            Ok(answers) => {
                return Some(Decision::new(engine, job, answers.into_iter().map(Part::Shared)));
            }
            Err(Failure::Scattered) => {}
            Err(_) => return None,
        }
    }
    // Boxed, so that the usual path's future stays small.
    Box::pin(make_across_slots(engine, job, stacking, deadline)).await
}

async fn make_across_slots(
    engine: Arc<Engine>,
    job: Arc<Job>,
    stacking: Stacking,
    deadline: Instant,
) -> Option<Decision> {
    let reserve =
        |claim| engine.send_one(Job::on(claim, Operation::Reserve, job.mark), Some(deadline));
    let reserved = join_all(job.claims.iter().map(reserve)).await;
    let parts = reserved.into_iter().map(|result| result.map_or(Part::Unanswered, Part::Shared));
    let mut decision = Decision::new(engine.clone(), job.clone(), parts);
    if Instant::now() >= deadline {
        return None;
    }

    let charges: PerTier<Charge<'_>> = job.claims.iter().map(Claim::charge).collect();
    decision.decide_unanswered(&charges, stacking);
    let fits: PerTier<bool> = decision.parts.iter().map(Part::fits).collect();
    let each =
        decision.parts.iter_mut().zip(&job.claims).zip(actions(stacking, &charges, &fits, false));
    let corrections = each.filter_map(|((part, claim), action)| match part {
        Part::Shared(answer) => Some(correct(&engine, claim, answer, action)),
        _ => None,
    });
    join_all(corrections.collect::<Vec<_>>()).await;
    Some(decision)
}

/// Turns a reservation into what `action` would have done to the counter.
async fn correct(engine: &Engine, claim: &Claim, answer: &mut Answer, action: Action) {
    let may_block = claim.block_for().is_some();
    let corrected = match answer.mark {
        Some(mark) if !action.spend => engine.settle(claim, mark, true).await,
        Some(mark) if may_block && !claim.account.tier.awaits_response() => {
            engine.settle(claim, mark, false).await;
            None
        }
        None if may_block && action.verdict == Verdict::Refused && !answer.is_blocked() => {
            // If room has come since, the refusal still stands on the first answer.
            let refused = engine.send_one(Job::on(claim, Operation::Refuse, 0), None).await;
            refused.ok().filter(Answer::is_blocked)
        }
        _ => None,
    };
    let mark = answer.mark.filter(|_| action.spend);
    *answer = Answer { verdict: action.verdict, mark, ..corrected.unwrap_or(*answer) };
}

impl Decision {
    fn new(engine: Arc<Engine>, job: Arc<Job>, parts: impl Iterator<Item = Part>) -> Self {
        let parts: PerTier<Part> = parts.collect();
        for (claim, part) in job.claims.iter().zip(&parts) {
            if let Part::Shared(Answer { mark: Some(lease), .. }) = *part {
                engine.leases.hold(claim, lease);
            }
        }
        Self { engine, job, parts }
    }

    fn decide_unanswered(&mut self, charges: &[Charge<'_>], stacking: Stacking) {
        let (mut unanswered, mut refused_after) = (PerTier::new(), None);
        for (charge, part) in charges.iter().zip(&self.parts) {
            if matches!(part, Part::Unanswered) {
                unanswered.push(*charge);
            } else if !part.fits() && !charge.account.tier.shadow {
                refused_after.get_or_insert(unanswered.len());
            }
        }
        if !unanswered.is_empty() {
            let Ruling { now, outcomes } =
                self.engine.decide_locally(&unanswered, stacking, refused_after);
            let parts = self.parts.iter_mut().filter(|part| matches!(part, Part::Unanswered));
            parts.zip(outcomes).for_each(|(part, outcome)| *part = Part::Local { outcome, now });
        }
    }

    /// Also gives Redis's answers, if it decided every charge.
    pub(super) fn accept(mut self) -> (Ruling, Option<PerTier<Answer>>) {
        let parts = std::mem::take(&mut self.parts);
        // By the earliest of the servers' clocks, no wait is understated.
        let now = parts.iter().filter_map(Part::now).min().unwrap_or_default();
        let outcomes = self.job.claims.iter().zip(&parts).filter_map(|(claim, part)| match part {
            Part::Shared(answer) => Some(answer.outcome(&claim.charge(), now)),
            Part::Local { outcome, .. } => Some(*outcome),
            Part::Unanswered => None,
        });
        (Ruling { now, outcomes: outcomes.collect() }, parts.iter().map(Part::answer).collect())
    }
}

impl Drop for Decision {
    fn drop(&mut self) {
        for (claim, part) in self.job.claims.iter().zip(&self.parts) {
            match *part {
                Part::Shared(Answer { mark: Some(mark), .. }) => {
                    self.engine.settle_later(claim.clone(), mark, true);
                }
                Part::Local { outcome: Outcome { receipt: Some(receipt), .. }, .. } => {
                    let charge = claim.charge();
                    self.engine.memory.settle(&[Settlement { charge, receipt, refund: true }]);
                }
                _ => {}
            }
        }
    }
}
