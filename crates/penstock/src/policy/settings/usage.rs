//! One validated `[usage.NAME]`.

use std::fmt;
use std::str::FromStr;

use http::HeaderName;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};

const LONGEST_PATH: usize = 16;
const LONGEST_MEMBER: usize = 63;

/// A cost that is known only once a request has been answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsageSettings {
    pub name: String,
    /// Never empty. The first that is found counts.
    pub from: Vec<UsageSource>,
    /// An amount, like those that are reported: `unit` is still to be applied.
    pub reserve: u64,
    /// At least 1.
    pub unit: u64,
}

impl UsageSettings {
    /// What an amount spends in a tier.
    pub fn units(&self, amount: u64) -> u32 {
        u32::try_from(amount.div_ceil(self.unit.max(1))).unwrap_or(u32::MAX)
    }

    /// Whether its reservation is worked out from the request's body.
    pub fn reads_prompt(&self) -> bool {
        self.from.iter().any(|it| matches!(it, UsageSource::OpenAi | UsageSource::Anthropic))
    }

    /// Whether it is a bandwidth quota, and no count of tokens.
    pub fn counts_bytes(&self) -> bool {
        self.from == [UsageSource::Bytes]
    }

    pub(crate) fn parses_body(&self) -> bool {
        self.from.iter().any(UsageSource::is_in_body)
    }
}

/// Where an amount is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UsageSource {
    OpenAi,
    Anthropic,
    /// The names that lead to a field.
    Json(Vec<String>),
    Header(HeaderName),
    Bytes,
    App,
}

impl UsageSource {
    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self, Self::OpenAi | Self::Anthropic | Self::Json(_))
    }

    fn json(path: &str) -> Result<Self, String> {
        let names: Vec<_> = path.split('.').map(str::to_owned).collect();
        let is_index = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit());
        let is_name = |name: &String| {
            name.len() <= LONGEST_MEMBER && !is_index(name) && !name.contains(['[', '$', '/', '*'])
        };
        if names.len() > LONGEST_PATH || !names.iter().all(is_name) {
            return Err(format!(
                "this names no field; write up to {LONGEST_PATH} names with dots between them and \
                 no indexes, such as \"json:usage.total_tokens\""
            ));
        }
        Ok(Self::Json(names))
    }

    fn header(name: &str) -> Result<Self, String> {
        let framing = [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING];
        match name.parse() {
            Ok(name) if framing.contains(&name) => {
                Err("a client can't do without this header; for a body's size, write \"bytes\""
                    .to_owned())
            }
            Ok(name) => Ok(Self::Header(name)),
            Err(_) => Err("this names no header; write one such as \"header:x-cost\"".to_owned()),
        }
    }
}

impl FromStr for UsageSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b.trim())));
        match (kind.to_ascii_lowercase().as_str(), name) {
            ("openai", None) => Ok(Self::OpenAi),
            ("anthropic", None) => Ok(Self::Anthropic),
            ("bytes", None) => Ok(Self::Bytes),
            ("app", None) => Ok(Self::App),
            ("json", Some(path)) => Self::json(path),
            ("header", Some(name)) => Self::header(name),
            _ => Err("no usage can be read there; write openai, anthropic, json:FIELD, \
                      header:NAME, bytes or app"
                .to_owned()),
        }
    }
}

impl fmt::Display for UsageSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OpenAi => formatter.write_str("openai"),
            Self::Anthropic => formatter.write_str("anthropic"),
            Self::Json(path) => write!(formatter, "json:{}", path.join(".")),
            Self::Header(name) => write!(formatter, "header:{name}"),
            Self::Bytes => formatter.write_str("bytes"),
            Self::App => formatter.write_str("app"),
        }
    }
}
