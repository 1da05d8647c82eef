//! Likely mistakes in the tables that all tiers share.

use http::Uri;

use super::{FoundMistake, Mistake};
use crate::policy::settings::{ClientSettings, Dialect, JwtKey, JwtSettings, Secret, Settings};
use crate::request::{AddressSet, parse_address};

/// RFC 7518 asks for an HMAC key as long as its hash.
const LEAST_JWT_SECRET: usize = 32;

pub fn check(settings: &Settings, serves_gateways: bool) -> Vec<FoundMistake> {
    let mut found = Vec::new();
    if settings.tiers.is_empty() {
        let message = "the policy has no tiers, so it limits nothing; add a [[tier]]";
        found.push((Mistake::NoTiers, "tier", message.to_owned()));
    }
    let (proxies, exempt) = (&settings.clients.trusted_proxies, &settings.exempt.addresses);
    found.extend(every_address("clients.trusted_proxies", proxies, "choose its own address"));
    found.extend(every_address("exempt.addresses", exempt, "skip every tier"));
    found.extend(settings.jwt.iter().flat_map(jwt));
    found.extend(unused(settings, serves_gateways));
    found.extend(unspent(settings));
    let body = settings.response.refusal_body.as_deref();
    found.extend(body_not_json("response.refusal_body", body, settings));
    found
}

/// Where there are no tiers, an application defines them all.
fn unspent(settings: &Settings) -> impl Iterator<Item = FoundMistake> {
    let is_spent = |name: &str| {
        settings.tiers.iter().filter_map(|tier| tier.spends.as_ref()).any(|it| it.name == name)
    };
    let idle = settings.usage.iter().map(|usage| &usage.name);
    idle.filter(move |name| !settings.tiers.is_empty() && !is_spent(name)).map(|name| {
        let fix = format!("add `spends = \"{name}\"` to the tier that should count it");
        (Mistake::UnusedSetting, "usage", format!("no tier spends `{name}`; {fix}"))
    })
}

pub fn weak_secret(key: &'static str, secret: &Secret, least: usize) -> Option<FoundMistake> {
    let fix = "use what `openssl rand -hex 32` prints";
    let message = format!("it is under {least} bytes, so it may be guessed; {fix}");
    (secret.0.len() < least).then_some((Mistake::WeakSecret, key, message))
}

pub fn every_address(key: &'static str, set: &AddressSet, harm: &str) -> Option<FoundMistake> {
    let fix = "list only your own networks";
    let message = format!("it holds every address, so any client can {harm}; {fix}");
    let is_all = set.networks().iter().any(|network| network.prefix_len() == 0);
    is_all.then_some((Mistake::EveryAddress, key, message))
}

fn jwt(jwt: &JwtSettings) -> Vec<FoundMistake> {
    let mut found = Vec::new();
    match &jwt.key {
        JwtKey::Secret(secret) => found.extend(weak_secret("jwt.secret", secret, LEAST_JWT_SECRET)),
        JwtKey::JwksUrl(url) => {
            let url: Uri = url.0.parse().unwrap_or_default();
            let host = url.host().unwrap_or_default();
            let is_local =
                host == "localhost" || parse_address(host).is_some_and(|a| a.is_loopback());
            if url.scheme_str() == Some("http") && !is_local {
                let message = "whoever is on the way can swap the keys and forge tokens; use https";
                found.push((Mistake::PlainJwks, "jwt.jwks_url", message.to_owned()));
            }
        }
        _ => {}
    }
    found
}

fn unused(settings: &Settings, serves_gateways: bool) -> impl Iterator<Item = FoundMistake> {
    let Settings { clients, response, .. } = settings;
    let trusts_nobody = clients.trusted_proxies.is_empty() && clients.trusted_hops == 0;
    let has_reset = |dialect: &Dialect| matches!(dialect, Dialect::XRateLimit | Dialect::Draft6);
    let has_body = response.refusal_body.is_some()
        || settings.tiers.iter().any(|tier| tier.refusal_body.is_some());
    let cases = [
        (
            clients.address_header != ClientSettings::default().address_header
                && trusts_nobody
                && !serves_gateways,
            "clients.address_header",
            "no proxy is trusted, so the header is never read; set clients.trusted_proxies",
        ),
        (
            response.reset.is_some() && !response.headers.iter().any(has_reset),
            "response.reset",
            "only x-ratelimit and draft-6 have a Reset header; add one of them, or remove it",
        ),
        (
            response.refusal_content_type.is_some() && !has_body,
            "response.refusal_content_type",
            "it is the type of a refusal_body, and none is set; set one, or remove it",
        ),
    ];
    let found = cases.into_iter().filter(|(applies, ..)| *applies);
    found.map(|(_, key, message)| (Mistake::UnusedSetting, key, message.to_owned()))
}

pub(super) fn body_not_json(
    key: &'static str,
    body: Option<&str>,
    settings: &Settings,
) -> Option<FoundMistake> {
    let content_type: mime::Mime =
        settings.response.content_type_of(body?).to_str().ok()?.parse().ok()?;
    let says_json =
        content_type.subtype() == mime::JSON || content_type.suffix() == Some(mime::JSON);
    let filled = ["{{retry_after}}", "{{limit}}", "{{window}}"]
        .iter()
        .fold(body?.replace("{{tier}}", "name"), |body, number| body.replace(number, "1"));
    let error =
        serde_json::from_str::<serde::de::IgnoredAny>(&filled).err().filter(|_| says_json)?;
    let fix = "correct it, or set response.refusal_content_type";
    Some((Mistake::BodyNotJson, key, format!("it is sent as JSON but isn't ({error}); {fix}")))
}
