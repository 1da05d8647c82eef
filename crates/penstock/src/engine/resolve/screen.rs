//! Whether a client is denied, banned or exempt.

use std::cell::Cell;
use std::net::IpAddr;

use super::claims::Claims;
use crate::controls::{Control, ControlKind, Slot, Subject};
use crate::engine::decision::{Reason, TierPlace};
use crate::request::{KeyId, PartValues, counted_ip};
use crate::time::{Clock, Millis};

impl Claims<'_> {
    /// Whether the client is denied, banned or exempt, and the tier whose `ban_for` banned it.
    pub(super) fn screen(
        &mut self,
        values: &impl PartValues,
    ) -> (Option<Reason>, Option<TierPlace>) {
        let (screened, core) = (self.screen_by_snapshot(values), &self.rules.core);
        let place_of =
            |ban: &Control| TierPlace::new(self.rules.tier_named(ban.by_tier.as_ref()?)?.index);
        match screened {
            Some(Reason::Banned) if self.rules.bans_by_itself => {
                let now = core.clock.now().unix;
                let slot = |subject| Slot { kind: ControlKind::Ban, subject };
                (screened, self.find(values, |it| place_of(self.controls.get(&slot(it), now)?)))
            }
            None | Some(Reason::Exempt) if core.store.new_bans().has_any() => {
                let now = core.clock.now().unix;
                let ban = self.find(values, |subject| core.store.new_bans().get(subject, now));
                ban.map_or((screened, None), |ban| (Some(Reason::Banned), place_of(&ban)))
            }
            _ => (screened, None),
        }
    }

    /// Looks under each name that `ban_for` may have banned the client by.
    fn find<T>(&self, values: &impl PartValues, look: impl Fn(Subject) -> Option<T>) -> Option<T> {
        let in_any_tier = || {
            let found = Cell::new(None);
            let note = |id| look(Subject::Key(id)).map(|it| found.set(Some(it))).is_some();
            let is_found = self.rules.bannable.iter().any(|spec| values.has_id(spec, note));
            found.into_inner().filter(|_| is_found)
        };
        (values
            .address()
            .and_then(|address| look(Subject::counted_with(address, values.ipv6_prefix()))))
        .or_else(|| self.tiers.iter().find_map(|claim| look(Subject::Key(claim.key.id))))
        .or_else(in_any_tier)
    }

    /// Automatic bans take a moment to reach the snapshot.
    fn screen_by_snapshot(&mut self, values: &impl PartValues) -> Option<Reason> {
        let (settings, controls) = (self.rules.settings(), self.controls);
        let address = values.address();
        // A ban holds on every route, so it is also looked for under keys that no tier asked for.
        let clock = &self.rules.core.clock;
        if controls.has_key_bans() {
            let is_banned =
                |spec| values.has_id(spec, |id| holds(clock, |at| controls.bans_key(id, at)));
            self.has_banned_key |= self.rules.bannable.iter().any(is_banned);
        }
        // The IPv4 client inside a NAT64 or Teredo address is screened too.
        let inside = address.filter(IpAddr::is_ipv6).map(counted_ip).filter(IpAddr::is_ipv4);
        let is_banned = |address| holds(clock, |at| controls.bans_address(address, at));
        let has_banned_address = address.is_some_and(is_banned) || inside.is_some_and(is_banned);
        let is_denied = |address| settings.clients.deny.contains(address);
        if address.is_some_and(is_denied) || inside.is_some_and(is_denied) {
            Some(Reason::Denied)
        } else if self.has_banned_key || has_banned_address {
            Some(Reason::Banned)
        } else {
            let is_exempt = |address| settings.exempt.addresses.contains(address);
            (values.is_own_address() && address.is_some_and(is_exempt)).then_some(Reason::Exempt)
        }
    }

    pub(super) fn note_bans(&mut self, keys: &[KeyId]) {
        let is_banned = |&key| holds(&self.rules.core.clock, |at| self.controls.bans_key(key, at));
        self.has_banned_key |= self.controls.has_key_bans() && keys.iter().any(is_banned);
    }
}

/// No ban had ended in 1970, so a client that has none is spared the reading of the clock.
fn holds(clock: &Clock, is_banned_at: impl Fn(Millis) -> bool) -> bool {
    is_banned_at(0) && is_banned_at(clock.now().unix)
}
