//! What a request says: where it goes, who sent it, and the keys that tiers count it under.

mod address;
mod bad_part;
mod condition;
mod hosts;
#[cfg(feature = "jwt")]
mod jwt;
mod key;
mod lookalike;
mod message;
mod method_override;
mod network;
pub(crate) mod route;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;
mod values;
mod written;

pub(crate) use self::address::ClientAddress;
pub use self::address::Peer;
pub(crate) use self::address::forwarded::{
    forwards_for_another, has_forwarding_header, is_forwarding_header,
};
pub use self::address::is_private;
pub(crate) use self::bad_part::BadPart;
pub use self::condition::Condition;
pub(crate) use self::hosts::{Hosts, hosts};
#[cfg(feature = "jwt")]
pub use self::jwt::count_usable_keys;
pub(crate) use self::key::ClientKey;
pub use self::key::part::{KeyPart, Source};
pub use self::key::{KeyId, KeySpec};
pub(crate) use self::lookalike::{KeyedHeaders, look_alike};
pub use self::message::Attrs;
pub(crate) use self::message::Message;
pub(crate) use self::method_override::{METHOD_HEADERS, may_override_in_body, overrides};
pub use self::network::{AddressMap, AddressSet, counted_ip, parse_address, parse_network};
pub use self::settings::{ClientSettings, JwtKey, JwtSettings};
pub(crate) use self::tokens::{RequestToken, Tokens};
pub(crate) use self::values::body::BodyFields;
pub(crate) use self::values::sent::Sent;
pub(crate) use self::values::sent_key::{KeyIds, SentKey};
pub(crate) use self::values::{MessageValues, PartValues};
pub use self::written::WrittenKey;
pub(crate) use self::written::guess::{KeyGuess, guesses, unwrapped};
