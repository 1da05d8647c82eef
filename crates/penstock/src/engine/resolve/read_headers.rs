//! Which of a request's headers can change a decision.

use crate::engine::limiter::Limiter;
use crate::engine::spared::OF_A_PAGE;
use crate::policy::{Settings, TierSettings};
use crate::request::{METHOD_HEADERS, Source, is_forwarding_header, look_alike};

const OF_THE_BODY: [&str; 5] =
    ["content-length", "content-type", "content-encoding", "transfer-encoding", "upgrade"];
const OF_THE_HOST: [&str; 3] = ["host", "x-forwarded-host", "forwarded"];
const OF_CORS: [&str; 2] = ["origin", "access-control-request-method"];

impl Limiter {
    /// Whether the policy in force may read a request header of this lower-case name. Where headers
    /// are dear to convert, the others can be left out of a [`Request`](crate::Request).
    pub fn reads_header(&self, name: &str) -> bool {
        let rules = self.0.rules.load();
        let settings = rules.settings();
        is_forwarding_header(name, &settings.clients)
            || names(settings).any(|own| own == name || look_alike(own, name))
    }
}

fn names(settings: &Settings) -> impl Iterator<Item = &str> {
    let token_places = settings.jwt.iter().flat_map(|jwt| &jwt.from);
    let parts = settings.tiers.iter().flat_map(TierSettings::parts).chain(token_places);
    let keyed = parts.flat_map(|part| match &part.source {
        Source::Bearer | Source::Basic => [Some("authorization"), None],
        Source::ApiKey => [Some("authorization"), Some("x-api-key")],
        Source::Cookie(_) => [Some("cookie"), None],
        Source::Header(name) => [Some(name.as_str()), None],
        _ => [None; 2],
    });
    let has_hosts = settings.tiers.iter().any(|tier| !tier.hosts.is_empty());
    let has_cors = !settings.response.cors_origins.is_empty();
    let bans = settings.tiers.iter().any(|tier| tier.ban_for.is_some());
    let fixed = (OF_THE_BODY.iter().chain(&METHOD_HEADERS))
        .chain(OF_THE_HOST.iter().filter(move |_| has_hosts))
        .chain(OF_A_PAGE.iter().filter(move |_| bans))
        .chain(OF_CORS.iter().filter(move |_| has_cors));
    keyed.flatten().chain(fixed.map(|name| &**name))
}
