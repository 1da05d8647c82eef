//! Verifies tokens, so that only a genuine one can pick a key or a plan.

mod cache;
mod claims;
mod download;
mod jwks;
mod key_file;
mod keys;
mod live_keys;
mod spelling;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jsonwebtoken::Algorithm;
use jsonwebtoken::crypto::{CryptoProvider, aws_lc};

use self::cache::Fingerprint;
pub use self::claims::TokenClaims;
use self::jwks::Jwks;
use self::key_file::KeyFile;
use self::keys::KeySet;
use self::live_keys::LiveKeys;
use super::key::KeyPart;
use super::settings::{JwtKey, JwtSettings};
use crate::time::{Clock, Millis};

/// Twice what most servers accept for a whole header.
const LONGEST_TOKEN: usize = 16 * 1024;
/// How long a start waits for a JWKS. Past that, no node is likely to do better.
const PATIENCE: Millis = 30_000;

/// What a token turned out to be.
#[derive(Debug)]
pub enum Verification {
    Valid(Arc<TokenClaims>),
    Invalid,
    /// No known key signed it, but a newer one might have: see [`Verifier::fetch_keys`].
    NeedsKeys,
}

/// Checks tokens against one `[jwt]` table.
pub struct Verifier {
    /// `jwt.from`.
    pub places: Vec<KeyPart>,
    keys: Arc<LiveKeys>,
    jwks: Option<Arc<Jwks>>,
    /// Empty allows whatever the key is made for.
    algorithms: Vec<Algorithm>,
    issuers: Vec<String>,
    audiences: Vec<String>,
    /// When it counts as ready even without keys.
    ready_at: AtomicU64,
    clock: Clock,
}

impl Verifier {
    /// Fails where the settings could verify no token. Fetches nothing.
    pub fn new(settings: &JwtSettings, clock: Clock) -> Result<Self, String> {
        // jsonwebtoken panics without a provider, and picks none if the application enables a second.
        if CryptoProvider::try_get_default().is_none() {
            aws_lc::DEFAULT_PROVIDER.install_default().ok();
        }
        let algorithms = keys::parse_algorithms(&settings.algorithms)?;
        let keys = LiveKeys::new(match &settings.key {
            JwtKey::Secret(secret) => KeySet::from_secret(&secret.0)?.fitting(&algorithms)?,
            JwtKey::PublicKey(pem) => KeySet::from_pem(pem)?.fitting(&algorithms)?,
            JwtKey::JwksUrl(_) => KeySet::awaiting_jwks(&algorithms)?,
        });
        let jwks = match &settings.key {
            JwtKey::JwksUrl(url) => Some(Arc::new(Jwks::new(&url.0, keys.clone(), clock.clone())?)),
            _ => None,
        };
        let (issuers, audiences) = (settings.issuer.clone(), settings.audience.clone());
        let ready_at = (clock.now().steady + PATIENCE).into();
        let places = settings.from.clone();
        Ok(Self { places, keys, jwks, algorithms, issuers, audiences, ready_at, clock })
    }

    /// For a verifier that a reload brings. A reload reaches all nodes at once, so it makes none
    /// unready, and it loses no keys that can't be fetched again.
    pub fn succeed(&self, earlier: Option<&Self>) {
        let starting = earlier.filter(|earlier| !earlier.is_ready());
        self.ready_at.store(starting.map_or(0, |it| it.ready_at.load(Relaxed)), Relaxed);
        if let (Some(own), Some(its)) = (&self.jwks, earlier.and_then(|it| it.jwks.as_ref())) {
            own.inherit(its);
        }
    }

    /// Follows the JWKS or the key's file in the background, unless the clock is virtual.
    pub fn follow(&self, settings: &JwtSettings) -> Result<(), String> {
        match (&self.jwks, &settings.key, &settings.key_file) {
            _ if self.clock.is_virtual() => {}
            (Some(jwks), ..) => jwks.follow(),
            (_, JwtKey::PublicKey(pem), Some(path)) => {
                let file = KeyFile::new(path.clone(), pem, self.algorithms.clone(), &self.keys);
                file.watch().map_err(|error| format!("can't start a thread: {error}"))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits for a fetch that is under way, and starts none.
    pub async fn await_fetch(&self) {
        if let Some(jwks) = &self.jwks {
            jwks.await_fetch().await;
        }
    }

    /// False until it has keys or has waited long enough for them, and never again after that.
    pub fn is_ready(&self) -> bool {
        if self.keys.load().len() > 0 {
            self.ready_at.store(0, Relaxed);
        }
        self.clock.now().steady >= self.ready_at.load(Relaxed)
    }

    /// Why the keys may be out of date.
    pub fn error(&self) -> Option<String> {
        self.keys.error()
    }

    pub fn verify(&self, token: &str) -> Verification {
        if token.len() > LONGEST_TOKEN {
            return Verification::Invalid;
        }
        let now = self.clock.now();
        if let Some(jwks) = &self.jwks {
            jwks.refresh_if_stale(now.steady);
        }
        let (keys, fingerprint) = (self.keys.load(), Fingerprint::of(token));
        if let Some(claims) = keys.verified.get(fingerprint) {
            return in_force(claims, now.unix);
        }
        // Only the canonical spelling is cached, so that one token can't fill the cache.
        match spelling::canonical(token) {
            None => Verification::Invalid,
            Some(canonical) if canonical != token => self.verify(&canonical),
            Some(_) => match self.check_signature(token, &keys) {
                Verification::Valid(claims) => {
                    keys.verified.insert(fingerprint, claims.clone(), token.len());
                    in_force(claims, now.unix)
                }
                other => other,
            },
        }
    }

    /// Asks the JWKS server again, unless it was asked in the last few seconds, and waits for it.
    pub async fn fetch_keys(&self) {
        if let Some(jwks) = &self.jwks {
            jwks.fetch().await;
        }
    }

    /// Checks all that does not depend on the time. The costly step comes last.
    fn check_signature(&self, token: &str, keys: &KeySet) -> Verification {
        let Some(header) = spelling::header(token) else { return Verification::Invalid };
        let pinned = self.algorithms.is_empty() || self.algorithms.contains(&header.alg);
        // `crit` names extensions that a verifier must understand, and we know none.
        if !pinned || header.crit.is_some() {
            return Verification::Invalid;
        }
        let claims = TokenClaims::read(token)
            .filter(|claims| claims.names_one_of("iss", &self.issuers))
            .filter(|claims| claims.names_one_of("aud", &self.audiences));
        match claims {
            None => Verification::Invalid,
            Some(claims) if keys.signed(token, &header) => Verification::Valid(Arc::new(claims)),
            Some(_) if self.jwks.as_ref().is_some_and(|jwks| jwks.may_bring_keys()) => {
                Verification::NeedsKeys
            }
            Some(_) => Verification::Invalid,
        }
    }
}

/// Fetches the JWKS, if there is one, as a start does.
pub async fn count_usable_keys(settings: &JwtSettings) -> Result<usize, String> {
    let verifier = Verifier::new(settings, Clock::default())?;
    verifier.fetch_keys().await;
    verifier.error().map_or(Ok(()), Err)?;
    match verifier.keys.load().count_for(&verifier.algorithms) {
        0 => Err("no key is for any of jwt.algorithms".to_owned()),
        usable => Ok(usable),
    }
}

fn in_force(claims: Arc<TokenClaims>, unix: Millis) -> Verification {
    if claims.hold_at(unix) { Verification::Valid(claims) } else { Verification::Invalid }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Verifier").finish_non_exhaustive()
    }
}
