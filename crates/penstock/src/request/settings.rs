//! The `[clients]` and `[jwt]` tables, which say how a request's sender is told.

use std::path::PathBuf;

use http::HeaderName;

use super::key::KeyPart;
use super::network::AddressSet;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientSettings {
    pub deny: AddressSet,
    pub trusted_proxies: AddressSet,
    /// 0 where unset.
    pub trusted_hops: u8,
    pub address_header: HeaderName,
    pub ipv6_prefix: u8,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            deny: AddressSet::default(),
            trusted_proxies: AddressSet::default(),
            trusted_hops: 0,
            address_header: HeaderName::from_static("x-forwarded-for"),
            ipv6_prefix: 56,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JwtSettings {
    pub key: JwtKey,
    /// Where a token is looked for: `bearer`, `cookie:` and `header:` parts. Never empty.
    pub from: Vec<KeyPart>,
    /// The file that a public key came from, as an absolute path.
    pub key_file: Option<PathBuf>,
    /// JOSE names such as `RS256`. Empty pins the family of the key.
    pub algorithms: Vec<String>,
    /// Empty accepts any, as does an empty `audience`.
    pub issuer: Vec<String>,
    pub audience: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JwtKey {
    Secret(Secret),
    /// PEM text, already read from its file.
    PublicKey(String),
    JwksUrl(Secret),
}
