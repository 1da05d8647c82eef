//! A key as people write one: in `overrides`, in the admin API and on the command line.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::key::counted_address;
use super::{KeyId, KeyPart, KeySpec, Source, parse_network};
use crate::route::RoutePattern;

/// Neither `Display` nor `Debug` shows a secret value.
#[derive(Clone, PartialEq, Eq)]
pub enum WrittenKey {
    Network(IpNet),
    Parts(Vec<(KeyPart, String)>),
    Id(KeyId),
}

impl WrittenKey {
    /// The id of this key's counter in a tier whose key is `spec`, if it can have one there.
    pub fn id_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        match self {
            Self::Id(id) => Some(*id),
            Self::Network(network) => one_client(*network, ipv6_prefix)
                .filter(|_| spec.is_address())
                .map(|address| KeyId::of_address(address, ipv6_prefix)),
            Self::Parts(parts) => Some(spec.id(&values_in(parts, spec, ipv6_prefix)?)),
        }
    }

    /// The id that a ban, plan or override needs to reach a tier whose key is `spec`. Unlike a
    /// counter's, it may leave out the `route` and `param:` parts, and then holds for all of them.
    pub fn subject_in(&self, spec: &KeySpec, ipv6_prefix: u8) -> Option<KeyId> {
        self.id_in(spec, ipv6_prefix).or_else(|| self.id_in(&spec.owner()?, ipv6_prefix))
    }
}

/// An address in `network`, if all of it is counted as one client.
fn one_client(network: IpNet, ipv6_prefix: u8) -> Option<IpAddr> {
    let needed = if network.addr().is_ipv4() { 32 } else { ipv6_prefix };
    (network.prefix_len() >= needed).then(|| network.addr())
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
        if let Ok(network) = parse_network(text) {
            return Ok(Self::Network(network));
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
            [(KeyPart { source: Source::Ip, .. }, text)] => parse_network(text).map(Self::Network),
            _ => Ok(Self::Parts(parts)),
        }
    }
}

fn checked_value(source: &Source, value: &str) -> Result<String, String> {
    match source {
        Source::All => Ok(String::new()),
        _ if value.is_empty() => Err(format!("`{source}` needs a value, as `{source}=VALUE`")),
        Source::Ip => parse_network(value).map(|_| value.to_owned()),
        Source::Route => value.parse::<RoutePattern>().map(|pattern| pattern.to_string()),
        _ => Ok(value.to_owned()),
    }
}

impl fmt::Display for WrittenKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(formatter, "id:{id}"),
            Self::Network(network) if network.prefix_len() == network.max_prefix_len() => {
                network.addr().fmt(formatter)
            }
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
