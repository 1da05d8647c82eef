//! A key as people write one: in `overrides`, in the admin API and on the command line.

pub(super) mod guess;

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::key::{KeyId, KeyPart, KeySpec, Source, counted_address};
use super::network::{counted_ip, counted_network, parse_network};
use super::values::PartValues;
use super::values::sent::Sent;
use super::values::sent_key::SentKey;
use crate::request::route::RoutePattern;

/// Neither `Display` nor `Debug` shows a secret value.
#[derive(Clone, PartialEq, Eq)]
pub enum WrittenKey {
    Network(IpNet),
    /// Written with no length, so it means the client that is counted there: a whole prefix.
    Ipv6(Ipv6Addr),
    Parts(Vec<(KeyPart, String)>),
    Id(KeyId),
}

impl WrittenKey {
    /// The addresses that a ban or an override on this key covers, if it names addresses alone.
    pub fn network(&self, ipv6_prefix: u8) -> Option<IpNet> {
        match self {
            Self::Network(network) => Some(*network),
            Self::Ipv6(address) => Some(IpNet::new((*address).into(), ipv6_prefix).ok()?.trunc()),
            Self::Parts(_) | Self::Id(_) => None,
        }
    }

    /// The same key, with a suffix only on the parts that all these keys count under one. So the
    /// policy decides whether a value may be shown, and not the way that it was typed.
    pub(crate) fn as_counted_in<'k>(
        &self,
        keys: impl Iterator<Item = &'k KeySpec> + Clone,
    ) -> Self {
        let Self::Parts(parts) = self else { return self.clone() };
        let as_counted = |(part, value): &(KeyPart, String)| {
            let counted = keys.clone().flat_map(KeySpec::parts);
            let suffixes = counted.filter(|own| own.source == part.source).map(|own| own.suffix);
            let suffix = suffixes.min().flatten();
            (KeyPart { source: part.source.clone(), suffix }, value.clone())
        };
        Self::Parts(parts.iter().map(as_counted).collect())
    }

    fn of_addresses(text: &str) -> Result<Self, String> {
        Ok(match parse_network(text)? {
            IpNet::V6(one) if !text.contains('/') => match counted_ip(one.addr().into()) {
                IpAddr::V6(address) => Self::Ipv6(address),
                inside => Self::Network(inside.into()),
            },
            network => Self::Network(network),
        })
    }

    /// The id of this key's counter in a tier whose key is `spec`, if it can have one there.
    pub fn id_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        match self {
            Self::Id(id) => Some(*id),
            Self::Network(_) | Self::Ipv6(_) if spec.is_network() => {
                Some(spec.id(&[counted_network(self.network(128)?)?.as_bytes().into()]))
            }
            Self::Network(_) | Self::Ipv6(_) => one_client(self.network(ipv6_prefix)?, ipv6_prefix)
                .filter(|_| spec.is_address())
                .map(|address| KeyId::of_address(address, ipv6_prefix)),
            Self::Parts(parts) => Some(spec.id(&values_in(parts, spec, ipv6_prefix)?)),
        }
    }

    /// The id that a ban, plan or override needs to reach a tier whose key is `spec`. Unlike a
    /// counter's, it may be just one part, or leave out the `route` and `param:` parts.
    pub fn subject_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        spec.subjects().find_map(|subject| self.id_in(&subject, ipv6_prefix))
    }

    /// Like [`Self::id_in`], for the spelling that is written, if that is not the one counted.
    pub(crate) fn id_as_written_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        self.id_in(spec, ipv6_prefix)?;
        self.with_key(spec, ipv6_prefix, |key| Some(key.key_as_sent()?.id))
    }

    /// Like [`Self::subject_in`], in the same way.
    pub(crate) fn subject_as_written_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        spec.subjects().find_map(|subject| self.id_as_written_in(&subject, ipv6_prefix))
    }

    /// See [`SentKey::covering_ids`].
    pub(crate) fn covering_ids_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Vec<KeyId> {
        self.with_key(spec, ipv6_prefix, |key| key.covering_ids().collect())
    }

    fn with_key<T: Default>(
        &self,
        spec: &KeySpec,
        ipv6_prefix: u8,
        read: impl Fn(SentKey<'_>) -> T,
    ) -> T {
        let (Self::Parts(parts), mut found) = (self, T::default()) else { return T::default() };
        let visit = |key: SentKey<'_>| {
            found = read(key);
            Ok(())
        };
        WrittenValues { parts, ipv6_prefix }.each_key(spec, visit).ok();
        found
    }
}

struct WrittenValues<'w> {
    parts: &'w [(KeyPart, String)],
    ipv6_prefix: u8,
}

impl WrittenValues<'_> {
    fn text(&self, source: &Source) -> Option<&str> {
        self.parts.iter().find(|(part, _)| part.source == *source).map(|(_, text)| &**text)
    }
}

impl PartValues for WrittenValues<'_> {
    fn address(&self) -> Option<IpAddr> {
        one_client(parse_network(self.text(&Source::Ip)?).ok()?, self.ipv6_prefix)
    }

    fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    fn sent(&self, part: &KeyPart) -> Sent<'_> {
        Sent::only(part, self.text(&part.source).map(|text| text.as_bytes().into()))
    }
}

/// An address in `network`, if all of it is counted as one client.
fn one_client(network: IpNet, ipv6_prefix: u8) -> Option<IpAddr> {
    let first = KeyId::of_address(network.network(), ipv6_prefix);
    (first == KeyId::of_address(network.broadcast(), ipv6_prefix)).then(|| network.addr())
}

fn values_in<'w>(
    written: &'w [(KeyPart, String)],
    spec: &KeySpec,
    ipv6_prefix: u8,
) -> Option<Vec<Cow<'w, [u8]>>> {
    let value_of = |part: &KeyPart| {
        let (_, text) = written.iter().find(|(named, _)| named.source == part.source)?;
        Some(match part.source {
            Source::Ip => {
                let address = one_client(parse_network(text).ok()?, ipv6_prefix)?;
                counted_address(address, ipv6_prefix).into_bytes().into()
            }
            _ => part.finish(text.as_bytes().into()),
        })
    };
    (written.len() == spec.parts().len()).then(|| spec.parts().iter().map(value_of).collect())?
}

const FORMS: &str = "a key is an address, a CIDR, `id:HEX`, or `PART=VALUE` such as \
                     `header:x-api-key=abc`, with `&` between several parts";

impl FromStr for WrittenKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(id) = text.strip_prefix("id:") {
            return id.parse().map(Self::Id);
        }
        if let Ok(addresses) = Self::of_addresses(text) {
            return Ok(addresses);
        }
        let mut parts: Vec<(KeyPart, String)> = Vec::new();
        for piece in text.split('&') {
            let (name, value) = piece.split_once('=').unwrap_or((piece, ""));
            match (name.parse::<KeyPart>(), parts.last_mut()) {
                (Ok(part), _) => parts.push((part, value.to_owned())),
                // An `&` that starts no part belongs to the value before it.
                (Err(_), Some((_, value))) => value.extend(["&", piece]),
                (Err(_), None) => return Err(FORMS.to_owned()),
            }
        }
        KeySpec::new(parts.iter().map(|(part, _)| part.clone()).collect())?;
        for (part, value) in &mut parts {
            *value = checked_value(&part.source, value.trim())?;
        }
        match &parts[..] {
            [(KeyPart { source: Source::Ip, .. }, text)] => Self::of_addresses(text),
            _ => Ok(Self::Parts(parts)),
        }
    }
}

fn checked_value(source: &Source, value: &str) -> Result<String, String> {
    match source {
        Source::All => Ok(String::new()),
        _ if value.is_empty() => Err(format!("`{source}` needs a value, as `{source}=VALUE`")),
        Source::Ip => parse_network(value).map(|_| value.to_owned()),
        Source::Network => counted_network(parse_network(value)?).ok_or_else(|| {
            "a `network` is one /24, or one /48 in IPv6; write a wider range bare".to_owned()
        }),
        Source::Route => value.parse::<RoutePattern>().map(|pattern| pattern.to_string()),
        _ => Ok(value.to_owned()),
    }
}

impl fmt::Display for WrittenKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(formatter, "id:{id}"),
            Self::Ipv6(address) => address.fmt(formatter),
            Self::Network(IpNet::V4(one)) if one.prefix_len() == 32 => one.addr().fmt(formatter),
            Self::Network(network) => network.fmt(formatter),
            Self::Parts(parts) => {
                let pieces = parts.iter().map(|(part, value)| match &part.source {
                    Source::All => "all".to_owned(),
                    source if part.is_secret() => format!("{source}=<secret>"),
                    source => format!("{source}={value}"),
                });
                formatter.write_str(&pieces.collect::<Vec<_>>().join("&"))
            }
        }
    }
}

impl fmt::Debug for WrittenKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
