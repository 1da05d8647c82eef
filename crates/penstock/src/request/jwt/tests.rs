//! Time, caching and pacing, on a virtual clock. Each algorithm is tested through the binary, with
//! tokens from another library.

use std::sync::Arc;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Reply, Upstream};

use super::cache::{BUDGET, Fingerprint, TokenCache};
use super::jwks::{COOLDOWN, MAX_AGE};
use super::{PATIENCE, TokenClaims, Verification, Verifier};
use crate::request::{JwtKey, JwtSettings};
use crate::secret::Secret;
use crate::time::Clock;

const SECRET: &str = "a secret that is only for these tests";
const START: u64 = 1_800_000_000;

fn settings(key: JwtKey) -> JwtSettings {
    JwtSettings {
        from: vec![crate::request::Source::Bearer.into()],
        key,
        key_file: None,
        algorithms: Vec::new(),
        issuer: Vec::new(),
        audience: Vec::new(),
    }
}

fn shared_secret() -> JwtSettings {
    settings(JwtKey::Secret(Secret(SECRET.to_owned())))
}

fn started(settings: &JwtSettings) -> (Verifier, Clock) {
    let clock = Clock::starting_at(START * 1000);
    (Verifier::new(settings, clock.clone()).unwrap(), clock)
}

fn signed(claims: &Value) -> String {
    let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), claims, &key).unwrap()
}

fn claims(verifier: &Verifier, token: &str) -> Option<Arc<TokenClaims>> {
    match verifier.verify(token) {
        Verification::Valid(claims) => Some(claims),
        _ => None,
    }
}

#[test]
fn a_cached_token_holds_only_during_its_lifetime() {
    let (verifier, clock) = started(&shared_secret());
    let token = signed(&json!({ "nbf": START + 60, "exp": START + 120 }));
    for (millis, valid) in [(54_999, false), (55_000, true), (119_999, true), (120_000, false)] {
        clock.advance_to(START * 1000 + millis);
        assert_eq!(claims(&verifier, &token).is_some(), valid, "after {millis} ms");
    }
}

#[test]
fn odd_times_and_sizes_are_invalid() {
    let (verifier, _) = started(&shared_secret());
    let padded = json!({ "pad": "x".repeat(16 * 1024) });
    for payload in [json!({ "exp": "never" }), json!({ "exp": -1 }), json!([1]), padded] {
        assert!(claims(&verifier, &signed(&payload)).is_none());
    }
    assert!(claims(&verifier, &signed(&json!({ "exp": 1e300 }))).is_some());
}

#[test]
fn a_repeated_token_is_not_verified_again() {
    let (verifier, _) = started(&shared_secret());
    let token = signed(&json!({ "sub": "a" }));
    let first = claims(&verifier, &token).unwrap();
    assert!(Arc::ptr_eq(&first, &claims(&verifier, &token).unwrap()));
}

#[test]
fn the_cache_is_bounded_and_keeps_what_is_used() {
    const LENGTH: usize = 15 * 1024;
    let (cache, busy) = (TokenCache::default(), Fingerprint::of("busy"));
    let shared = Arc::new(TokenClaims::read(&signed(&json!({}))).unwrap());
    cache.insert(busy, shared.clone(), LENGTH);
    for token in 0..10_000 {
        cache.insert(Fingerprint::of(&token.to_string()), shared.clone(), LENGTH);
        assert!(cache.get(busy).is_some());
    }
    assert!(Arc::strong_count(&shared) * LENGTH <= BUDGET);
}

#[test]
fn claims_may_be_nested_numeric_or_named_by_a_url() {
    let payload = json!({
        "sub": 42,
        "org": { "id": "acme", "paid": true },
        "roles": ["admin"],
        "https://example.com/plan": "pro",
        "https://example.com/app": { "team.id": 7 },
        "empty": "",
    });
    let claims = TokenClaims::read(&signed(&payload)).unwrap();
    for (name, value) in [
        ("sub", "42"),
        ("org.id", "acme"),
        ("org.paid", "true"),
        ("roles.0", "admin"),
        ("https://example.com/plan", "pro"),
        ("https://example.com/app.team.id", "7"),
    ] {
        assert_eq!(claims.get(name).as_deref(), Some(value));
    }
    for name in ["org", "roles", "roles.1", "empty", "sub.id", "missing"] {
        assert_eq!(claims.get(name), None, "{name}");
    }
}

#[test]
fn settings_that_could_verify_nothing_are_errors() {
    let pem = |label: &str| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    let url = |url: &str| JwtKey::JwksUrl(Secret(url.to_owned()));
    for (key, algorithm, cause) in [
        (shared_secret().key, "none", "\"none\" is not supported"),
        (shared_secret().key, "RS256", "not for RS256"),
        (JwtKey::Secret(Secret(pem("PUBLIC KEY"))), "HS256", "set jwt.public_key instead"),
        (JwtKey::PublicKey(pem("PRIVATE KEY")), "RS256", "holds a private key"),
        (JwtKey::PublicKey(pem("PUBLIC KEY")), "RS256", "is damaged"),
        (JwtKey::PublicKey("ssh-rsa AAAA".to_owned()), "RS256", "has no `-----BEGIN"),
        (url("https://example.com/keys"), "HS256", "needs jwt.secret"),
        (url("example.com/keys"), "RS256", "not an http:// or https:// URL"),
        (url("https://a:b@example.com/keys"), "RS256", "user name or password"),
    ] {
        let settings = JwtSettings { algorithms: vec![algorithm.to_owned()], ..settings(key) };
        let error = Verifier::new(&settings, Clock::default()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// An Ed25519 key made from a one-byte seed.
struct Signer(EncodingKey, String);

impl Signer {
    fn new(seed: u8, id: &str) -> Self {
        let mut pkcs8 = hex::decode("302e020100300506032b657004220420").unwrap();
        pkcs8.extend([seed; 32]);
        Self(EncodingKey::from_ed_der(&pkcs8), id.to_owned())
    }

    fn token(&self) -> String {
        let header = Header { kid: Some(self.1.clone()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, &json!({ "sub": "a" }), &self.0).unwrap()
    }

    fn published(&self) -> Reply {
        let mut jwk = jsonwebtoken::jwk::Jwk::from_encoding_key(&self.0, Algorithm::EdDSA).unwrap();
        jwk.common.key_id = Some(self.1.clone());
        Reply::new(200).body(json!({ "keys": [{ "kty": "unheard of" }, jwk] }).to_string())
    }
}

struct Issuer {
    server: Upstream,
    reply: Arc<Mutex<Reply>>,
    verifier: Verifier,
    clock: Clock,
}

impl Issuer {
    fn new(reply: Reply) -> Self {
        let reply = Arc::new(Mutex::new(reply));
        let served = reply.clone();
        let server = Upstream::replying(move |_| served.lock().clone());
        let (verifier, clock) = started(&settings(JwtKey::JwksUrl(Secret(server.url()))));
        Self { server, reply, verifier, clock }
    }

    /// Verifies as the limiter does.
    async fn claims(&self, signer: &Signer) -> Option<Arc<TokenClaims>> {
        if matches!(self.verifier.verify(&signer.token()), Verification::NeedsKeys) {
            self.verifier.fetch_keys().await;
        }
        claims(&self.verifier, &signer.token())
    }
}

#[tokio::test]
async fn unknown_keys_cause_one_fetch_per_cooldown() {
    let genuine = Signer::new(1, "genuine");
    let issuer = Issuer::new(genuine.published());
    let (one, other) = tokio::join!(issuer.claims(&genuine), issuer.claims(&genuine));
    assert!(one.is_some() && other.is_some());
    assert_eq!(issuer.server.count(), 1);
    for fetches in [2, 3] {
        for id in 0..20 {
            assert!(issuer.claims(&Signer::new(2, &id.to_string())).await.is_none());
            issuer.clock.advance(COOLDOWN / 20);
        }
        assert_eq!(issuer.server.count(), fetches);
    }
}

#[tokio::test]
async fn a_rotation_ends_cached_tokens_even_under_the_same_key_id() {
    let (old, new) = (Signer::new(1, "key"), Signer::new(2, "key"));
    let issuer = Issuer::new(old.published());
    assert!(issuer.claims(&old).await.is_some());
    *issuer.reply.lock() = new.published();
    assert!(issuer.claims(&new).await.is_some());
    assert!(issuer.claims(&old).await.is_none());
}

#[tokio::test]
async fn stale_keys_are_refreshed_behind_the_requests() {
    let (old, new) = (Signer::new(1, "old"), Signer::new(2, "new"));
    let issuer = Issuer::new(old.published());
    let cached = issuer.claims(&old).await.unwrap();
    for (reply, survives) in [(old.published(), true), (new.published(), false)] {
        *issuer.reply.lock() = reply;
        issuer.clock.advance(MAX_AGE);
        assert!(claims(&issuer.verifier, &old.token()).is_some());
        assert!(!issuer.verifier.jwks.as_ref().unwrap().is_due(issuer.clock.now().steady));
        issuer.verifier.fetch_keys().await;
        let after = claims(&issuer.verifier, &old.token());
        assert_eq!(after.map(|after| Arc::ptr_eq(&after, &cached)), survives.then_some(true));
    }
}

#[tokio::test]
async fn a_failing_server_leaves_the_last_keys_in_use() {
    let (old, new) = (Signer::new(1, "old"), Signer::new(2, "new"));
    let issuer = Issuer::new(old.published());
    assert!(issuer.claims(&old).await.is_some());
    let oversized = json!({ "keys": [], "pad": "x".repeat(1 << 20) }).to_string();
    for reply in [Reply::new(503), Reply::new(200).body("<html>"), Reply::new(200).body(oversized)]
    {
        *issuer.reply.lock() = reply;
        issuer.clock.advance(MAX_AGE);
        assert!(issuer.claims(&new).await.is_none());
        assert!(issuer.claims(&old).await.is_some());
    }
    *issuer.reply.lock() = new.published();
    issuer.clock.advance(COOLDOWN);
    assert!(issuer.claims(&new).await.is_some());
    assert_eq!(issuer.server.count(), 5);
}

#[tokio::test]
async fn a_client_that_hangs_up_does_not_spoil_the_fetch() {
    let signer = Signer::new(1, "key");
    let issuer = Issuer::new(signer.published());
    tokio::select! {
        biased;
        () = issuer.verifier.fetch_keys() => panic!("the fetch can't have run yet"),
        () = async {} => {}
    }
    assert!(issuer.claims(&signer).await.is_some());
    assert_eq!(issuer.server.count(), 1);
}

#[tokio::test]
async fn a_verifier_is_ready_with_keys_or_after_its_patience_and_stays_so() {
    let signer = Signer::new(1, "key");
    let down = Issuer::new(Reply::new(503));
    assert!(down.claims(&signer).await.is_none());
    down.clock.advance(PATIENCE - 1);
    assert!(!down.verifier.is_ready());
    down.clock.advance(1);
    assert!(down.verifier.is_ready() && down.verifier.error().unwrap().contains("503"));

    let up = Issuer::new(signer.published());
    assert!(up.claims(&signer).await.is_some() && up.verifier.is_ready());
    *up.reply.lock() = Reply::new(200).body(r#"{"keys":[]}"#);
    up.verifier.fetch_keys().await;
    assert!(up.verifier.is_ready() && up.verifier.error().unwrap().contains("no usable key"));
}
