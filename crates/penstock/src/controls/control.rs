//! One ban, override or plan.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::policy::Limit;
use crate::request::{KeyId, counted_ip};
use crate::time::Millis;

/// Whom a control is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// Without host bits.
    Network(IpNet),
    Key(KeyId),
}

impl Subject {
    /// The addresses that are counted as one with this.
    pub(crate) fn counted_with(address: IpAddr, ipv6_prefix: u8) -> Self {
        let address = counted_ip(address);
        let network = IpNet::new(address, ipv6_prefix).ok().filter(|_| address.is_ipv6());
        Self::Network(network.map_or(address.into(), |network| network.trunc()))
    }
}

/// A written key that names exactly this subject.
impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(IpNet::V4(one)) if one.prefix_len() == 32 => one.addr().fmt(formatter),
            Self::Network(network) => network.fmt(formatter),
            Self::Key(id) => write!(formatter, "id:{id}"),
        }
    }
}

/// What a [`Control`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Every request gets 403, even where the client is exempt.
    Ban,
    /// The client has a limit of its own in one tier.
    Override {
        /// The tier's name.
        tier: String,
        /// The client's limit there.
        limit: Limit,
    },
    /// The client is on the plan of this name.
    Plan(String),
}

/// A client has at most one [`Control`] of each kind in force.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ControlKind {
    /// See [`Effect::Ban`].
    Ban,
    /// See [`Effect::Override`].
    Override {
        /// The tier's name.
        tier: String,
    },
    /// See [`Effect::Plan`].
    Plan,
}

impl Effect {
    pub(crate) fn kind(&self) -> ControlKind {
        match self {
            Self::Ban => ControlKind::Ban,
            Self::Override { tier, .. } => ControlKind::Override { tier: tier.clone() },
            Self::Plan(_) => ControlKind::Plan,
        }
    }
}

/// A ban, override or plan that was set at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Control {
    pub(crate) subject: Subject,
    /// The key as the operator wrote it, where that is no secret and says more than [`Self::key`].
    pub label: Option<String>,
    /// What it does.
    pub effect: Effect,
    /// When it was set, in milliseconds since 1970.
    pub since: u64,
    /// When it ends, if it does.
    pub until: Option<u64>,
    /// The lasting control that this timed one lies over, and that holds again when it ends.
    pub beneath: Option<Box<Control>>,
    /// The tier whose `ban_for` made it, or `None` where an operator did.
    pub by_tier: Option<String>,
}

impl Control {
    /// The written key that names exactly whom it is about.
    pub fn key(&self) -> String {
        self.subject.to_string()
    }

    pub(crate) fn holds_at(&self, unix: Millis) -> bool {
        self.until.is_none_or(|until| unix < until)
    }

    /// This one until it ends, and then the one beneath it.
    pub(crate) fn in_force(&self, unix: Millis) -> Option<&Self> {
        if self.holds_at(unix) { Some(self) } else { self.beneath.as_deref() }
    }

    /// This one if it has no end, or else the one beneath it.
    pub(crate) fn lasting(&self) -> Option<&Self> {
        if self.until.is_none() { Some(self) } else { self.beneath.as_deref() }
    }

    pub(crate) fn slot(&self) -> Slot {
        Slot { kind: self.effect.kind(), subject: self.subject }
    }
}

/// The place that one control fills.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub kind: ControlKind,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// A lasting control replaces all that its slot holds. A timed one replaces only a timed one:
    /// see [`Controls::layered`](super::Controls::layered).
    Put(Control),
    /// Empties the slot, of what lies beneath too.
    Remove(Slot),
}

impl Change {
    pub(crate) fn slot(&self) -> Slot {
        match self {
            Self::Put(control) => control.slot(),
            Self::Remove(slot) => slot.clone(),
        }
    }
}
