//! The `counters` field of the access log, which the proxy writes and `replay` reads.
//!
//! Counters are parted by spaces, and each is its tier's name and what else is known, as in
//! `default api,key=bearer,id=HEX,limit=6000,plan=pro`. One with no `key` is the client's address.

use std::borrow::Cow;
use std::fmt::{self, Display};

use penstock::Decision;
use penstock::adapter::KnownKey;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const MARKS: &AsciiSet = &CONTROLS.add(b' ').add(b',').add(b'%');
const ADDRESS: &str = "ip";

pub fn write(decision: &Decision) -> impl Display {
    fmt::from_fn(|out| {
        let keys = decision.tiers().iter().filter_map(|tier| Some((tier, tier.known_key()?)));
        for (nth, (tier, known)) in keys.enumerate() {
            write!(out, "{}{}", if nth == 0 { "" } else { " " }, known.tier)?;
            let parts = parts(tier.key_parts());
            if parts != ADDRESS {
                write!(out, ",key={parts},id={}", tier.key_id())?;
            }
            known.limit.map_or(Ok(()), |limit| write!(out, ",limit={limit}"))?;
            let plan = known.plan.map(|plan| utf8_percent_encode(plan, MARKS));
            plan.map_or(Ok(()), |plan| write!(out, ",plan={plan}"))?;
            known.cost.map_or(Ok(()), |cost| write!(out, ",cost={cost}"))?;
        }
        Ok(())
    })
}

/// A tier's `key` as the list spells it, such as `body:email|lower+ip`.
pub fn parts(key: impl Display) -> String {
    utf8_percent_encode(&key.to_string().replace(", ", "+"), MARKS).to_string()
}

pub struct Counter<'a> {
    pub parts: &'a str,
    pub plan: Option<Cow<'a, str>>,
    /// Without its plan, and with no id for the client's address.
    pub known: KnownKey<'a>,
}

/// A damaged counter is left out.
pub fn read(list: &str) -> impl Iterator<Item = Counter<'_>> {
    list.split_whitespace().filter_map(|text| {
        let mut fields = text.split(',');
        let mut counter =
            Counter { parts: ADDRESS, plan: None, known: KnownKey::new(fields.next()?) };
        for field in fields {
            match field.split_once('=')? {
                ("key", parts) => counter.parts = parts,
                ("id", id) => counter.known.id = Some(id.parse().ok()?),
                ("limit", limit) => counter.known.limit = Some(limit.parse().ok()?),
                ("plan", plan) => counter.plan = Some(percent_decode_str(plan).decode_utf8_lossy()),
                ("cost", cost) => counter.known.cost = Some(cost.parse().ok()?),
                _ => {}
            }
        }
        (counter.known.id.is_none() == (counter.parts == ADDRESS)).then_some(counter)
    })
}
