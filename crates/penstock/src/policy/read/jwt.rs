//! `[jwt]`.

use http::Uri;

use super::file;
use crate::policy::catalog::Shape;
use crate::policy::kind::{Kind, choice, secret, text};
use crate::policy::settings::{JwtKey, JwtSettings, Secret};
use crate::policy::table::Table;
use crate::policy::text_file::read_text;

/// Each with its own spelling, whatever letter case the policy has.
const ALGORITHMS: &[(&str, &str)] = &[
    ("HS256", "HS256"),
    ("HS384", "HS384"),
    ("HS512", "HS512"),
    ("RS256", "RS256"),
    ("RS384", "RS384"),
    ("RS512", "RS512"),
    ("PS256", "PS256"),
    ("PS384", "PS384"),
    ("PS512", "PS512"),
    ("ES256", "ES256"),
    ("ES384", "ES384"),
    ("EdDSA", "EdDSA"),
];

pub(super) fn read(table: &mut Table<'_, '_>) -> Option<JwtSettings> {
    let secret = table.one("secret", secret(), "The shared secret of HMAC tokens.");
    let help = "An RSA, ECDSA or Ed25519 public key: the path of a PEM file, or the PEM itself.";
    let public_key = table.one("public_key", public_key(table), help);
    let jwks_url = table.one("jwks_url", jwks_url(), "Where the issuer publishes its keys.");
    let help = "The algorithms accepted. Default: those that fit the key.";
    let algorithms = table.list("algorithms", choice(ALGORITHMS), help).unwrap_or_default();
    let help = "A token's `iss` must be one of these. Default: any.";
    let issuer = table.list("issuer", text(), help).unwrap_or_default();
    let help = "A token's `aud` must hold one of these. Default: any.";
    let audience = table.list("audience", text(), help).unwrap_or_default();

    let keys = [
        secret.map(|secret| ("secret", JwtKey::Secret(secret))),
        public_key.map(|pem| ("public_key", JwtKey::PublicKey(pem))),
        jwks_url.map(|url| ("jwks_url", JwtKey::JwksUrl(url))),
    ];
    let mut keys = keys.into_iter().flatten();
    let Some((first, key)) = keys.next() else {
        // A stand-in, which spares each `jwt:` tier a second error about the same mistake.
        let key = JwtKey::Secret(Secret(String::new()));
        return (!table.is_sound()).then(|| JwtSettings {
            key,
            algorithms: vec![],
            issuer,
            audience,
        });
    };
    for (other, _) in keys {
        table.refuse(other, format!("{first} is set too; keep one of them"));
    }
    let is_hmac = matches!(key, JwtKey::Secret(_));
    if let Some(misfit) = algorithms.iter().find(|name| name.starts_with("HS") != is_hmac) {
        let needed = if is_hmac { "public_key or jwks_url" } else { "secret" };
        table.refuse("algorithms", format!("{misfit} doesn't go with {first}; it needs {needed}"));
    }
    let algorithms = algorithms.into_iter().map(str::to_owned).collect();
    Some(JwtSettings { key, algorithms, issuer, audience })
}

fn public_key(table: &Table<'_, '_>) -> Kind<String> {
    let file = file(table);
    Kind::new(Shape::Text, move |text| {
        let is_pem = |text: &str| text.contains("-----BEGIN");
        let pem = if is_pem(text) { text.to_owned() } else { read_text(&(file.parse)(text)?)? };
        if pem.contains("PRIVATE KEY-----") {
            let fix = "give its public half, which `openssl pkey -pubout` prints";
            return Err(format!("this is a private key; {fix}"));
        }
        match is_pem(&pem) {
            true => Ok(pem),
            false => {
                Err("the file is not PEM; it starts with -----BEGIN PUBLIC KEY-----".to_owned())
            }
        }
    })
}

fn jwks_url() -> Kind<Secret> {
    Kind::new(Shape::Secret, |text| match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("https" | "http")) => {
            Ok(Secret(text.to_owned()))
        }
        _ => Err("this is not a URL; write one such as \
                  \"https://example.com/.well-known/jwks.json\""
            .to_owned()),
    })
}
