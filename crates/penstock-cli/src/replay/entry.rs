//! One request from a log, and the compact form in which it waits for its turn.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::numbers::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub time: Millis,
    /// Which clock and counters replay it. `order` moves a line that comes too late past lane 0.
    pub lane: u8,
    pub address: IpAddr,
    pub status: Option<u16>,
    pub live: Live,
    pub method: &'a [u8],
    pub target: &'a [u8],
    /// One value for each extra that the reader was asked for.
    pub extras: Values<'a>,
}

/// What only Penstock's own log says of a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Live {
    /// Orders the requests of one millisecond.
    pub sequence: u32,
    /// Milliseconds until the status was known.
    pub duration: u32,
    pub was_refused: bool,
    /// It was turned away before any tier saw it, by a ban or as malformed.
    pub was_rejected: bool,
    /// Sampling left out lines before this one.
    pub follows_gap: bool,
}

impl<'a> Entry<'a> {
    /// Entries are replayed in this order.
    pub fn rank(&self) -> (Millis, u32) {
        (self.time, self.live.sequence)
    }

    /// Numbers go in whole words, which take the fewest steps to write and to read.
    pub fn write(&self, out: &mut Vec<u8>) {
        let address = match self.address {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        };
        let Live { sequence, duration, was_refused, was_rejected, follows_gap } = self.live;
        let flags = [self.address.is_ipv6(), was_refused, was_rejected, follows_gap];
        let flags = flags.iter().rfold(0, |bits, &flag| bits << 1 | u32::from(flag));
        let marks = u32::from(self.lane) << 24 | flags << 16 | u32::from(self.status.unwrap_or(0));
        let [method, target, extras] = [self.method, self.target, self.extras.0];
        let words = [
            self.time,
            address as u64,
            (address >> 64) as u64,
            pair(sequence, duration),
            pair(marks, method.len() as u32),
            pair(target.len() as u32, extras.len() as u32),
        ];
        out.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        out.extend_from_slice(method);
        out.extend_from_slice(target);
        if !extras.is_empty() {
            out.extend_from_slice(extras);
        }
    }

    /// Takes the first entry off `bytes`, unless it is cut short.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let (words, rest) = bytes.split_first_chunk::<48>()?;
        let word = |nth: usize| u64::from_le_bytes(words.as_chunks().0[nth]);
        let [(sequence, duration), (marks, method), (target, extras)] =
            [halves(word(3)), halves(word(4)), halves(word(5))];
        let (method, rest) = rest.split_at_checked(method as usize)?;
        let (target, rest) = rest.split_at_checked(target as usize)?;
        let (extras, rest) = rest.split_at_checked(extras as usize)?;
        let flag = |nth: u32| marks >> (16 + nth) & 1 == 1;
        *bytes = rest;
        Some(Self {
            time: word(0),
            lane: (marks >> 24) as u8,
            address: match flag(0) {
                true => Ipv6Addr::from_bits(u128::from(word(2)) << 64 | u128::from(word(1))).into(),
                false => Ipv4Addr::from_bits(word(1) as u32).into(),
            },
            status: Some(marks as u16).filter(|&status| status != 0),
            live: Live {
                sequence,
                duration,
                was_refused: flag(1),
                was_rejected: flag(2),
                follows_gap: flag(3),
            },
            method,
            target,
            extras: Values(extras),
        })
    }
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// Byte strings, as [`push_value`] wrote them. One is empty where the request had no such thing,
/// and `None` where the log can't tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Values<'a>(pub &'a [u8]);

/// No value has this length, since no line does.
const NOT_LOGGED: u32 = u32::MAX;

impl<'a> Iterator for Values<'a> {
    type Item = Option<&'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.0.split_first_chunk()?;
        let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != NOT_LOGGED);
        let (value, rest) = rest.split_at_checked(length.unwrap_or(0) as usize)?;
        self.0 = rest;
        Some(length.map(|_| value))
    }
}

pub fn push_value(out: &mut Vec<u8>, value: Option<&[u8]>) {
    out.extend_from_slice(&value.map_or(NOT_LOGGED, |value| value.len() as u32).to_le_bytes());
    out.extend_from_slice(value.unwrap_or_default());
}
