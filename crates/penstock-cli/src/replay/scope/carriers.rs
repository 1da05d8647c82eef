//! Where a log has what a policy reads.

use http::HeaderName;
use http::header::{AUTHORIZATION, COOKIE, FORWARDED};
use penstock::internal::{JwtKey, KeyPart, Settings, Source, UsageSettings, UsageSource};

use crate::replay::log::{Extra, header_names};

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// What a log must hold one of, beyond address and path, to give a key part.
pub fn carriers(part: &KeyPart, settings: &Settings) -> Vec<Extra> {
    match &part.source {
        Source::Ip | Source::Network | Source::All | Source::Route => Vec::new(),
        Source::Param(_) | Source::Body(_) => Vec::new(),
        Source::Jwt(_) => {
            let jwt = settings.jwt.iter().filter(|_| !has_jwks(settings));
            jwt.flat_map(|jwt| &jwt.from).flat_map(|place| carriers(place, settings)).collect()
        }
        Source::Basic | Source::Bearer => vec![Extra::Header(AUTHORIZATION)],
        Source::Cookie(name) => vec![Extra::Header(COOKIE), Extra::Cookie(name.clone())],
        Source::Header(name) => vec![Extra::Header(name.clone())],
        Source::Query(_) => vec![Extra::Query],
        Source::Attr(name) => vec![Extra::Attr(name.clone())],
        Source::ApiKey => [AUTHORIZATION, Source::API_KEY_HEADER].map(Extra::Header).into(),
    }
}

pub fn has_jwks(settings: &Settings) -> bool {
    settings.jwt.as_ref().is_some_and(|jwt| matches!(jwt.key, JwtKey::JwksUrl(_)))
}

pub fn is_in_every_log(part: &KeyPart) -> bool {
    part.source.is_inherent() || matches!(part.source, Source::Param(_))
}

/// The names under which logs have the policy's `address_header` and its usages.
pub fn usual_names(policy: &Settings) -> Vec<(Extra, String)> {
    let header = Some(&policy.clients.address_header);
    let header = header.filter(|it| ![FORWARDED_FOR, FORWARDED].contains(it));
    let forwarded = header.into_iter().flat_map(header_names).map(|name| (Extra::Forwarded, name));
    let usages = policy.usage.iter().flat_map(|usage| {
        usage_names(usage).into_iter().flatten().map(|it| (Extra::Usage(usage.name.clone()), it))
    });
    forwarded.chain(usages).collect()
}

/// As nginx, Caddy and Traefik name them. `None` where the amount may have been in the body.
fn usage_names(usage: &UsageSettings) -> Option<Vec<String>> {
    let names = usage.from.iter().map(|source| match source {
        UsageSource::Bytes => Some(
            ["body_bytes_sent", "size", "DownstreamContentSize", "bytes_sent"].map(String::from),
        ),
        UsageSource::Header(name) => Some(
            ["upstream_http_", "sent_http_", "resp_headers.", "downstream_"]
                .map(|prefix| format!("{prefix}{name}")),
        ),
        _ => None,
    });
    Some(names.collect::<Option<Vec<_>>>()?.concat())
}
