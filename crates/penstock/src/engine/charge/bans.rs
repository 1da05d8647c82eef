//! `ban_for`: whom a refusal bans, and which tier has banned a client.

use std::sync::Arc;

use crate::controls::{Control, Effect, Subject};
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Decision, Record, TierPlace};
use crate::engine::spared::Doubt;
use crate::events::Event;
use crate::request::KeyId;
use crate::store::{Blocking, Mode};

impl Decision {
    /// The tier whose `ban_for` has banned the client: by this very refusal, or before, in which
    /// case the reason is [`Reason::Banned`](crate::Reason::Banned).
    pub fn banned_by(&self) -> Option<&str> {
        let index = self.0.banned_by?.index();
        Some(&self.0.rules.tiers.get(index)?.settings().name)
    }
}

impl Record {
    /// Bans the client of each tier that has refused it and has `ban_for`, the longest first.
    pub(super) fn ban_the_refused(&mut self) {
        let length = |place: usize| self.tiers[place].settings().ban_for;
        let mut places: Vec<_> =
            (0..self.tiers.len()).filter(|&place| self.tiers[place].earns_a_ban()).collect();
        places.sort_by_key(|&place| std::cmp::Reverse(length(place)));
        for place in places {
            let claim = &self.tiers[place];
            if let Some(doubt) = self.doubt_about(claim) {
                let address = self.client.address;
                self.rules.core.peer_watch.note_spared(claim.name(), address, doubt);
                continue;
            }
            let Some(ban) = self.ban_of(claim) else { continue };
            let (core, claim) = (&self.rules.core, &mut self.tiers[place]);
            let events = Arc::clone(&core.events);
            if core.store.ban(ban, move |ban| events.emit(Event::of_ban(ban))) {
                // Or else `Retry-After` would name a time at which the answer is 403.
                let ends = self.now + claim.settings().ban_for.unwrap_or(0);
                claim.outcome.fits_at = claim.outcome.fits_at.max(ends);
                self.banned_by = self.banned_by.or(TierPlace::new(claim.position()));
            }
        }
    }

    /// Why a refusal in this tier would ban nobody.
    pub(crate) fn doubt_about(&self, claim: &TierDecision) -> Option<Doubt> {
        let (clients, address) = (&self.rules.settings().clients, self.client.address);
        let (spared, is_address) = (self.spared, self.counts_its_address(claim));
        let is_shared = address.is_unspecified() || clients.trusted_proxies.contains(address);
        match () {
            () if spared.has(Doubt::Page) => Some(Doubt::Page),
            () if spared.has(Doubt::Browser) && !claim.settings().is_trap() => Some(Doubt::Browser),
            () if !is_address => None,
            () if spared.has(Doubt::Proxy) || is_shared => Some(Doubt::Proxy),
            () => spared.has(Doubt::PrivateAddress).then_some(Doubt::PrivateAddress),
        }
    }

    /// Whatever the tier's key, a request that lacks it is counted by its address.
    fn counts_its_address(&self, claim: &TierDecision) -> bool {
        let ipv6_prefix = self.rules.settings().clients.ipv6_prefix;
        claim.key.id == KeyId::of_address(self.client.address, ipv6_prefix)
    }

    /// What a refusal in this tier puts in force.
    fn ban_of(&self, claim: &TierDecision) -> Option<Control> {
        let ipv6_prefix = self.rules.settings().clients.ipv6_prefix;
        let (subject, label) = match self.counts_its_address(claim) {
            true => (Subject::counted_with(self.client.address, ipv6_prefix), None),
            false => {
                let subject = Subject::Key(claim.key.id);
                (subject, Some(claim.key.to_string()).filter(|it| *it != subject.to_string()))
            }
        };
        let since = self.rules.core.clock.now().unix;
        Some(Control {
            subject,
            label,
            effect: Effect::Ban,
            since,
            until: Some(since + claim.settings().ban_for?),
            beneath: None,
            by_tier: Some(claim.name().to_owned()),
        })
    }
}

impl TierDecision {
    fn earns_a_ban(&self) -> bool {
        let tier = self.settings();
        tier.ban_for.is_some()
            && self.is_refused()
            && !tier.shadow
            // In an outage, a client within its limit can still run out of this node's share.
            && self.outcome.limit >= self.charge(Mode::Spend).limit
            // No block starts where the cause is units that may yet be refunded.
            && (!tier.awaits_response() || self.outcome.block != Blocking::No || self.can_never_fit())
    }
}
