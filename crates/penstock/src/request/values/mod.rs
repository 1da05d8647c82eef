//! Reads the values of key parts, and makes keys of them.

pub(super) mod body;
mod query;
pub(super) mod sent;
pub(super) mod sent_key;

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use self::body::BodyFields;
use self::sent::Sent;
use self::sent_key::SentKey;
use super::address::ClientAddress;
use super::bad_part::BadPart;
use super::key::{
    ClientKey, KeyId, KeyPart, KeySpec, Source, authorization, cookie, counted_address,
};
use super::message::Message;
use super::network::counted_network;
use crate::request::route::{RoutePattern, is_known_method};

/// Whatever can supply key parts: an HTTP request, a caller without one, or a written key.
pub(crate) trait PartValues {
    fn address(&self) -> Option<IpAddr>;

    fn ipv6_prefix(&self) -> u8;

    /// The values of a part that the address doesn't give.
    fn sent(&self, part: &KeyPart) -> Sent<'_>;

    /// False where the address is that of a proxy.
    fn is_own_address(&self) -> bool {
        true
    }

    /// The key of its counter. `None` where a part is missing.
    fn counter_key(&self, key: &SentKey<'_>) -> Option<ClientKey> {
        key.key()
    }

    fn of(&self, part: &KeyPart) -> Result<Sent<'_>, BadPart> {
        self.unchecked(part).checked()
    }

    fn unchecked(&self, part: &KeyPart) -> Sent<'_> {
        let text = match (&part.source, self.address()) {
            (Source::All, _) => Some(String::new()),
            (Source::Ip, address) => address.map(|it| counted_address(it, self.ipv6_prefix())),
            (Source::Network, Some(address)) => counted_network(address.into()),
            _ => return self.sent(part),
        };
        text.map(|text| Sent::exactly(text.into_bytes().into())).unwrap_or_default()
    }

    /// Visits each key that it has under `spec`: just one, unless a part has several values.
    fn each_key(
        &self,
        spec: &KeySpec,
        mut visit: impl FnMut(SentKey<'_>) -> Result<(), BadPart>,
    ) -> Result<(), BadPart> {
        if spec.is_address() {
            return visit(self.empty_key(spec));
        }
        let mut parts = SmallVec::<[_; 2]>::new();
        for part in spec.parts() {
            parts.push(self.of(part)?);
        }
        self.empty_key(spec).for_each(&parts, &mut visit)
    }

    /// Whether `test` holds for an id of any key that it has, even one that no tier would accept.
    fn has_id(&self, spec: &KeySpec, test: impl Fn(KeyId) -> bool) -> bool {
        let parts = spec.parts().iter().filter(|_| !spec.is_address());
        let parts: SmallVec<[_; 2]> = parts.map(|part| self.unchecked(part)).collect();
        let mut is_found = false;
        let mut visit = |key: SentKey<'_>| {
            is_found |= key.own_ids().any(&test);
            Ok(())
        };
        self.empty_key(spec).for_each(&parts, &mut visit).ok();
        is_found
    }

    fn empty_key<'k>(&self, spec: &'k KeySpec) -> SentKey<'k> {
        let (address, ipv6_prefix) = (self.address(), self.ipv6_prefix());
        SentKey { spec, values: &[], address, ipv6_prefix, element: None }
    }

    /// All who have no address share one.
    fn address_key(&self) -> ClientKey {
        let address = self.address().unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        ClientKey::of_address(address, self.ipv6_prefix())
    }

    /// Whether it is the id of `ip` or of `network`.
    fn is_address_id(&self, id: KeyId) -> bool {
        let network = self.address().and_then(|address| counted_network(address.into()));
        let network_id =
            |text: String| KeyId::of_part(&Source::Network.into(), text.into_bytes().into());
        id == self.address_key().id || Some(id) == network.map(network_id)
    }
}

/// A claim's value in each verified token, and why no tier may count them, if none may.
pub(crate) type ClaimValues = (SmallVec<[String; 1]>, Option<Box<BadPart>>);

/// One reading of one HTTP request, as one tier sees it.
#[derive(Clone, Copy)]
pub(crate) struct MessageValues<'a> {
    pub message: &'a Message<'a>,
    pub client: ClientAddress,
    pub ipv6_prefix: u8,
    pub body: Option<&'a BodyFields<'a>>,
    pub claims: &'a dyn Fn(&str) -> ClaimValues,
    pub reading: &'a str,
    pub pattern: Option<&'a RoutePattern>,
}

impl PartValues for MessageValues<'_> {
    fn address(&self) -> Option<IpAddr> {
        Some(self.client.address)
    }

    fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    fn is_own_address(&self) -> bool {
        self.client.is_known
    }

    fn sent(&self, part: &KeyPart) -> Sent<'_> {
        let Message { headers, query, attrs, .. } = *self.message;
        match &part.source {
            Source::Route => Sent::exactly(owned(self.route())),
            Source::Query(name) => query::values(part, query, name),
            Source::Param(name) => {
                let segment = self.pattern.and_then(|pattern| pattern.param(name, self.reading));
                Sent::only(part, segment.map(|segment| percent_decode(segment.as_bytes()).into()))
            }
            Source::Jwt(claim) => {
                let (values, problem) = (self.claims)(claim);
                Sent { problem, ..Sent::default() }.and_each(part, values.into_iter().map(owned))
            }
            Source::Body(field) => self.body_field(part, field).unwrap_or_else(Sent::refused),
            Source::Attr(name) => {
                let value = attrs.and_then(|attrs| attrs.get(name));
                Sent::only(part, value.map(|value| value.as_bytes().into()))
            }
            _ => in_headers(part, headers),
        }
    }
}

impl MessageValues<'_> {
    fn route(&self) -> String {
        match (self.pattern, self.message.app_route) {
            (Some(pattern), _) => pattern.to_string(),
            // A router hands HEAD to the GET handler.
            (None, Some(route)) if self.message.method == Method::HEAD => format!("GET {route}"),
            // Or else each method that a client makes up would have a fresh counter.
            (None, Some(route)) if !is_known_method(self.message.method) => route.to_owned(),
            (None, Some(route)) => format!("{} {route}", self.message.method),
            (None, None) => "/*".to_owned(),
        }
    }

    fn body_field(&self, part: &KeyPart, field: &str) -> Result<Sent<'_>, BadPart> {
        let mut sent = Sent::default();
        if let Some(body) = self.body {
            for (element, value) in body.field(self.message, field)? {
                sent.add(part, owned(value), element);
            }
        }
        Ok(sent)
    }

    /// The values of those parts that can differ from one reading of the path to the next.
    pub(crate) fn places<'p>(&self, parts: impl Iterator<Item = &'p KeyPart>) -> Vec<Vec<u8>> {
        let value = |part| self.sent(part).texts().next().unwrap_or_default().to_vec();
        parts.filter(|part| part.is_place()).map(value).collect()
    }
}

fn owned<'a>(text: String) -> Cow<'a, [u8]> {
    text.into_bytes().into()
}

/// The values of a part that the headers hold. Any other has none.
pub(super) fn in_headers<'h>(part: &KeyPart, headers: &'h HeaderMap) -> Sent<'h> {
    match &part.source {
        Source::Bearer => Sent::only(part, authorization::bearer_words(headers).map(Cow::Borrowed)),
        Source::ApiKey => {
            let own = headers.get_all(Source::API_KEY_HEADER).into_iter();
            let tokens = authorization::bearer_words(headers)
                .map(|word| authorization::token_in(word).unwrap_or(word));
            let sent = own.map(|line| line.as_bytes().trim_ascii()).chain(tokens);
            Sent::only(part, sent.map(Cow::Borrowed))
        }
        Source::Basic => match authorization::basic_users(headers) {
            Ok(users) => Sent::only(part, users.into_iter().map(Cow::Owned)),
            Err(problem) => Sent::refused(problem),
        },
        Source::Header(name) => {
            let lines = || headers.get_all(name).into_iter().map(|it| it.as_bytes().trim_ascii());
            if name == AUTHORIZATION && lines().any(authorization::goes_on_after_padding) {
                return Sent::refused(authorization::not_base64());
            }
            Sent::only(part, lines().map(Cow::Borrowed))
        }
        Source::Cookie(name) => Sent::default().and_each(part, cookie::values(headers, name)),
        _ => Sent::default(),
    }
}
