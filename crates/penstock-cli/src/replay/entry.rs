//! One request from a log, and the compact form in which it waits for its turn.

use std::net::{IpAddr, Ipv6Addr};

use penstock::internal::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub time: Millis,
    pub address: IpAddr,
    pub status: Option<u16>,
    pub live: Live,
    pub method: &'a [u8],
    pub target: &'a [u8],
    /// One value for each extra that the reader was asked for. An empty one was not logged.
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
    /// It was turned away before any tier saw it, for a cause that a policy doesn't hold.
    pub was_rejected: bool,
    /// Sampling left out lines before this one.
    pub follows_gap: bool,
}

impl<'a> Entry<'a> {
    /// Entries are replayed in this order.
    pub fn rank(&self) -> (Millis, u32) {
        (self.time, self.live.sequence)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let address = match self.address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        out.extend_from_slice(&self.time.to_le_bytes());
        out.extend_from_slice(&address.octets());
        out.extend_from_slice(&self.status.unwrap_or(0).to_le_bytes());
        out.extend_from_slice(&self.live.sequence.to_le_bytes());
        out.extend_from_slice(&self.live.duration.to_le_bytes());
        let Live { was_refused, was_rejected, follows_gap, .. } = self.live;
        out.extend_from_slice(&[was_refused, was_rejected, follows_gap].map(u8::from));
        for value in [self.method, self.target, self.extras.0] {
            push_value(out, value);
        }
    }

    /// Takes the first entry off `bytes`, unless it is cut short.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        let (address, rest) = rest.split_first_chunk::<16>()?;
        let (status, rest) = rest.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let (duration, rest) = rest.split_first_chunk()?;
        let ([was_refused, was_rejected, follows_gap], rest) = rest.split_first_chunk()?;
        let mut values = Values(rest);
        let entry = Self {
            time: Millis::from_le_bytes(*time),
            address: Ipv6Addr::from(*address).to_canonical(),
            status: Some(u16::from_le_bytes(*status)).filter(|&status| status != 0),
            live: Live {
                sequence: u32::from_le_bytes(*sequence),
                duration: u32::from_le_bytes(*duration),
                was_refused: *was_refused != 0,
                was_rejected: *was_rejected != 0,
                follows_gap: *follows_gap != 0,
            },
            method: values.next()?,
            target: values.next()?,
            extras: Values(values.next()?),
        };
        *bytes = values.0;
        Some(entry)
    }
}

/// Byte strings, as [`push_value`] wrote them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Values<'a>(pub &'a [u8]);

impl<'a> Iterator for Values<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(value)
    }
}

/// The limit on a line's length keeps every value far below 4 GiB.
pub fn push_value(out: &mut Vec<u8>, value: &[u8]) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}
