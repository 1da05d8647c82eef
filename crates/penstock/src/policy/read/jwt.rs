//! `[jwt]`.

use std::path::{PathBuf, absolute};

use http::Uri;

use super::file;
use crate::policy::parse::kind::{Kind, choice, secret, text};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{JwtKey, JwtSettings, Secret};
use crate::request::{KeyPart, Source};
use crate::text_file::read_text;

const ANY: &str = "*";
/// Each may cost a request the check of a signature.
const MOST_PLACES: usize = 8;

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
    ("Ed25519", "EdDSA"),
];

pub(super) fn read(table: &mut Table<'_, '_>) -> Option<JwtSettings> {
    let secret = table.one("secret", secret(), "The shared secret of HMAC tokens.");
    let help = "An RSA, ECDSA or Ed25519 public key: the path of a PEM file, or the PEM itself.";
    let public_key = table.one("public_key", public_key(table), help);
    let jwks_url = table.one("jwks_url", jwks_url(), "Where the issuer publishes its keys.");
    let help = "The algorithms accepted. Default: those that fit the key.";
    let algorithms = table.list("algorithms", choice(ALGORITHMS), help).unwrap_or_default();
    let help = "A token's `iss` must be one of these. Default: \"*\", which accepts any.";
    let issuer = table.list("issuer", text(), help).unwrap_or_default();
    let help =
        "A token's `aud` must hold one of these, or \"*\" accepts any. Required with jwks_url.";
    let audience = table.list("audience", text(), help).unwrap_or_default();
    let help = "Where the token is: bearer (the default), cookie:NAME or header:NAME. The first \
                that verifies is used.";
    let from = table.list("from", place(), help).unwrap_or_default();
    if from.len() > MOST_PLACES {
        table.refuse("from", format!("it may list {MOST_PLACES} places"));
    }
    let from = if from.is_empty() { vec![Source::Bearer.into()] } else { from };

    let (public_key, key_file) = public_key.unzip();
    let key_file = key_file.flatten();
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
            from,
            key_file,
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
    if algorithms.is_empty() {
        let example = if is_hmac { "[\"HS256\"]" } else { "[\"RS256\"]" };
        table.refuse_empty("algorithms", "any that fits the key would pass", example);
    }
    if issuer.is_empty() {
        table.refuse_empty("issuer", "any issuer would pass", "\"https://auth.example.com/\"");
    }
    if audience.is_empty() {
        refuse_any_audience(table, &key);
    }
    let algorithms = algorithms.into_iter().map(str::to_owned).collect();
    let [issuer, audience] = [issuer, audience]
        .map(|names| if names.iter().any(|name| name == ANY) { Vec::new() } else { names });
    Some(JwtSettings { key, from, key_file, algorithms, issuer, audience })
}

/// An identity provider signs the tokens of many applications with the same keys.
fn refuse_any_audience(table: &mut Table<'_, '_>, key: &JwtKey) {
    let outcome = "tokens made for other applications would pass";
    if !matches!(key, JwtKey::JwksUrl(_)) {
        table.refuse_empty("audience", outcome, "\"my-api\"");
    } else if !table.is_faulty("audience") {
        let fix = "write `audience = \"my-api\"` under [jwt], with the `aud` of your own tokens, \
                   or `audience = \"*\"` to accept any";
        table.refuse("jwks_url", format!("it has no audience, so {outcome}; {fix}"));
    }
}

fn place() -> Kind<KeyPart> {
    Kind::new(Shape::Text, |text| match text.parse() {
        Ok(
            part @ KeyPart {
                source: Source::Bearer | Source::Cookie(_) | Source::Header(_),
                suffix: None,
            },
        ) => Ok(part),
        _ => Err("a token is in \"bearer\", \"cookie:NAME\" or \"header:NAME\"".to_owned()),
    })
}

/// The PEM text, and the file that it is from.
fn public_key(table: &Table<'_, '_>) -> Kind<(String, Option<PathBuf>)> {
    let file = file(table);
    Kind::new(Shape::Text, move |text| {
        let is_pem = |text: &str| text.contains("-----BEGIN");
        let path = (!is_pem(text)).then(|| (file.parse)(text)).transpose()?;
        let pem = path.as_deref().map_or_else(|| Ok(text.to_owned()), read_text)?;
        // A pipe can be read only once, and a process may change its directory.
        let path = path.filter(|path| path.is_file()).and_then(|path| absolute(path).ok());
        if pem.contains("PRIVATE KEY-----") {
            let fix = "give its public half, which `openssl pkey -pubout` prints";
            return Err(format!("this is a private key; {fix}"));
        }
        match is_pem(&pem) {
            true => Ok((pem, path)),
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
