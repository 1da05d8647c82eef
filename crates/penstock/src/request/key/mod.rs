//! From a key's parts and their values to the id that stores know it by.
//!
//! How ids are made is part of the stored format.

pub(super) mod authorization;
pub(super) mod cookie;
pub(super) mod part;
pub(super) mod suffix;

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use sha2::{Digest, Sha256};

pub(super) use self::part::{KeyPart, Source};
use super::network::counted_ip;

const MAX_PARTS: usize = 8;
/// A longer key is shown as its id.
const MAX_SHOWN: usize = 200;

/// What a store knows a client by. It prints as the 24 digits of a written key's `id:HEX`.
///
/// It is the first 96 bits of a SHA-256 over a key's parts and values. An address that fits is held
/// as it is, behind a marker, which spares the commonest key the hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub struct KeyId {
    head: u32,
    tail: u64,
}

const IPV4_MARKER: u32 = 0x0420;
/// With the prefix length in its low byte.
const IPV6_MARKER: u32 = 0x0600;

impl KeyId {
    /// Stands for every key that a [`KnownKey`](crate::adapter::KnownKey) gives no id for.
    pub const UNKNOWN: Self = Self { head: 0, tail: 0 };

    /// The key of an address: an IPv6 one counts as its network of `ipv6_prefix` bits.
    pub fn of_address(address: IpAddr, ipv6_prefix: u8) -> Self {
        match counted_ip(address) {
            IpAddr::V4(address) => Self { head: IPV4_MARKER, tail: address.to_bits().into() },
            IpAddr::V6(address) => Self::of_ipv6(address, ipv6_prefix),
        }
    }

    fn of_ipv6(address: Ipv6Addr, prefix: u8) -> Self {
        let network = address.to_bits() & !u128::MAX.checked_shr(prefix.into()).unwrap_or(0);
        if prefix > 64 {
            return Self::digest([(&Source::Ip, &network.to_be_bytes()[..])]);
        }
        Self { head: IPV6_MARKER | u32::from(prefix), tail: (network >> 64) as u64 }
    }

    /// The id of a key that has just this part.
    pub(crate) fn of_part(part: &KeyPart, value: Cow<'_, [u8]>) -> Self {
        Self::digest([(&part.source, &*part.finish(value))])
    }

    /// The address, or the IPv6 network, that this id holds.
    pub(crate) fn network(self) -> Option<IpNet> {
        let prefix = self.head as u8;
        let address = match self.head {
            IPV4_MARKER => Ipv4Addr::from_bits(self.tail as u32).into(),
            _ => Ipv6Addr::from_bits(u128::from(self.tail) << 64).into(),
        };
        let holds_one = self.head == IPV4_MARKER || self.head & !0xff == IPV6_MARKER;
        (holds_one && Self::of_address(address, prefix) == self)
            .then(|| IpNet::new(address, prefix).ok())?
    }

    /// The address that this id holds, as [`counted_address`] writes it.
    fn address(self) -> Option<String> {
        self.network().map(|network| counted_address(network.addr(), network.prefix_len()))
    }

    /// Every piece is preceded by its length, so no two lists of parts give the same input.
    fn digest<'a>(parts: impl IntoIterator<Item = (&'a Source, &'a [u8])>) -> Self {
        let mut hasher = Sha256::new();
        for (source, value) in parts {
            let (kind, name) = source.spelling();
            for piece in [kind.as_bytes(), name.as_bytes(), value] {
                hasher.update((piece.len() as u32).to_be_bytes());
                hasher.update(piece);
            }
        }
        let digest = hasher.finalize();
        Self::from_bytes(std::array::from_fn(|index| digest[index]))
    }

    pub(crate) fn from_bytes([a, b, c, d, tail @ ..]: [u8; 12]) -> Self {
        Self { head: u32::from_be_bytes([a, b, c, d]), tail: u64::from_be_bytes(tail) }
    }

    pub(crate) fn to_bits(self) -> u128 {
        u128::from(self.head) << 64 | u128::from(self.tail)
    }

    pub(crate) fn to_bytes(self) -> [u8; 12] {
        let [_, _, _, _, bytes @ ..] = self.to_bits().to_be_bytes();
        bytes
    }
}

/// In one piece, which a hasher takes in fewer steps.
impl Hash for KeyId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(self.to_bits());
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.to_bytes()))
    }
}

impl FromStr for KeyId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut id = [0; 12];
        hex::decode_to_slice(text, &mut id).map_err(|_| "an id is 24 hexadecimal digits")?;
        Ok(Self::from_bytes(id))
    }
}

/// Some of a key's parts, with a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scope(u8);

impl Scope {
    fn of(parts: &[KeyPart], wanted: impl Fn(&KeyPart) -> bool) -> Self {
        Self(parts.iter().rev().fold(0, |bits, part| bits << 1 | u8::from(wanted(part))))
    }

    /// `items` has one for each of the key's parts.
    pub(super) fn select<T>(self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.enumerate().filter(move |(place, _)| self.0 >> place & 1 == 1).map(|(_, item)| item)
    }
}

/// A tier's `key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySpec {
    /// Sorted, so that their order in the policy changes no id.
    parts: Vec<KeyPart>,
    /// What else a ban, override or plan may name, closest first: the parts that say who sent a
    /// request, without those that say where to; then each part, in the policy's order.
    narrower: Vec<Scope>,
}

impl KeySpec {
    pub fn new(written: Vec<KeyPart>) -> Result<Self, String> {
        let mut parts = written.clone();
        parts.sort_by(|a, b| a.source.spelling().cmp(&b.source.spelling()));
        if parts.is_empty() || parts.len() > MAX_PARTS {
            return Err(format!("a key has from 1 to {MAX_PARTS} parts"));
        }
        if let Some(pair) = parts.windows(2).find(|pair| pair[0].source == pair[1].source) {
            return Err(format!("`{}` is in the key twice", pair[0].source));
        }
        let sender = Scope::of(&parts, |part| !part.is_place());
        let each = written.iter().map(|one| Scope::of(&parts, |part| part == one));
        let mut narrower: Vec<_> =
            [sender].into_iter().chain(each.filter(|it| *it != sender)).collect();
        narrower.retain(|scope| (1..parts.len()).contains(&(scope.0.count_ones() as usize)));
        Ok(Self { parts, narrower })
    }

    fn of_part(part: KeyPart) -> Self {
        Self { parts: vec![part], narrower: Vec::new() }
    }

    /// `key = "ip"`.
    pub fn address() -> Self {
        Self::of_part(Source::Ip.into())
    }

    pub fn parts(&self) -> &[KeyPart] {
        &self.parts
    }

    pub fn is_address(&self) -> bool {
        matches!(self.parts[..], [KeyPart { source: Source::Ip, .. }])
    }

    pub(crate) fn is_network(&self) -> bool {
        matches!(self.parts[..], [KeyPart { source: Source::Network, .. }])
    }

    /// The one part that a caller's text can stand for: the only one, or else the only one that
    /// names a client, for which an address comes last.
    pub(crate) fn naming_part(&self) -> Option<&KeyPart> {
        let only = |wanted: fn(&KeyPart) -> bool| {
            let mut parts = self.parts.iter().filter(|part| wanted(part));
            parts.next().filter(|_| parts.next().is_none())
        };
        only(|_| true)
            .or_else(|| only(|part| !part.is_place() && part.source != Source::All))
            .or_else(|| only(|part| !part.is_place() && !part.source.is_inherent()))
    }

    pub(super) fn whole(&self) -> Scope {
        Scope(u8::MAX >> (MAX_PARTS - self.parts.len()))
    }

    pub(super) fn narrower(&self) -> &[Scope] {
        &self.narrower
    }

    pub(super) fn is_address_in(&self, scope: Scope) -> bool {
        scope.select(self.parts.iter()).all(|part| part.source == Source::Ip)
    }

    /// Itself, and each key made of its parts whose bans, overrides and plans cover it.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = Self> {
        [self.whole()].into_iter().chain(self.narrower.iter().copied()).map(|scope| Self {
            parts: scope.select(self.parts.iter().cloned()).collect(),
            narrower: Vec::new(),
        })
    }

    /// `values` has one finished value for each part.
    pub(super) fn id(&self, values: &[Cow<'_, [u8]>]) -> KeyId {
        self.id_in(self.whole(), values)
    }

    /// `values` has one finished value for each part in `scope`.
    pub(super) fn id_in(&self, scope: Scope, values: &[Cow<'_, [u8]>]) -> KeyId {
        let parts = scope.select(self.parts.iter());
        KeyId::digest(parts.zip(values).map(|(part, value)| (&part.source, &**value)))
    }

    pub(super) fn key(&self, values: &[Cow<'_, [u8]>]) -> ClientKey {
        let kept = if self.parts.len() > 1 { values } else { &[] };
        ClientKey::new(self.id(values), self.written(values), kept)
    }

    /// The ids that cover a key of this spec besides its own, closest first, each with whether it
    /// can name a client. `address` is the id of the address that sent it.
    pub(crate) fn ids_within(&self, key: &ClientKey, address: KeyId) -> Vec<(KeyId, bool)> {
        let values = key.values();
        let id_of = |&scope: &Scope| {
            let own: Vec<_> = scope.select(values.iter().cloned()).collect();
            let says_something = |it: &KeyPart| !matches!(it.source, Source::Route | Source::All);
            let id = if self.is_address_in(scope) { address } else { self.id_in(scope, &own) };
            (id, scope.select(self.parts.iter()).any(says_something))
        };
        self.narrower.iter().filter(|_| !values.is_empty()).map(id_of).collect()
    }

    /// The key as an operator would write it, if that is safe to show and reads back the same.
    fn written(&self, values: &[Cow<'_, [u8]>]) -> Option<String> {
        let mut text = String::new();
        for (part, value) in self.parts.iter().zip(values) {
            if part.is_secret() || text.len() + value.len() > MAX_SHOWN {
                return None;
            }
            let value = str::from_utf8(value).ok().filter(|value| value.trim() == *value)?;
            if value.contains(|c: char| c == '&' || c.is_control()) {
                return None;
            }
            let (kind, name) = part.source.spelling();
            let mark = |mark, needed: &str| if needed.is_empty() { "" } else { mark };
            text.extend([mark("&", &text), kind, mark(":", name), name, mark("=", value), value]);
        }
        Some(text)
    }
}

impl fmt::Display for KeySpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.parts.iter().map(KeyPart::to_string).collect();
        formatter.write_str(&parts.join(", "))
    }
}

/// Whom a request is counted as in one tier.
#[derive(Clone)]
pub(crate) struct ClientKey {
    pub id: KeyId,
    /// How it may be shown, where its id doesn't say. Then, for a key of several parts, each value
    /// after its length: these may be secrets, and are hashed only if the counter refuses.
    bytes: Box<[u8]>,
    shown_length: u16,
    pub is_address: bool,
    /// Whether it is a second counter of its client, for the spelling that was sent.
    pub is_as_sent: bool,
}

impl ClientKey {
    fn new(id: KeyId, text: Option<String>, values: &[Cow<'_, [u8]>]) -> Self {
        let text = text.filter(|text| text.len() <= usize::from(u16::MAX)).unwrap_or_default();
        let (shown_length, mut bytes) = (text.len() as u16, text.into_bytes());
        bytes.reserve_exact(values.iter().map(|value| size_of::<u32>() + value.len()).sum());
        for value in values {
            bytes.extend_from_slice(&(value.len() as u32).to_be_bytes());
            bytes.extend_from_slice(value);
        }
        Self { id, bytes: bytes.into(), shown_length, is_address: false, is_as_sent: false }
    }

    fn unshown(id: KeyId) -> Self {
        Self { id, bytes: Box::default(), shown_length: 0, is_address: false, is_as_sent: false }
    }

    pub(super) fn as_sent(id: KeyId) -> Self {
        Self { is_as_sent: true, ..Self::unshown(id) }
    }

    pub(crate) fn of_id(id: KeyId) -> Self {
        Self { is_as_sent: false, ..Self::as_sent(id) }
    }

    /// Of a caller whose text is not the whole of its tier's key.
    pub(crate) fn of_text(text: &str) -> Self {
        KeySpec::of_part(Source::caller_text().into()).key(&[text.as_bytes().into()])
    }

    pub(crate) fn of_address(address: IpAddr, ipv6_prefix: u8) -> Self {
        let id = KeyId::of_address(address, ipv6_prefix);
        let key = match ipv6_prefix > 64 && counted_ip(address).is_ipv6() {
            true => Self::new(id, Some(counted_address(address, ipv6_prefix)), &[]),
            false => Self::unshown(id),
        };
        Self { is_address: true, ..key }
    }

    fn values(&self) -> Vec<Cow<'_, [u8]>> {
        let mut rest = &self.bytes[self.shown_length.into()..];
        let next = || {
            let (length, after) = rest.split_first_chunk()?;
            let (value, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rest = after;
            Some(value.into())
        };
        std::iter::from_fn(next).collect()
    }
}

/// As a written key, which is an id where a value may be secret.
impl fmt::Display for ClientKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shown_length > 0 {
            let text = String::from_utf8_lossy(&self.bytes[..self.shown_length.into()]);
            return formatter.write_str(&text);
        }
        match self.id.address() {
            Some(text) => formatter.write_str(&text),
            None => write!(formatter, "id:{}", self.id),
        }
    }
}

impl fmt::Debug for ClientKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// An IPv4 address, or the network that an IPv6 one is counted in.
pub(super) fn counted_address(address: IpAddr, ipv6_prefix: u8) -> String {
    match (counted_ip(address), IpNet::new(address, ipv6_prefix)) {
        (IpAddr::V6(_), Ok(network)) => network.trunc().to_string(),
        (address, _) => address.to_string(),
    }
}
