//! Who asks a tier for units, with no HTTP request.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use crate::engine::tier::Timing;
use crate::policy::{Limit, Settings, TierSettings};
use crate::request::{
    ClientKey, KeyPart, KeySpec, PartValues, Sent, SentKey, Source, parse_address,
};

/// Who asks a tier for units: an address, any text such as a user's id, or a key's parts.
///
/// Where the tier's key is one part, such as `attr:user`, text shares its counter with requests
/// that have the same value. In any other tier it counts as `attr:key`, and obeys the bans,
/// overrides and plans of the one part that names a client. For `ip` and `network`, text may be an
/// address. Empty text is a missing key.
#[derive(Clone, Copy)]
#[must_use]
pub struct Caller<'a> {
    identity: Identity<'a>,
    pub(super) cost: Option<u32>,
    pub(super) plan: Option<&'a str>,
    pub(super) limit: Option<Limit>,
    pub(super) timing: Timing,
}

#[derive(Clone, Copy)]
enum Identity<'a> {
    Address(IpAddr),
    Text(&'a str),
    Parts(&'a [(&'a str, &'a str)]),
}

impl<'a> Caller<'a> {
    fn new(identity: Identity<'a>) -> Self {
        Self { identity, cost: None, plan: None, limit: None, timing: Timing::default() }
    }

    /// The value of each key part, such as `[("attr:user", "42"), ("ip", "203.0.113.7")]`. It is
    /// counted, screened and given its plan as a request with those values is. A part that no tier
    /// reads, or another tier's in place of one of the key's, is a
    /// [`Reason::BadCall`](crate::Reason::BadCall).
    pub fn parts(parts: &'a [(&'a str, &'a str)]) -> Self {
        Self::new(Identity::Parts(parts))
    }

    /// Asks for this many units instead of one, or of a usage's `reserve`. 0 counts as 1.
    pub fn cost(self, units: u32) -> Self {
        Self { cost: Some(units.max(1)), ..self }
    }

    /// Names the caller's plan, among the tier's `plans`.
    pub fn plan(self, plan: &'a str) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// Takes the place of the tier's own `limit`. Overrides and plans still come first.
    pub fn limit(self, limit: impl Into<Limit>) -> Self {
        Self { limit: Some(limit.into()), ..self }
    }

    /// Takes the place of the tier's `window`. Each window has counters of its own, and a tier
    /// takes 64 pairs of window and block besides its own; one more is a
    /// [`Reason::BadCall`](crate::Reason::BadCall).
    pub fn window(self, window: Duration) -> Self {
        Self { timing: Timing { window: Some(window), ..self.timing }, ..self }
    }

    /// Takes the place of the tier's `block_for`. Zero neither starts a block nor obeys one.
    pub fn block_for(self, length: Duration) -> Self {
        Self { timing: Timing { block: Some(length), block_clears: false, ..self.timing }, ..self }
    }

    /// As [`Self::block_for`], but the caller has its whole limit again once a block has ended.
    pub fn block_and_clear(self, length: Duration) -> Self {
        Self { timing: Timing { block: Some(length), block_clears: true, ..self.timing }, ..self }
    }

    /// Or else a misspelled part would pass for a missing one, which may skip the tier.
    pub(super) fn check_part_names(
        &self,
        tier: &TierSettings,
        policy: &Settings,
    ) -> Result<(), String> {
        let Identity::Parts(parts) = self.identity else { return Ok(()) };
        let named = parts.iter().map(|(name, _)| Ok(name.parse::<KeyPart>()?.source));
        let named = named.collect::<Result<SmallVec<[Source; 2]>, String>>()?;
        let is_named = |part: &KeyPart| match part.source {
            Source::All => true,
            Source::Network if named.contains(&Source::Ip) => true,
            _ => named.contains(&part.source),
        };
        let reads =
            |tier: &TierSettings, source: &Source| tier.parts().any(|it| it.source == *source);
        let is_whole = tier.key.parts().iter().all(is_named);
        for (source, (name, _)) in named.iter().zip(parts) {
            let is_wanted = *source == Source::Ip
                || reads(tier, source)
                || (is_whole && policy.tiers.iter().any(|other| reads(other, source)));
            if !is_wanted {
                let TierSettings { name: tier, key, .. } = tier;
                return Err(format!("tier `{tier}` has no key part `{name}`; its key is `{key}`"));
            }
        }
        Ok(())
    }

    /// What it has said of itself, to a tier whose key is `spec`.
    pub(super) fn values(
        &self,
        spec: &'a KeySpec,
        ipv6_prefix: u8,
    ) -> Result<CallerValues<'a>, String> {
        let (mut identity, mut address, mut given) = (self.identity, None, SmallVec::new());
        match identity {
            Identity::Address(own) => address = Some(own.to_canonical()),
            Identity::Text(text) => match spec.naming_part() {
                Some(part) if part.source.is_address() && parse_address(text).is_some() => {
                    address = parse_address(text);
                    identity = address.map_or(identity, Identity::Address);
                }
                Some(part) => given = smallvec![(Cow::Borrowed(&part.source), text)],
                None => {}
            },
            Identity::Parts(parts) => {
                for &(name, value) in parts.iter().filter(|(_, value)| !value.is_empty()) {
                    match name.parse::<KeyPart>()?.source {
                        Source::Ip => {
                            address = Some(parse_address(value).ok_or("`ip` is not an address")?)
                        }
                        source => given.push((Cow::Owned(source), value)),
                    }
                }
            }
        }
        Ok(CallerValues { identity, address, ipv6_prefix, given })
    }
}

pub(super) struct CallerValues<'a> {
    identity: Identity<'a>,
    address: Option<IpAddr>,
    ipv6_prefix: u8,
    given: SmallVec<[(Cow<'a, Source>, &'a str); 1]>,
}

impl PartValues for CallerValues<'_> {
    fn address(&self) -> Option<IpAddr> {
        self.address
    }

    fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    fn sent(&self, part: &KeyPart) -> Sent<'_> {
        let given = self.given.iter().filter(|(source, _)| **source == part.source);
        Sent::only(part, given.map(|(_, value)| value.as_bytes().into()))
    }

    /// An address or a text stands for the whole of a key that has other parts too.
    fn counter_key(&self, key: &SentKey<'_>) -> Option<ClientKey> {
        match (self.identity, key.spec.parts()) {
            (_, [KeyPart { source: Source::All, .. }]) | (Identity::Parts(_), _) => key.key(),
            (Identity::Address(_), _) if key.spec.is_network() => key.key(),
            (Identity::Address(_), _) => Some(self.address_key()),
            (Identity::Text(_), [part]) if part.source != Source::Ip => key.key(),
            (Identity::Text(text), _) => (!text.is_empty()).then(|| ClientKey::of_text(text)),
        }
    }
}

impl fmt::Debug for Caller<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Caller").field("cost", &self.cost).finish_non_exhaustive()
    }
}

impl From<IpAddr> for Caller<'_> {
    fn from(address: IpAddr) -> Self {
        Self::new(Identity::Address(address))
    }
}

impl From<Ipv4Addr> for Caller<'_> {
    fn from(address: Ipv4Addr) -> Self {
        IpAddr::from(address).into()
    }
}

impl From<Ipv6Addr> for Caller<'_> {
    fn from(address: Ipv6Addr) -> Self {
        IpAddr::from(address).into()
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Caller<'a> {
    fn from(text: &'a T) -> Self {
        Self::new(Identity::Text(text.as_ref()))
    }
}
