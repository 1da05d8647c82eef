//! Counts what a replay decided. It grows with the clients, never with the lines.

mod clients;
mod eras;
mod key_counts;
mod routes;
#[cfg(test)]
mod tests;
mod timeline;

use std::time::Duration;

use hashbrown::HashMap;
use penstock::internal::Settings;
use penstock::{Decision, KeyId, Reason, TierDecision};

pub use self::clients::Clients;
use self::eras::Eras;
use self::key_counts::KeyCounts;
use self::routes::Routes;
use super::entry::Entry;
use super::scope::Scope;
use crate::numbers::Millis;

pub struct Totals<'a> {
    scope: &'a Scope,
    pub requests: u64,
    /// By a tier that enforces.
    pub refused: u64,
    /// By shadow tiers alone.
    pub shadow_refused: u64,
    pub exempt: u64,
    /// Turned away before any tier counted them.
    pub rejected: u64,
    /// Those of them that are in `clients.deny`.
    pub denied: u64,
    /// Those of them that a tier's `ban_for` has banned.
    pub banned: u64,
    /// How many bans `ban_for` has made.
    pub bans: u64,
    /// Held by `max_wait`, and then let through.
    pub waited: u64,
    pub longest_wait: Duration,
    pub late: u64,
    /// Counted under what seems to be the address of a proxy.
    pub as_proxy: u64,
    /// Whether Penstock's own log says that it left lines out.
    pub is_sampled: bool,
    pub clients: Clients,
    pub tiers: Vec<TierTally>,
    pub eras: Eras,
}

#[derive(Default)]
pub struct TierTally {
    pub matched: u64,
    /// Of those, the ones whose line can't tell the key.
    pub unjudged: u64,
    pub refused: u64,
    pub requests_by_key: KeyCounts,
    pub refused_keys: HashMap<KeyId, RefusedKey>,
    /// Each key as it is written, where all are to be listed.
    pub names: Option<HashMap<KeyId, String>>,
    pub routes: Routes,
}

pub struct RefusedKey {
    /// As the admin API writes it, so an id where it may be secret.
    pub written: String,
    pub refused: u64,
    pub first: Millis,
    pub last: Millis,
}

impl<'a> Totals<'a> {
    pub fn new(scope: &'a Scope, names_all_keys: bool) -> Self {
        let fresh =
            |_| TierTally { names: names_all_keys.then(HashMap::new), ..Default::default() };
        let tiers = scope.replayed.tiers.iter().map(fresh).collect();
        Self {
            scope,
            requests: 0,
            refused: 0,
            shadow_refused: 0,
            exempt: 0,
            rejected: 0,
            denied: 0,
            banned: 0,
            bans: 0,
            waited: 0,
            longest_wait: Duration::ZERO,
            late: 0,
            as_proxy: 0,
            is_sampled: false,
            clients: Clients::new(scope.replayed.clients.ipv6_prefix),
            tiers,
            eras: Eras::default(),
        }
    }

    /// `decision` is `None` for a request that Penstock's own log shows no tier ever saw.
    pub fn count(&mut self, entry: &Entry<'_>, decision: Option<&Decision>) {
        let slot = self.eras.slot(entry.time);
        let (mut is_refused, mut is_over_a_limit) = (false, false);
        // A respelled path can pay in several counters of one tier, and is still one request.
        let tiers = decision.map_or(&[][..], Decision::tiers);
        for counters in tiers.chunk_by(|one, other| one.position() == other.position()) {
            let index = counters[0].position();
            let Some(tally) = self.tiers.get_mut(index) else { continue };
            tally.matched += 1;
            if counters[0].key_id() == KeyId::UNKNOWN {
                tally.unjudged += 1;
                continue;
            }
            if self.scope.judges(index) && tally.count(entry, counters, &self.scope.written) {
                slot.refuse_in(index, 1);
                is_over_a_limit = true;
                is_refused |= !counters[0].is_shadow();
            }
        }
        slot.requests += 1;
        slot.refused += u64::from(is_refused);
        self.requests += 1;
        self.refused += u64::from(is_refused);
        self.shadow_refused += u64::from(is_over_a_limit && !is_refused);
        self.late += u64::from(entry.lane > 0);
        self.is_sampled |= entry.live.follows_gap;
        if tiers.is_empty() {
            self.exempt +=
                u64::from(decision.is_some_and(|decision| decision.reason() == Reason::Exempt));
            self.rejected += u64::from(!decision.is_some_and(Decision::is_allowed));
            self.denied += u64::from(decision.is_some_and(|it| it.reason() == Reason::Denied));
        }
        if let Some(decision) = decision {
            self.count_bans_and_waits(decision);
        }
        let client = decision.map_or(entry.address, Decision::client);
        self.as_proxy += u64::from(!tiers.is_empty() && self.scope.is_proxy(entry, client));
        self.clients.count(client, is_refused);
    }

    fn count_bans_and_waits(&mut self, decision: &Decision) {
        match decision.reason() {
            Reason::Allowed if !decision.waited().is_zero() => {
                self.waited += 1;
                self.longest_wait = self.longest_wait.max(decision.waited());
            }
            Reason::Refused => self.bans += u64::from(decision.banned_by().is_some()),
            Reason::Banned => self.banned += 1,
            _ => {}
        }
    }
}

impl TierTally {
    /// Returns whether the tier refused.
    fn count(&mut self, entry: &Entry<'_>, counters: &[TierDecision], policy: &Settings) -> bool {
        let mut refusing = None;
        for counter in counters {
            self.requests_by_key.add(counter.key_id());
            if let Some(names) = &mut self.names {
                names.entry(counter.key_id()).or_insert_with(|| counter.key().to_string());
            }
            if counter.is_refused() {
                self.refuse_key(counter, entry.time);
                refusing = Some(counter);
            }
        }
        let Some(counter) = refusing else { return false };
        self.refused += 1;
        self.routes.count(entry, counter.route(), policy);
        true
    }

    fn refuse_key(&mut self, counter: &TierDecision, time: Millis) {
        let fresh = || RefusedKey {
            written: counter.key().to_string(),
            refused: 0,
            first: time,
            last: time,
        };
        let key = self.refused_keys.entry(counter.key_id()).or_insert_with(fresh);
        (key.refused, key.first, key.last) =
            (key.refused + 1, key.first.min(time), key.last.max(time));
    }
}
