//! The script's arguments and reply. Both are packed big-endian, since Lua parses text slowly.
//!
//! After the keys come three arguments:
//!
//! 1. the call's deadline, a virtual `now` or -1, and how many of the keys are to be read;
//! 2. the rules: all that charges say besides their key, each distinct one once, and with it the
//!    range of the keys whose first charge has that rule;
//! 3. the program: for each job its operation and number of charges, and then each charge's key
//!    and rule, as 16-bit indexes from 1.
//!
//! The reply is Redis's time, and then a record for each charge unless the deadline had passed.
//! A record is doubles, of which the first is the units used times 8, plus the verdict. A charge
//! that was spent with room for another has no more than its meter's receipt, to spare Redis.

use std::ops::Range;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use redis::RedisWrite;

use super::job::{CounterReply, Job, Operation, OwnedCharge};
use super::layout::Layout;
use crate::algorithm::Mark;
use crate::policy::{Algorithm, Stacking, TierSettings, Window};
use crate::store::charge::{Mode, PerTier, Verdict};
use crate::time::{DAY, Millis};

/// Few enough that Redis's other clients never wait long behind a call.
pub(crate) const CHARGES_PER_CALL: usize = 255;

const RULE_SIZE: usize = 60;

/// Lua counts no higher. A damaged counter may claim more, which sums of instants can't hold.
const GREATEST_NUMBER: u64 = 1 << 53;

const FITS: u64 = 0;
const REFUSED: u64 = 1;
const UNREACHED: u64 = 2;
const SPENT: u64 = 3;
const SPENT_WITH_ROOM: u64 = 4;
const NEWLY_BLOCKED: u64 = 5;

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

fn operation_number(operation: Operation) -> u16 {
    match operation {
        Operation::Decide(Stacking::AllOrNothing) => 1,
        Operation::Decide(Stacking::InOrder) => 2,
        Operation::Reserve => 3,
        Operation::Refuse => 4,
        Operation::Settle { .. } => 5,
        Operation::Renew => 6,
        Operation::Reset => 7,
    }
}

/// Whether the script reads the counter by charging it: see `short_window.lua`.
fn is_charged_ahead(charge: &OwnedCharge, job: &Job) -> bool {
    let tier = &charge.counters.tier;
    matches!(job.operation, Operation::Decide(_) | Operation::Reserve)
        && charge.mode != Mode::Peek
        && meter_number(tier) == 1
        && !tier.window.is_calendar()
        && tier.block_for.is_none()
}

fn rule(charge: &OwnedCharge, job: &Job) -> [u8; RULE_SIZE] {
    let tier = &charge.counters.tier;
    let mode = match charge.mode {
        Mode::Spend => 0,
        Mode::Peek => 1,
        Mode::Record => 2,
    };
    let window = match tier.window {
        Window::Span(length) => length as f64,
        Window::CalendarDay => -1.0,
        Window::CalendarMonth => -2.0,
    };
    let (mark, units, holds) = match job.operation {
        Operation::Settle { mark, units, is_held } => (mark.unwrap_or_default(), units, is_held),
        other => {
            (Mark::new(0, job.lease), 0, other == Operation::Reserve || tier.awaits_response())
        }
    };
    let mut bytes = [0; RULE_SIZE];
    let mut rule = &mut bytes[..];
    let traits = u8::from(tier.shadow) + 2 * u8::from(tier.block_clears);
    rule.put_slice(&[meter_number(tier), mode, traits, holds.into()]);
    for units in [charge.limit, charge.capacity, charge.cost, units] {
        rule.put_u32(units);
    }
    rule.put_f64(window);
    for number in [charge.block_for().unwrap_or(0), mark.due, mark.at, mark.owed] {
        rule.put_f64(number as f64);
    }
    bytes
}

/// The terms of one call.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// On Redis's clock.
    pub deadline: f64,
    pub virtual_now: Option<Millis>,
}

/// Appends everything after the script's name to an `EVAL` or `EVALSHA`. A call with no job names
/// `probe_key`, since some hosts refuse a script without a key.
pub(crate) fn encode<'j>(
    command: &mut redis::Cmd,
    jobs: impl Iterator<Item = &'j Job>,
    terms: Terms,
    layout: &Layout,
    probe_key: &str,
) {
    let (mut keys, mut key_indexes) = (Vec::new(), HashMap::default());
    let (mut rules, mut rule_indexes) = (Vec::<PackedRule>::new(), HashMap::default());
    // Each operation with its number of charges, and each charge's key and rule.
    let mut steps = Vec::new();
    for job in jobs {
        steps.push(ProgramStep::Job(operation_number(job.operation), job.charges.len() as u16));
        for charge in &job.charges {
            let said = (rule(charge, job), is_charged_ahead(charge, job));
            let rule = *rule_indexes.entry(said).or_insert_with(|| {
                rules.push(PackedRule { bytes: said.0, is_charged_ahead: said.1, keys: 0..0 });
                rules.len() - 1
            });
            let key = *key_indexes.entry((charge.counters.id(), charge.key)).or_insert_with(|| {
                keys.push((charge, rule, rules[rule].keys.end));
                rules[rule].keys.end += 1;
                keys.len() - 1
            });
            steps.push(ProgramStep::Charge(key, rule));
        }
    }
    let read = place_keys(&mut rules);
    let place_of = |key: usize| rules[keys[key].1].keys.start + keys[key].2;

    let mut order = vec![0; keys.len()];
    (0..keys.len()).for_each(|key| order[usize::from(place_of(key))] = key);
    command.arg(keys.len().max(1)).arg(keys.is_empty().then_some(probe_key));
    let mut bytes = Vec::new();
    for key in order {
        bytes.clear();
        layout.write_counter(keys[key].0, &mut bytes);
        command.write_arg(&bytes);
    }

    bytes.clear();
    bytes.put_f64(terms.deadline);
    bytes.put_f64(terms.virtual_now.map_or(-1.0, |now| now as f64));
    bytes.put_u16(read);
    command.write_arg(&bytes);

    bytes.clear();
    for PackedRule { bytes: own, keys, .. } in &rules {
        bytes.put_slice(own);
        bytes.put_u16(keys.start + 1);
        bytes.put_u16(keys.end);
    }
    command.write_arg(&bytes);

    bytes.clear();
    for step in steps {
        let (first, second) = match step {
            ProgramStep::Job(operation, charges) => (operation, charges),
            ProgramStep::Charge(key, rule) => (place_of(key) + 1, rule as u16 + 1),
        };
        bytes.put_u32(u32::from(first) << 16 | u32::from(second));
    }
    command.write_arg(&bytes);
}

struct PackedRule {
    bytes: [u8; RULE_SIZE],
    is_charged_ahead: bool,
    /// The places of the keys whose first charge has it.
    keys: Range<u16>,
}

enum ProgramStep {
    Job(u16, u16),
    Charge(usize, usize),
}

/// Lays the rules' keys one after another, those that are read first. Returns how many those are.
fn place_keys(rules: &mut [PackedRule]) -> u16 {
    let mut placed = 0;
    let [read, _] = [false, true].map(|is_charged_ahead| {
        for rule in rules.iter_mut().filter(|rule| rule.is_charged_ahead == is_charged_ahead) {
            rule.keys = placed..placed + rule.keys.end;
            placed = rule.keys.end;
        }
        placed
    });
    read
}

/// Reads a reply, job by job. Every method gives `None` where the reply is too short.
pub(crate) struct ScriptReply<'r> {
    rest: &'r [u8],
    terms: Terms,
    pub real_now: Millis,
}

impl<'r> ScriptReply<'r> {
    pub(crate) fn new(mut rest: &'r [u8], terms: Terms) -> Option<Self> {
        let real_now = number(&mut rest)?;
        Some(Self { rest, terms, real_now })
    }

    pub(crate) fn came_too_late(&self) -> bool {
        self.real_now as f64 > self.terms.deadline
    }

    pub(crate) fn answers(&mut self, job: &Job) -> Option<PerTier<CounterReply>> {
        let now = self.terms.virtual_now.unwrap_or(self.real_now);
        job.charges.iter().map(|charge| answer(&mut self.rest, charge, now)).collect()
    }
}

fn answer(bytes: &mut &[u8], charge: &OwnedCharge, now: Millis) -> Option<CounterReply> {
    let head = number(bytes)?;
    let (code, used) = (head % 8, u32::try_from(head / 8).unwrap_or(u32::MAX));
    let verdict = match code {
        FITS | SPENT | SPENT_WITH_ROOM => Verdict::Fits,
        REFUSED | NEWLY_BLOCKED => Verdict::Refused,
        UNREACHED => Verdict::Unreached,
        _ => return None,
    };
    let mut reply = CounterReply {
        now,
        verdict,
        used,
        resets_at: now,
        fits_at: now,
        blocked_until: 0,
        starts_block: code == NEWLY_BLOCKED,
        mark: None,
    };
    if code == SPENT_WITH_ROOM {
        let (algorithm, mut mark) =
            (charge.counters.tier.algorithm, Mark::new(charge.cost, number(bytes)?));
        reply.resets_at =
            if algorithm == Algorithm::FixedWindow { mark.due } else { number(bytes)? };
        if algorithm == Algorithm::TokenBucket {
            (mark.at, mark.owed) = (number(bytes)?, number(bytes)?);
        }
        reply.mark = Some(mark);
    } else {
        (reply.resets_at, reply.fits_at) = (number(bytes)?, number(bytes)?);
        reply.blocked_until = number(bytes)?;
        reply.mark = if code == SPENT { Some(mark(bytes)?) } else { None };
    }
    Some(reply)
}

fn mark(bytes: &mut &[u8]) -> Option<Mark> {
    let units = number(bytes)?.try_into().ok()?;
    Some(Mark { units, due: number(bytes)?, at: number(bytes)?, owed: number(bytes)? })
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    bytes.try_get_f64().ok().map(|number| (number as u64).min(GREATEST_NUMBER))
}
