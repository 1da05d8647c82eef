//! One limiter on the log's clock, with the requests that wait for it or for their response.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use hashbrown::HashMap;
use http::StatusCode;
use penstock::{Allowance, Decision, KeyId, Limiter, ManualClock, Policy, Request, Settlement};

use super::entry::Entry;
use super::scope::Scope;
use crate::numbers::Millis;
use crate::trial::waiting::WaitingRequests;

const WOULD_FETCH: &str = "the limiter tried to reach another server, which a replay never does";
/// nginx's status for a request whose client left. It stays charged.
const CLIENT_LEFT: u16 = 499;

/// What has become of a request.
#[derive(Clone, Copy)]
pub enum Turn<'a> {
    Decided(&'a Decision),
    /// It waits in a tier's line, and is shown again when it is released.
    Held,
    Released(&'a Decision),
}

impl<'a> Turn<'a> {
    pub fn decision(self) -> Option<&'a Decision> {
        match self {
            Self::Decided(decision) | Self::Released(decision) => Some(decision),
            Self::Held => None,
        }
    }
}

pub struct Lane<'a> {
    scope: &'a Scope,
    limiter: Limiter,
    clock: ManualClock,
    awaits_responses: bool,
    requests: u64,
    held: WaitingRequests<u64>,
    held_entries: HashMap<u64, Vec<u8>>,
    /// Requests whose response was not yet known, by when it was.
    unanswered: BTreeMap<(Millis, u64), (Allowance, Settlement<'a>)>,
}

impl<'a> Lane<'a> {
    pub fn new(policy: Policy, scope: &'a Scope) -> Result<Self> {
        let clock = ManualClock::at(0);
        Ok(Self {
            scope,
            limiter: Limiter::builder(policy).clock(&clock).with_bodies().build()?,
            held: WaitingRequests::new(clock.clone()),
            clock,
            awaits_responses: scope.replayed.tiers.iter().any(|tier| tier.awaits_response()),
            requests: 0,
            held_entries: HashMap::new(),
            unanswered: BTreeMap::new(),
        })
    }

    /// Shows `watch` the requests that are released before this one comes, and then this one.
    pub fn play(
        &mut self,
        request: &Request<'_>,
        entry: &Entry<'_>,
        mut watch: impl FnMut(&Entry<'_>, Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        self.catch_up(entry.time, &mut watch)?;
        self.clock.advance_to(entry.time);
        self.requests += 1;
        let resolution = self.limiter.try_resolve(request).context(WOULD_FETCH)?;
        let Some((number, allowance)) = self.held.admit(resolution, self.requests) else {
            entry.write(self.held_entries.entry(self.requests).or_default());
            return watch(entry, Turn::Held);
        };
        watch(entry, Turn::Decided(&allowance))?;
        self.answer(number, entry, allowance);
        Ok(())
    }

    /// Lets the responses and the releases that are due by `time` happen, in their order.
    pub fn catch_up(
        &mut self,
        time: Millis,
        mut watch: impl FnMut(&Entry<'_>, Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let next = self.unanswered.first_key_value().map(|(&(at, _), _)| at);
            let due = next.filter(|&at| at <= time);
            if let Some((number, allowance)) = self.held.next_by(due.unwrap_or(time)) {
                let written = self.held_entries.remove(&number).unwrap_or_default();
                let entry = Entry::read(&mut written.as_slice()).context("a request was lost")?;
                watch(&entry, Turn::Released(&allowance))?;
                self.answer(number, &entry, allowance);
            } else if due.is_some()
                && let Some(((at, _), (mut allowance, settlement))) = self.unanswered.pop_first()
            {
                self.clock.advance_to(at);
                drop(allowance.settle(settlement));
            } else {
                return Ok(());
            }
        }
    }

    fn answer(&mut self, number: u64, entry: &Entry<'_>, mut allowance: Allowance) {
        if !self.awaits_responses || !allowance.is_allowed() {
            return;
        }
        let settlement = self.settlement(entry, &allowance);
        if entry.live.duration == 0 {
            return drop(allowance.settle(settlement));
        }
        let answered = allowance.unix_millis() + Millis::from(entry.live.duration);
        self.unanswered.insert((answered, number), (allowance, settlement));
    }

    fn settlement(&self, entry: &Entry<'_>, decision: &Decision) -> Settlement<'a> {
        let scope = self.scope;
        let status = entry.status.filter(|&status| status != CLIENT_LEFT);
        let status = status.and_then(|status| StatusCode::from_u16(status).ok());
        let settlement = status.map_or_else(Settlement::new, Settlement::from);
        let settlement = (scope.amounts(entry))
            .fold(settlement, |settlement, (name, amount)| settlement.usage(name, amount));
        // Or else all whose key is unknown would together spend more than any limit.
        let unknown = decision.tiers().iter().filter(|tier| tier.key_id() == KeyId::UNKNOWN);
        (unknown.filter_map(|tier| scope.replayed.tiers.get(tier.position())))
            .fold(settlement, |settlement, tier| settlement.units_in(&tier.name, 0))
    }
}
