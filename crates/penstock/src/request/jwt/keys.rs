//! The keys that may sign a token, each tied to the algorithms it is made for.

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde_json::Value;

use super::cache::TokenCache;
use super::spelling;

/// Bounds the work that a forged token with no key id can cause.
const MOST_KEYS_TRIED: usize = 8;
const PEM_START: &str = "-----BEGIN ";
/// The DER form of a 2048-bit RSA key, the shortest that verifies anything.
const SHORTEST_RSA_KEY: usize = 268;

/// Keys, and the tokens that they were found to have signed: a rotation drops both together.
#[derive(Default)]
pub(super) struct KeySet {
    keys: Vec<VerifyingKey>,
    pub(super) verified: TokenCache,
}

#[derive(Clone)]
struct VerifyingKey {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    material: DecodingKey,
}

pub(super) fn parse_algorithms(names: &[String]) -> Result<Vec<Algorithm>, String> {
    let unknown = |name| {
        format!(
            "jwt.algorithms: {name:?} is not supported; choose from HS256, HS384, HS512, RS256, \
             RS384, RS512, PS256, PS384, PS512, ES256, ES384 and EdDSA"
        )
    };
    names.iter().map(|name| name.parse().map_err(|_| unknown(name))).collect()
}

impl KeySet {
    fn new(keys: Vec<VerifyingKey>) -> Self {
        Self { keys, verified: TokenCache::default() }
    }

    pub(super) fn from_secret(secret: &str) -> Result<Self, String> {
        // Anyone could sign with a public key that is taken for a shared secret.
        if secret.contains(PEM_START) {
            return Err("jwt.secret holds a PEM key; set jwt.public_key instead".to_owned());
        }
        let key = DecodingKey::from_secret(secret.as_bytes()).ok().and_then(VerifyingKey::new);
        Ok(Self::new(vec![key.ok_or("jwt.secret is empty")?]))
    }

    /// One or more public keys or certificates.
    pub(super) fn from_pem(text: &str) -> Result<Self, String> {
        if text.contains("PRIVATE KEY-----") {
            return Err("jwt.public_key holds a private key; extract the public one with \
                        `openssl pkey -pubout -in FILE`"
                .to_owned());
        }
        // Environment variables often hold a key on one line, with `\n` written out.
        let text = text.replace("\\n", "\n");
        let blocks = text.split(PEM_START).skip(1).map(|block| format!("{PEM_START}{block}"));
        let keys = blocks
            .map(|block| VerifyingKey::from_pem(block.as_bytes()))
            .collect::<Result<Vec<_>, _>>()?;
        match keys.len() {
            0 => Err("jwt.public_key has no `-----BEGIN PUBLIC KEY-----` line".to_owned()),
            1..=MOST_KEYS_TRIED => Ok(Self::new(keys)),
            _ => Err(format!("jwt.public_key holds more than {MOST_KEYS_TRIED} keys")),
        }
    }

    /// No keys yet.
    pub(super) fn awaiting_jwks(pinned: &[Algorithm]) -> Result<Self, String> {
        match pinned.iter().find(|algorithm| algorithm.family() == AlgorithmFamily::Hmac) {
            Some(hmac) => {
                Err(format!("jwt.algorithms: {hmac:?} needs jwt.secret, not jwt.jwks_url"))
            }
            None => Ok(Self::default()),
        }
    }

    /// Leaves out the keys it can't use, as RFC 7517 asks.
    pub(super) fn from_jwks(entries: &[Value]) -> Self {
        Self::new(entries.iter().filter_map(VerifyingKey::from_jwk).collect())
    }

    /// Fails where a pinned algorithm has no key, since its tokens would silently never verify.
    pub(super) fn fitting(self, pinned: &[Algorithm]) -> Result<Self, String> {
        let usable: Vec<_> = self.keys.iter().flat_map(|key| &key.algorithms).collect();
        match pinned.iter().find(|algorithm| !usable.contains(algorithm)) {
            Some(odd) => Err(format!("jwt.algorithms: the key is for {usable:?}, not for {odd:?}")),
            None => Ok(self),
        }
    }

    /// The same keys, for a verifier that accepts other tokens.
    pub(super) fn without_cache(&self) -> Self {
        Self::new(self.keys.clone())
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// With no algorithm pinned, every key counts.
    pub(super) fn count_for(&self, pinned: &[Algorithm]) -> usize {
        let fits = |key: &&VerifyingKey| key.algorithms.iter().any(|it| pinned.contains(it));
        if pinned.is_empty() { self.len() } else { self.keys.iter().filter(fits).count() }
    }

    pub(super) fn signed(&self, token: &str, header: &Header) -> bool {
        let Some((message, signature)) = token.rsplit_once('.') else { return false };
        let candidates = self.keys.iter().filter(|key| {
            let named = key.id.is_none() || header.kid.is_none() || key.id == header.kid;
            named && key.algorithms.contains(&header.alg)
        });
        candidates.take(MOST_KEYS_TRIED).any(|key| {
            jsonwebtoken::crypto::verify(signature, message.as_bytes(), &key.material, header.alg)
                .unwrap_or(false)
        })
    }
}

impl VerifyingKey {
    /// `None` for a curve that we can't verify.
    fn new(material: DecodingKey) -> Option<Self> {
        // An elliptic key is one byte and two coordinates, so its length tells the curve.
        let algorithms = match (material.family(), material.try_get_as_bytes().map(<[u8]>::len)) {
            (AlgorithmFamily::Ec, Ok(65)) => vec![Algorithm::ES256],
            (AlgorithmFamily::Ec, Ok(97)) => vec![Algorithm::ES384],
            (AlgorithmFamily::Ec, _) => return None,
            (AlgorithmFamily::Rsa, Ok(..SHORTEST_RSA_KEY)) => return None,
            (family, _) => family.algorithms().to_vec(),
        };
        Some(Self { id: None, algorithms, material })
    }

    fn from_pem(block: &[u8]) -> Result<Self, &'static str> {
        let material = DecodingKey::from_rsa_pem(block)
            .or_else(|_| DecodingKey::from_ec_pem(block))
            .or_else(|_| DecodingKey::from_ed_pem(block));
        material.ok().and_then(Self::new).ok_or(
            "jwt.public_key is damaged, or is none of RSA (2048 bits or more), P-256, P-384 and Ed25519",
        )
    }

    fn from_jwk(entry: &Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(spelling::strict_jwk(entry)?).ok()?;
        let mut key = Self::new(DecodingKey::from_jwk(&jwk).ok()?)?;
        let stated = jwk.common;
        if let Some(algorithm) = stated.key_algorithm {
            key.algorithms.retain(|&usable| algorithm == usable.into());
        }
        key.id = stated.key_id;
        let for_signatures = stated.public_key_use.is_none_or(|to| to == PublicKeyUse::Signature)
            && stated.key_operations.is_none_or(|to| to.contains(&KeyOperations::Verify));
        // A shared secret that has been published is no secret.
        let public = key.material.family() != AlgorithmFamily::Hmac;
        (for_signatures && public && !key.algorithms.is_empty()).then_some(key)
    }
}
