//! Which tiers the logs can judge, and the policy that is replayed in the end.

mod carriers;
mod needs;
mod rewrite;
mod survey;

use std::net::IpAddr;

use penstock::adapter::parse_address;
use penstock::internal::{Settings, TierSettings, is_private};

pub use self::carriers::{FORWARDED_FOR, usual_names};
use self::needs::Needs;
pub use self::rewrite::{BOUNDLESS, REFUSED_BY};
pub use self::survey::LogSurvey;
use super::entry::Entry;
use super::log::Extra;

pub struct Scope {
    pub replayed: Settings,
    /// It has the keys of the tiers that can't be judged.
    pub written: Settings,
    /// What to read from each line.
    pub extras: Vec<Extra>,
    /// By tier: why the logs can't judge it.
    obstacles: Vec<Option<String>>,
    /// By tier: what the logs lack, though Penstock's own may give its keys.
    missing_parts: Vec<Option<String>>,
    /// Of the tiers that are judged, and read more than every line has.
    pub needs: Vec<Needs>,
    /// Whether lines name a forwarded address that the policy does not believe.
    pub ignores_forwarded: bool,
    /// The names from `--field` that may be mistyped.
    pub unseen_fields: Vec<String>,
}

impl Scope {
    pub fn new(policy: &Settings, survey: &LogSurvey) -> Self {
        let missing_parts: Vec<_> =
            policy.tiers.iter().map(|tier| survey.missing_part(tier, policy)).collect();
        let obstacle = |(tier, missing): (&TierSettings, &Option<String>)| {
            survey.obstacle(tier).or(missing.clone().filter(|_| !survey.has(&Extra::Counters)))
        };
        let obstacles: Vec<_> = policy.tiers.iter().zip(&missing_parts).map(obstacle).collect();
        let trusts_proxies =
            policy.clients.trusted_hops > 0 || !policy.clients.trusted_proxies.is_empty();
        // What an untrusted proxy has forwarded earns nothing from that proxy's address.
        let favours_addresses = !policy.exempt.addresses.is_empty()
            || policy.tiers.iter().any(|tier| !tier.address_overrides.is_empty());
        let is_read = |extra: &&Extra| match extra {
            Extra::Forwarded => trusts_proxies || favours_addresses,
            _ => survey.has(extra),
        };
        let extras: Vec<_> = survey.extras.iter().filter(is_read).cloned().collect();
        let judged = policy.tiers.iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none());
        Self {
            needs: judged.filter_map(|(tier, _)| Needs::of(tier, policy, &extras)).collect(),
            missing_parts,
            replayed: rewrite::for_replay(policy, &obstacles),
            written: policy.clone(),
            extras,
            obstacles,
            unseen_fields: survey.unseen_fields(),
            ignores_forwarded: !trusts_proxies && survey.has(&Extra::Forwarded),
        }
    }

    /// False for the built-in preflight tier, which comes after the policy's.
    pub fn judges(&self, tier: usize) -> bool {
        self.obstacles.get(tier).is_some_and(Option::is_none)
    }

    /// Why the logs couldn't judge a tier, now that it is known whether any line gave it a key.
    pub fn obstacle(&self, tier: usize, has_keys: bool) -> Option<&str> {
        let missing = self.missing_parts.get(tier)?.as_deref().filter(|_| !has_keys);
        self.obstacles.get(tier)?.as_deref().or(missing)
    }

    /// Whether Penstock's own log shows that no tier saw it, and the replay can't decide that anew.
    /// It can for a ban by `ban_for`, unless that is of a key, which a banned request's line lacks.
    pub fn stays_rejected(&self, entry: &Entry<'_>) -> bool {
        let stands = |name: &[u8]| {
            let mut tiers = self.written.tiers.iter().enumerate();
            tiers.find(|(_, tier)| tier.name.as_bytes() == name).is_some_and(|(index, tier)| {
                tier.ban_for.is_some() && !(self.judges(index) && tier.key.is_address())
            })
        };
        entry.live.was_rejected
            && self.value(entry, &Extra::Tier).is_none_or(|name| name.is_empty() || stands(name))
    }

    /// Whether `client`, which the policy has made of the entry, seems to be a proxy.
    pub fn is_proxy(&self, entry: &Entry<'_>, client: IpAddr) -> bool {
        let clients = &self.replayed.clients;
        let is_trusted = clients.trusted_proxies.contains(client);
        if !is_trusted && !is_private(client) {
            return false;
        }
        match self.value(entry, &Extra::Forwarded).and_then(|hops| str::from_utf8(hops).ok()) {
            Some(hops) => {
                hops.split(',').next().and_then(|it| parse_address(it.trim())) != Some(client)
            }
            None => is_trusted || clients.trusted_hops > 0 || self.ignores_forwarded,
        }
    }

    /// What a request used, by the usage's name.
    pub fn amounts(&self, entry: &Entry<'_>) -> impl Iterator<Item = (&str, u64)> {
        self.extras.iter().zip(entry.extras).filter_map(|(extra, value)| {
            let Extra::Usage(name) = extra else { return None };
            let usage = self.replayed.usage.iter().find(|usage| usage.name == *name)?;
            let amount = match str::from_utf8(value?).ok()? {
                // Apache writes `-` for no bytes.
                "" if usage.counts_bytes() => 0.0,
                text => text.parse::<f64>().ok().filter(|amount| *amount >= 0.0)?,
            };
            Some((name.as_str(), amount.ceil() as u64))
        })
    }

    fn value<'e>(&self, entry: &Entry<'e>, wanted: &Extra) -> Option<&'e [u8]> {
        self.extras.iter().zip(entry.extras).find(|(extra, _)| *extra == wanted)?.1
    }
}
