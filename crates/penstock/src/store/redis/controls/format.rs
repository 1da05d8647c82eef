//! Controls as Redis holds them. This is a stored format, which `docs/formats.md` describes.

use std::net::IpAddr;

use crate::controls::{Change, Control, Slot, Subject};
use crate::request::{KeyId, WrittenKey};
use crate::store::control_json::{StoredControl, slot_name, split_slot_name};
use crate::time::Millis;

const RESET: &str = "reset";
const NODE: &str = "node";
const BENEATH: &str = "beneath:";

/// An entry as the script takes it: its field, its value, and the value beneath it or nothing.
pub(super) type Row = (String, String, String);

/// One entry of the log that every node follows.
#[derive(Clone)]
pub(in crate::store::redis) enum LogEntry {
    Change(Change),
    /// What lies beneath the timed entry of this end. In the log, that entry comes next.
    Beneath {
        ends_at: Millis,
        lasting: Control,
    },
    /// Counters, by tier and key, of which each node must forget what it knows itself.
    Reset(Vec<(String, KeyId)>),
    /// Of a node.
    Arrival,
    Departure,
}

impl LogEntry {
    pub(super) fn encode(&self) -> Row {
        let (field, value) = match self {
            Self::Change(Change::Put(control)) | Self::Beneath { lasting: control, .. } => {
                return row(control);
            }
            Self::Change(Change::Remove(slot)) => (field(slot), String::new()),
            Self::Reset(counters) => {
                let lines = counters.iter().map(|(tier, id)| format!("{tier} {id}\n"));
                (RESET.to_owned(), lines.collect())
            }
            Self::Arrival => (NODE.to_owned(), "joined".to_owned()),
            Self::Departure => (NODE.to_owned(), "left".to_owned()),
        };
        (field, value, String::new())
    }

    /// `None` for what this release doesn't know, which a later one may have written.
    pub(super) fn decode(field: &str, value: &str) -> Option<Self> {
        if field == RESET {
            let pairs = value.lines().filter_map(|line| line.split_once(' '));
            let counters = pairs.filter_map(|(tier, id)| Some((tier.to_owned(), id.parse().ok()?)));
            return Some(Self::Reset(counters.collect()));
        }
        if field == NODE {
            return Some(if value == "left" { Self::Departure } else { Self::Arrival });
        }
        if let Some(field) = field.strip_prefix(BENEATH).filter(|rest| slot(rest).is_some()) {
            let (ends_at, value) = value.split_once(' ')?;
            let Self::Change(Change::Put(lasting)) = Self::decode(field, value)? else {
                return None;
            };
            let ends_at = ends_at.parse().ok().filter(|_| lasting.until.is_none())?;
            return Some(Self::Beneath { ends_at, lasting });
        }
        let slot = slot(field)?;
        Some(Self::Change(match value.is_empty() {
            true => Change::Remove(slot),
            false => Change::Put(StoredControl::parse(&slot, value)?),
        }))
    }
}

pub(super) fn row(control: &Control) -> Row {
    let value = |control: &Control| StoredControl::alone(control).to_json();
    let beneath = control.beneath.as_deref().map(value).unwrap_or_default();
    (field(&control.slot()), value(control), beneath)
}

pub(super) fn field(Slot { kind, subject }: &Slot) -> String {
    // Here, unlike in a written key, an IPv6 address with no length is that address alone.
    slot_name(kind, subject.to_string().trim_end_matches("/128"))
}

fn slot(field: &str) -> Option<Slot> {
    let (kind, subject) = split_slot_name(field)?;
    let subject = match subject.parse().ok()? {
        WrittenKey::Network(network) => Subject::Network(network),
        WrittenKey::Ipv6(address) => Subject::Network(IpAddr::V6(address).into()),
        WrittenKey::Id(id) => Subject::Key(id),
        WrittenKey::Parts(_) => return None,
    };
    Some(Slot { kind, subject })
}
