//! What a refused request tells the look-up index.

use std::hash::Hasher;
use std::net::IpAddr;
use std::sync::Arc;

use crate::engine::core::refusal_watch::PERIOD;
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Reason, Record};
use crate::engine::rules::Rules;
use crate::engine::tier::Holder;
use crate::request::KeyId;
use crate::store::{NotedCounter, Outcome, RefusalNote};
use crate::time::Millis;

/// Of one request. A batch may have more.
const MOST_COUNTERS: usize = 8;

impl TierDecision {
    /// A key of several parts is noted as soon as it has no room, since no part leads to it.
    fn is_worth_noting(&self) -> bool {
        (self.is_refused() || self.outcome.remaining < self.tier.noted_below) && self.is_enforcing()
    }

    /// Call it with where the counter stands after a settlement, which may have taken its last room.
    pub(super) fn note_settled(&self, outcome: &Outcome, now: Millis, from: IpAddr, rules: &Rules) {
        if outcome.remaining < self.tier.noted_below && self.is_enforcing() {
            let outcome = Outcome { verdict: self.outcome.verdict, ..*outcome };
            let tiers = &[Self { outcome, ..self.clone() }];
            Noting { rules, from, now, is_banned: false, tiers }.note_once();
        }
    }

    fn noted_until(&self, now: Millis) -> Millis {
        (self.outcome.fits_at.max(self.outcome.resets_at).max(now) + PERIOD) / PERIOD * PERIOD
    }
}

impl Record {
    /// Call it once the store has answered, or a ban has been found.
    pub(super) fn note_refusal(&self) {
        let is_banned = self.reason == Reason::Banned;
        let is_worth = is_banned || self.tiers.iter().any(TierDecision::is_worth_noting);
        let needs_index =
            |it: &TierDecision| !it.key.is_address || it.settings().plan_from.is_some();
        if is_worth && self.tiers.iter().any(needs_index) {
            let (rules, from) = (&*self.rules, self.client.address);
            Noting { rules, from, now: self.now, is_banned, tiers: &self.tiers[..] }.note_once();
        }
    }
}

/// One request's counters, on their way to the index.
struct Noting<'a> {
    rules: &'a Rules,
    from: IpAddr,
    /// Unix time on the store's clock.
    now: Millis,
    is_banned: bool,
    tiers: &'a [TierDecision],
}

impl Noting<'_> {
    fn note_once(&self) {
        let (core, prefix) = (&self.rules.core, self.rules.settings().clients.ipv6_prefix);
        let (watch, address) = (&core.refusal_watch, KeyId::of_address(self.from, prefix));
        let mut hasher = watch.hasher();
        hasher.write_u128(address.to_bits());
        for claim in self.tiers {
            let end = if claim.is_worth_noting() { claim.noted_until(self.now) } else { 0 };
            hasher.write_u128(claim.key.id.to_bits() | (u128::from(claim.outcome.limit) << 96));
            hasher
                .write_u64(end ^ ((claim.position() as u64) << 1) ^ u64::from(claim.is_refused()));
        }
        let is_whole =
            || self.tiers.iter().filter(|it| it.is_worth_noting()).count() <= MOST_COUNTERS;
        let queue = || core.refusal_queue.push(self.notes(address)) && is_whole();
        if !watch.note_once(hasher.finish(), address, self.now, queue) {
            self.note_loss();
        }
    }

    fn note_loss(&self) {
        let lost = self.tiers.iter().filter(|claim| claim.is_worth_noting()).map(|claim| {
            let is_only_link = claim.tier.noted_below == 0;
            claim.noted_until(self.now).min(if is_only_link {
                self.now + RefusalNote::LONGEST_LINK
            } else {
                Millis::MAX
            })
        });
        let until = lost.fold(self.now + 1, Millis::max).next_multiple_of(PERIOD);
        let watch = &self.rules.core.refusal_watch;
        if watch.is_latest_loss(until) {
            watch.lose(self.on_own_clock(until));
        }
    }

    /// Redis's clock may be far from this node's, which the index goes by.
    fn on_own_clock(&self, instant: Millis) -> Millis {
        self.rules.core.clock.now().unix + instant.saturating_sub(self.now)
    }

    /// Each counter under its own key and parts. One that refused is also noted under the address
    /// and the request's other keys, and so is each counter of a banned request.
    fn notes(&self, address: KeyId) -> Vec<RefusalNote> {
        let mut claims: Vec<&TierDecision> = self.tiers.iter().collect();
        claims.retain(|claim| !claim.key.is_as_sent || !self.has_refusal_in(claim.position()));
        claims.sort_by_key(|claim| !claim.is_worth_noting());
        claims.truncate(MOST_COUNTERS);
        let within: Vec<_> = claims
            .iter()
            .map(|claim| claim.settings().key.ids_within(&claim.key, address))
            .collect();
        let names_of = |(claim, within): (&&TierDecision, &Vec<(KeyId, bool)>)| {
            let parts = within.iter().filter(|(_, is_name)| *is_name).map(|&(id, _)| id);
            parts.chain([claim.key.id]).collect::<Vec<_>>()
        };
        let names: Vec<_> = claims.iter().zip(&within).map(names_of).collect();
        let sender = Some(address).filter(|_| !self.from.is_unspecified());
        let mut everyone: Vec<KeyId> = names.iter().flatten().copied().chain(sender).collect();
        everyone.sort_unstable();
        everyone.dedup();

        let mut notes = Vec::new();
        for ((claim, within), own) in claims.iter().zip(&within).zip(&names) {
            let subjects = match () {
                () if self.is_banned || (claim.is_refused() && claim.is_enforcing()) => &everyone,
                () if claim.is_worth_noting() => own,
                () => continue,
            };
            let counter = Arc::new(self.noted(claim, within.iter().map(|&(id, _)| id).collect()));
            let until = self.on_own_clock(claim.noted_until(self.now));
            notes.extend(subjects.iter().map(|&subject| RefusalNote {
                subject,
                is_own: own.contains(&subject),
                until,
                counter: Arc::clone(&counter),
            }));
        }
        notes
    }

    fn has_refusal_in(&self, position: usize) -> bool {
        let is_it = |it: &TierDecision| it.position() == position && !it.key.is_as_sent;
        self.tiers.iter().any(|claim| is_it(claim) && claim.is_refused())
    }

    fn noted(&self, claim: &TierDecision, covering: Vec<KeyId>) -> NotedCounter {
        let (core, tier) = (&self.rules.core, claim.settings());
        let address = Some(self.from).filter(|it| !it.is_unspecified());
        let keys = [&[claim.key.id], &covering[..]].concat();
        let holder = Holder { keys: &keys, address, claimed_plan: None };
        let is_brought =
            claim.tier.exception_for(holder, &core.store.controls(), &core.clock).is_none()
                && (tier.plan_from.is_some() || claim.limit != tier.limit);
        NotedCounter {
            tier: tier.name.clone(),
            key: claim.key.id,
            label: claim.key.to_string(),
            covering,
            address,
            brought_limit: claim.limit.units().filter(|_| is_brought),
            used: claim.outcome.used,
            cost: claim.cost,
        }
    }
}
