//! Makes an entry of a line's values, whatever its format.

use std::net::IpAddr;

use memchr::memchr;

use super::combined::{Head, forwarded_in};
use super::field::{Extra, Field};
use super::found::Found;
use super::request::{host_in, is_request, peer_and_hops, push_target, split_request, status};
use super::skip::Skip;
use super::time::TimeReader;
use crate::numbers::Millis;
use crate::replay::entry::{Entry, Live, Values, push_value};

/// The value of [`Extra::Query`] where the format logs queries. The query itself is in the target.
const QUERY_LOGGED: &[u8] = b"?";
/// Stands for a request that never reached the upstream: no `count` can name this status.
const NEVER_COUNTED: u16 = 999;

/// What is known of a line besides its values.
#[derive(Default)]
pub struct Known<'a> {
    pub time: Option<Millis>,
    pub tail: &'a [u8],
    pub logs_query: bool,
    pub is_own_log: bool,
    /// By slot: whether the log has it where there is one, though this line may not name it.
    pub is_in_log: &'a [bool],
}

/// Holds the last entry that it made.
#[derive(Default)]
pub struct Composer {
    /// Each with its slot.
    wanted: Vec<(Extra, usize)>,
    /// Only where a tier reads it: a query is long, and may hold secrets.
    keeps_query: bool,
    times: TimeReader,
    last: Option<(Millis, IpAddr, Option<u16>, Live)>,
    method: Vec<u8>,
    target: Vec<u8>,
    extras: Vec<u8>,
}

impl Composer {
    pub fn new(wanted: Vec<(Extra, usize)>) -> Self {
        let keeps_query = wanted.iter().any(|(extra, _)| *extra == Extra::Query);
        Self { wanted, keeps_query, ..Self::default() }
    }

    pub fn entry(&self) -> Option<Entry<'_>> {
        let (time, address, status, live) = self.last?;
        let (method, target, extras) = (&self.method, &self.target, Values(&self.extras));
        Some(Entry { time, lane: 0, address, status, live, method, target, extras })
    }

    pub fn compose(&mut self, found: &Found, known: &Known<'_>) -> Result<(), Skip> {
        let head = sender(found).ok_or(Skip::Address)?;
        let time = known.time.or_else(|| self.time(found)).ok_or(Skip::Time)?;
        let (method, target) = split_request(found.get(Field::Request))
            .unwrap_or((found.get(Field::Method), found.get(Field::Path)));
        if !is_request(method, target) {
            return Err(Skip::Request);
        }
        method.clone_into(&mut self.method);
        self.keep_target(target, found.get(Field::Query));

        self.extras.clear();
        for (extra, slot) in &self.wanted {
            let is_logged = found.is_logged(*slot) || known.is_in_log.get(*slot) == Some(&true);
            let logged = is_logged.then(|| found.value(*slot));
            let unless_empty = |value| Some(value).filter(|value: &&[u8]| !value.is_empty());
            let value = match extra {
                Extra::Query => {
                    (known.logs_query || self.target.contains(&b'?')).then_some(QUERY_LOGGED)
                }
                Extra::Host => unless_empty(head.host).or_else(|| host_in(target)).or(logged),
                Extra::Forwarded => unless_empty(forwarded_in(known.tail, head.hops)),
                Extra::Tier | Extra::Counters => logged.filter(|_| known.is_own_log),
                _ => logged.filter(|value| !is_redacted(value)),
            };
            push_value(&mut self.extras, value);
        }
        let status = match found.get(Field::Served) {
            b"false" if known.is_own_log => Some(NEVER_COUNTED),
            _ => status(found.get(Field::Status)),
        };
        let (live, waited) = if known.is_own_log { live(found) } else { Default::default() };
        self.last = Some((time.saturating_sub(waited), head.peer, status, live));
        Ok(())
    }

    fn time(&mut self, found: &Found) -> Option<Millis> {
        match (found.get(Field::Date), found.get(Field::Time)) {
            (date @ [_, ..], time @ ([] | [_, b':', ..] | [_, _, b':', ..])) => {
                self.times.read(&[date, time].join(&b' '))
            }
            (_, time) => self.times.read(time),
        }
    }

    fn keep_target(&mut self, target: &[u8], query: &[u8]) {
        self.target.clear();
        let end = memchr(b'?', target);
        push_target(&mut self.target, &target[..end.unwrap_or(target.len())]);
        let query = end.map_or(query, |end| &target[end..]);
        if self.keeps_query && !query.is_empty() {
            self.target.push(b'?');
            push_target(&mut self.target, query.strip_prefix(b"?").unwrap_or(query));
        }
    }
}

/// What loggers write in place of a credential. As a key, it would make one client of them all.
fn is_redacted(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"Bearer ").unwrap_or(value);
    match value {
        [b'*', b'*', b'*', rest @ ..] => rest.iter().all(|&byte| byte == b'*'),
        [b'[' | b'<', word @ .., b']' | b'>'] | word => {
            word.eq_ignore_ascii_case(b"redacted") || word.eq_ignore_ascii_case(b"filtered")
        }
    }
}

/// A log that names no peer has it last among the forwarded addresses.
fn sender(found: &Found) -> Option<Head<'_>> {
    if found.is_logged(Field::Head as usize) {
        return Head::parse(found.get(Field::Head));
    }
    let (host, forwarded) = (found.get(Field::Host), found.get(Field::Forwarded));
    let (peer, hops) = match found.get(Field::Address) {
        b"" | b"unix:" => peer_and_hops(forwarded)?,
        logged => match peer_and_hops(logged)? {
            (peer, b"") => (peer, forwarded),
            listed => listed,
        },
    };
    Some(Head { host, peer, hops })
}

/// And how long the request had waited by the line's time.
fn live(found: &Found) -> (Live, Millis) {
    let whole = |field| {
        let number =
            str::from_utf8(found.get(field)).ok().and_then(|text| text.parse::<f64>().ok());
        number.map_or(0, |number| number as u64)
    };
    let (outcome, waited) = (found.get(Field::Outcome), whole(Field::Waited));
    let live = Live {
        // It only breaks ties, so it may wrap.
        sequence: whole(Field::Sequence) as u32,
        duration: whole(Field::Duration).saturating_sub(waited).try_into().unwrap_or(u32::MAX),
        was_refused: outcome == b"refused",
        was_rejected: matches!(outcome, b"banned" | b"bad_key" | b"invalid"),
        follows_gap: whole(Field::Unsampled) > 0,
    };
    (live, waited)
}
