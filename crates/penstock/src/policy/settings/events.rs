//! A validated `[events]`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::secret::Secret;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventSettings {
    pub url: Option<Secret>,
    pub secret: Option<Secret>,
}

impl EventSettings {
    /// The bytes of a secret in the form of Standard Webhooks, whose libraries need no prefix either.
    pub(crate) fn signing_key(Secret(text): &Secret) -> Result<Vec<u8>, String> {
        let key = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok();
        key.filter(|key| (24..=64).contains(&key.len())).ok_or_else(|| {
            "this is not 24 to 64 bytes in base64; make one with \
             `echo whsec_$(openssl rand -base64 32)`"
                .to_owned()
        })
    }
}
