//! One part of a tier's `key`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use http::HeaderName;
use http::header::AUTHORIZATION;

use super::authorization;
use super::cookie;
use super::suffix::Suffix;
use crate::request::network::{counted_network, parse_network};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPart {
    pub source: Source,
    pub suffix: Option<Suffix>,
}

impl From<Source> for KeyPart {
    fn from(source: Source) -> Self {
        Self { source, suffix: None }
    }
}

/// Where in a request a part's value is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Ip,
    Network,
    All,
    Route,
    Bearer,
    /// `X-Api-Key` or a bearer token, as one.
    ApiKey,
    Basic,
    Header(HeaderName),
    Query(String),
    Cookie(String),
    Param(String),
    Jwt(String),
    Body(String),
    Attr(String),
}

impl Source {
    /// Where Anthropic's SDKs send their key. OpenAI's send a bearer token.
    pub const API_KEY_HEADER: HeaderName = HeaderName::from_static("x-api-key");

    /// What a caller's text counts as, where it isn't the whole of its tier's key.
    pub(crate) fn caller_text() -> Self {
        Self::Attr("key".to_owned())
    }

    /// Whether its value comes from the client's address.
    pub fn is_address(&self) -> bool {
        matches!(self, Self::Ip | Self::Network)
    }

    /// Whether every request has it.
    pub fn is_inherent(&self) -> bool {
        matches!(self, Self::Ip | Self::Network | Self::All | Self::Route)
    }

    /// The words before and after the colon.
    pub(crate) fn spelling(&self) -> (&'static str, &str) {
        match self {
            Self::Ip => ("ip", ""),
            Self::Network => ("network", ""),
            Self::All => ("all", ""),
            Self::Route => ("route", ""),
            Self::Bearer => ("bearer", ""),
            Self::ApiKey => ("api-key", ""),
            Self::Basic => ("basic", ""),
            Self::Header(name) => ("header", name.as_str()),
            Self::Query(name) => ("query", name),
            Self::Cookie(name) => ("cookie", name),
            Self::Param(name) => ("param", name),
            Self::Jwt(name) => ("jwt", name),
            Self::Body(name) => ("body", name),
            Self::Attr(name) => ("attr", name),
        }
    }
}

impl KeyPart {
    /// Whether its values may be credentials, which are only ever shown as ids.
    pub fn is_secret(&self) -> bool {
        match &self.source {
            Source::Ip | Source::Network | Source::All | Source::Route => false,
            Source::Bearer | Source::ApiKey => true,
            Source::Header(_) | Source::Query(_) | Source::Cookie(_) => true,
            // Nobody folds the letter case of a secret, so what has a suffix is a name.
            Source::Basic => self.suffix.is_none(),
            Source::Body(name) | Source::Param(name) => {
                self.suffix.is_none() || names_a_credential(name)
            }
            Source::Jwt(name) | Source::Attr(name) => names_a_credential(name),
        }
    }

    /// Whether anyone may send another's value with no proof, as with the account in a login.
    pub(crate) fn is_claimed_name(&self) -> bool {
        match self.source {
            Source::Basic | Source::Body(_) | Source::Query(_) | Source::Param(_) => true,
            // An application hands on the email of a login as an `attr:`.
            Source::Header(_) | Source::Cookie(_) | Source::Attr(_) => self.suffix.is_some(),
            _ => false,
        }
    }

    /// The spelling that is counted, where applications take several for one value.
    pub(crate) fn respelled(&self, value: &[u8]) -> Option<Vec<u8>> {
        match &self.source {
            Source::Bearer => {
                authorization::token_in(value).filter(|it| it.len() < value.len()).map(Vec::from)
            }
            Source::Header(name) if name == AUTHORIZATION => authorization::respelled(value),
            Source::Cookie(_) => cookie::respelled(value),
            Source::Network => {
                let network = parse_network(str::from_utf8(value).ok()?).ok()?;
                counted_network(network).map(String::into_bytes)
            }
            _ => None,
        }
    }

    pub(crate) fn with_suffix<'v>(&self, value: Cow<'v, [u8]>) -> Cow<'v, [u8]> {
        match self.suffix {
            None => value,
            Some(suffix) => suffix.apply(&String::from_utf8_lossy(&value)).into_bytes().into(),
        }
    }

    /// The value as it is counted.
    pub(crate) fn finish<'v>(&self, value: Cow<'v, [u8]>) -> Cow<'v, [u8]> {
        self.with_suffix(self.respelled(&value).map_or(value, Cow::Owned))
    }

    /// A value that shares this one's bans, overrides and plans, but not its counter, since stores
    /// hold counters for both: Rails takes `Token K` and `Bearer K` for one.
    pub(crate) fn synonym(&self, value: &[u8]) -> Option<Cow<'static, [u8]>> {
        let is_authorization =
            matches!(&self.source, Source::Header(name) if name == AUTHORIZATION);
        let other = is_authorization.then(|| authorization::under_other_scheme(value))??;
        Some(self.with_suffix(other.into()))
    }

    /// Whether it says where a request went, not who sent it.
    pub(crate) fn is_place(&self) -> bool {
        matches!(self.source, Source::Route | Source::Param(_))
    }
}

fn names_a_credential(name: &str) -> bool {
    let letters = || name.bytes().filter(u8::is_ascii_alphabetic).rev();
    ["token", "secret", "password", "apikey", "session", "sessionid"].iter().any(|word| {
        letters().take(word.len()).map(|letter| letter.to_ascii_lowercase()).eq(word.bytes().rev())
    })
}

const PARTS: &str = "a key part is `ip`, `network`, `all`, `route`, `bearer`, `basic`, \
    `api-key`, `header:NAME`, `query:NAME`, `cookie:NAME`, `param:NAME`, `jwt:CLAIM`, \
    `body:FIELD` or `attr:NAME`, and may end in `|lower` or `|email`";

impl FromStr for KeyPart {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, suffix) = match text.split_once('|') {
            Some((text, suffix)) => (text, Some(suffix.parse()?)),
            None => (text, None),
        };
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        let name = name.trim().to_owned();
        let source = match (kind.trim().to_ascii_lowercase().as_str(), name.is_empty()) {
            ("ip", true) => Source::Ip,
            ("network", true) => Source::Network,
            ("all", true) => Source::All,
            ("route", true) => Source::Route,
            ("bearer", true) => Source::Bearer,
            ("api-key", true) => Source::ApiKey,
            ("basic", true) => Source::Basic,
            ("header", false) => Source::Header(
                name.parse().map_err(|_| "what follows `header:` is not a header's name")?,
            ),
            ("query", false) => Source::Query(name),
            ("cookie", false) => Source::Cookie(name),
            ("param", false) => Source::Param(name),
            ("jwt", false) => Source::Jwt(name),
            ("body", false) => Source::Body(name),
            ("attr", false) => Source::Attr(name),
            _ => return Err(PARTS.to_owned()),
        };
        Ok(Self { suffix: suffix.filter(|_| !source.is_inherent()), source })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spelling() {
            (kind, "") => formatter.write_str(kind),
            (kind, name) => write!(formatter, "{kind}:{name}"),
        }
    }
}

impl fmt::Display for KeyPart {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(formatter)?;
        self.suffix.map_or(Ok(()), |suffix| suffix.fmt(formatter))
    }
}
