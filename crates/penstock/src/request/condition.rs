//! One entry of a tier's `when`.

use std::fmt;

use super::bad_part::BadPart;
use super::key::{KeyPart, Source};
use super::network::{AddressSet, counted_ip, counted_network, parse_network};
use super::route::{Wildcard, lowered};
use super::values::PartValues;

/// Unlike other headers, these are known to hold no credentials.
const PUBLIC_HEADERS: [&str; 4] = ["user-agent", "accept", "content-type", "origin"];

/// A key part, and the values for which a tier applies.
#[derive(Clone, PartialEq)]
pub struct Condition {
    pub part: KeyPart,
    written: Vec<String>,
    values: Vec<Wildcard>,
    networks: AddressSet,
}

impl Condition {
    /// In a value, `*` stands for any text. One of `ip` or `network` may be a CIDR.
    pub fn new(part: KeyPart, written: Vec<String>) -> Self {
        let values = written.iter().map(|value| Wildcard::new(value.split('*'), 0)).collect();
        let range = |value: &String| {
            let range = parse_network(value).ok()?;
            let whole = counted_network(range).filter(|_| part.source == Source::Network);
            Some(whole.and_then(|whole| whole.parse().ok()).unwrap_or(range))
        };
        let addresses = written.iter().filter(|_| part.source.is_address());
        let networks = addresses.filter_map(range).collect();
        Self { part, written, values, networks }
    }

    pub(crate) fn reads_body(&self) -> bool {
        matches!(self.part.source, Source::Body(_))
    }

    pub(crate) fn holds(&self, request: &impl PartValues) -> Result<bool, BadPart> {
        let is_listed = |address| self.networks.contains(address);
        if request.address().is_some_and(|it| is_listed(it) || is_listed(counted_ip(it))) {
            return Ok(true);
        }
        let sent = request.unchecked(&self.part);
        // A field such as `Accept` may come in several lines, and any of them brings the tier in.
        let has_lines = matches!(self.part.source, Source::Header(_)) && !sent.values.is_empty();
        let sent = if has_lines { sent } else { sent.checked()? };
        Ok(sent.spellings().any(|sent| {
            let sent = lowered(sent);
            self.values.iter().any(|value| value.matches(&sent))
        }))
    }
}

/// Leaves out values that may be secrets.
impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = &self.part;
        let is_public =
            matches!(&part.source, Source::Header(name) if PUBLIC_HEADERS.contains(&name.as_str()));
        if self.written == ["*"] {
            write!(formatter, "{part} is present")
        } else if part.is_secret() && !is_public {
            write!(formatter, "{part} has a listed value")
        } else {
            let values: Vec<_> = self.written.iter().map(|value| format!("{value:?}")).collect();
            write!(formatter, "{part} is {}", values.join(" or "))
        }
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
