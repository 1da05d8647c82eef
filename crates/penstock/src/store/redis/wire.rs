//! The script's arguments and reply. Both are packed big-endian, since Lua parses text slowly.
//!
//! After the keys come three arguments:
//!
//! 1. whether the call is plain, its deadline, and a virtual `now` or -1;
//! 2. the rules: all that claims say besides their key, each distinct one once;
//! 3. the program: for each job its operation and number of claims, and then each claim's key and
//!    rule, as 16-bit indexes from 1. A plain call has bytes, and takes its keys in order.
//!
//! The reply is Redis's time, and then a record for each claim unless the deadline had passed.

use bytes::{Buf, BufMut};
use foldhash::HashMap;

use super::layout::Layout;
use super::{Answer, Claim, Job, Operation};
use crate::policy::{Algorithm, Stacking, TierSettings, Window};
use crate::store::stacking::actions;
use crate::store::{Charge, PerTier, Verdict};
use crate::time::Millis;

/// A plain call's indexes fit a byte, and Redis's other clients never wait long behind a call.
pub(super) const CLAIMS_PER_CALL: usize = 255;

const RULE_SIZE: usize = 39;
const DAY: Millis = 86_400_000;

/// Which form a counter is stored in.
fn meter_number(tier: &TierSettings) -> u8 {
    match tier.algorithm {
        Algorithm::FixedWindow if tier.window.nominal() <= DAY => 1,
        Algorithm::FixedWindow => 2,
        Algorithm::SlidingWindow => 3,
        Algorithm::TokenBucket => 4,
        Algorithm::Concurrency => 5,
    }
}

fn operation_number(operation: Operation) -> u8 {
    match operation {
        Operation::Decide(Stacking::AllOrNothing) => 1,
        Operation::Decide(Stacking::InOrder) => 2,
        Operation::Look => 3,
        Operation::Reserve => 4,
        Operation::Refuse => 5,
        Operation::Keep => 6,
        Operation::Refund => 7,
        Operation::Renew => 8,
        Operation::Reset => 9,
    }
}

/// Whether `plain.lua` can run it.
pub(super) fn is_plain(job: &Job) -> bool {
    let is_bare = |tier: &TierSettings| {
        meter_number(tier) == 1
            && !tier.shadow
            && !tier.awaits_response()
            && tier.block_for.is_none()
    };
    matches!(job.operation, Operation::Decide(_) | Operation::Reserve)
        && job.claims.len() <= CLAIMS_PER_CALL
        && job.claims.iter().all(|claim| is_bare(&claim.account.tier))
}

fn rule(claim: &Claim, job: &Job) -> [u8; RULE_SIZE] {
    let tier = &claim.account.tier;
    let window = match tier.window {
        Window::Span(length) => length as f64,
        Window::CalendarDay => -1.0,
        Window::CalendarMonth => -2.0,
    };
    let mut bytes = [0; RULE_SIZE];
    let mut rule = &mut bytes[..];
    rule.put_slice(&[meter_number(tier), tier.shadow.into(), tier.awaits_response().into()]);
    [claim.limit, claim.capacity, claim.cost].into_iter().for_each(|units| rule.put_u32(units));
    rule.put_f64(window);
    rule.put_f64(claim.block_for().unwrap_or(0) as f64);
    rule.put_f64(job.mark as f64);
    bytes
}

/// The terms of one call.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub is_plain: bool,
    /// On Redis's clock.
    pub deadline: f64,
    pub virtual_now: Option<Millis>,
}

/// Appends everything after the script's name to an `EVAL` or `EVALSHA`.
pub(super) fn encode<'j>(
    command: &mut redis::Cmd,
    jobs: impl Iterator<Item = &'j Job>,
    terms: Terms,
    layout: &Layout,
) {
    let (mut keys, mut key_indexes) = (Vec::new(), HashMap::default());
    let (mut rules, mut rule_indexes) = (Vec::new(), HashMap::default());
    let mut program = Vec::new();
    let mut push = |word: usize| match terms.is_plain {
        true => program.put_u8(word as u8),
        false => program.put_u16(word as u16),
    };
    for job in jobs {
        push(operation_number(job.operation).into());
        push(job.claims.len());
        for claim in &job.claims {
            let mut add_key = || {
                keys.push(claim);
                keys.len()
            };
            if terms.is_plain {
                add_key();
            } else {
                let counter = (claim.account.counters_id(), claim.key);
                push(*key_indexes.entry(counter).or_insert_with(add_key));
            }
            push(*rule_indexes.entry(rule(claim, job)).or_insert_with_key(|rule| {
                rules.put_slice(rule);
                rules.len() / RULE_SIZE
            }));
        }
    }

    command.arg(keys.len());
    let mut name = Vec::new();
    for claim in keys {
        name.clear();
        layout.write_counter(claim, &mut name);
        command.arg(&name[..]);
    }
    let mut header = vec![u8::from(terms.is_plain)];
    header.put_f64(terms.deadline);
    header.put_f64(terms.virtual_now.map_or(-1.0, |now| now as f64));
    command.arg(header).arg(rules).arg(program);
}

/// Reads a reply, job by job. Every method gives `None` where the reply is too short.
pub(super) struct Reply<'r> {
    rest: &'r [u8],
    terms: Terms,
    pub real_now: Millis,
}

impl<'r> Reply<'r> {
    pub(super) fn new(mut rest: &'r [u8], terms: Terms) -> Option<Self> {
        let real_now = instant(&mut rest)?;
        Some(Self { rest, terms, real_now })
    }

    pub(super) fn came_too_late(&self) -> bool {
        self.real_now as f64 > self.terms.deadline
    }

    pub(super) fn answers(&mut self, job: &Job) -> Option<PerTier<Answer>> {
        let now = self.terms.virtual_now.unwrap_or(self.real_now);
        match self.terms.is_plain {
            true => self.plain_answers(job, now),
            false => job.claims.iter().map(|_| self.answer(now)).collect(),
        }
    }

    fn answer(&mut self, now: Millis) -> Option<Answer> {
        let verdicts = [Verdict::Fits, Verdict::Refused, Verdict::Unreached];
        Some(Answer {
            now,
            verdict: *verdicts.get(usize::from(self.rest.try_get_u8().ok()?))?,
            remaining: self.rest.try_get_u32().ok()?,
            resets_at: instant(&mut self.rest)?,
            fits_at: instant(&mut self.rest)?,
            blocked_until: instant(&mut self.rest)?,
            mark: Some(instant(&mut self.rest)?).filter(|&mark| mark != 0),
        })
    }

    /// A plain call gives only each window as it was before the job, which spares Redis the rest.
    fn plain_answers(&mut self, job: &Job, now: Millis) -> Option<PerTier<Answer>> {
        let charges: PerTier<Charge<'_>> = job.claims.iter().map(Claim::charge).collect();
        let window = |_| Some((self.rest.try_get_f64().ok()? as u32, instant(&mut self.rest)?));
        let windows: PerTier<(u32, Millis)> = charges.iter().map(window).collect::<Option<_>>()?;
        let has_room =
            |charge: &Charge<'_>, used| charge.cost <= charge.capacity.saturating_sub(used);
        let each = || charges.iter().zip(&windows);
        let fits: PerTier<bool> =
            each().map(|(charge, &(used, _))| has_room(charge, used)).collect();
        let stacking = match job.operation {
            Operation::Decide(stacking) => stacking,
            _ => Stacking::AllOrNothing,
        };
        let actions = actions(stacking, &charges, &fits, false);
        let answers = each().zip(actions).map(|((charge, &(used, end)), action)| {
            let used = if action.spend { used + charge.cost } else { used };
            Answer {
                now,
                verdict: action.verdict,
                remaining: charge.capacity.saturating_sub(used),
                resets_at: if used.min(charge.capacity) == 0 { now } else { end },
                fits_at: if has_room(charge, used) { now } else { end },
                blocked_until: 0,
                mark: action.spend.then_some(end),
            }
        });
        Some(answers.collect())
    }
}

fn instant(bytes: &mut &[u8]) -> Option<Millis> {
    bytes.try_get_f64().ok().map(|millis| millis as Millis)
}
