//! `[[tier]]`: which requests it counts, under which key, and how.

use super::response::refusal_body;
use super::{ON_ERROR, events, tier_limits, tier_refusing, usage};
use crate::policy::parse::kind::{Kind, choice, flag, limit, millis, name, parsed, text};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{
    Algorithm, Count, Limit, OnMissingKey, Settings, TierSettings, Window,
};
use crate::request::{Condition, KeyPart, KeySpec, Source, parse_network};

pub(in crate::policy) const ON_MISSING_KEY: &[(&str, OnMissingKey)] =
    &[("ip", OnMissingKey::Ip), ("skip", OnMissingKey::Skip), ("refuse", OnMissingKey::Refuse)];
const ALGORITHMS: &[(&str, Algorithm)] = &[
    ("fixed-window", Algorithm::FixedWindow),
    ("sliding-window", Algorithm::SlidingWindow),
    ("token-bucket", Algorithm::TokenBucket),
    ("concurrency", Algorithm::Concurrency),
];
const EVERY_STATUS: (u16, u16) = (100, 599);

/// Where it has reported a problem, the tier that it returns is only a stand-in.
pub(super) fn read(table: &mut Table<'_, '_>, settings: &Settings) -> TierSettings {
    let help = "A name of its own, of letters, digits, - and _.";
    let name = table.required("name", name("-_"), help);
    if let Some(name) = &name {
        table.set_prefix(format!("tier `{name}`, "));
    }
    let help = "Units per window, or \"unlimited\". 0 refuses everything.";
    let limit = table.required("limit", limit(), help).unwrap_or(Limit::Unlimited);
    let mut tier = TierSettings::new(name.unwrap_or_default(), limit, Window::Span(1_000));
    let help = "What the tier is for. The dashboard and `penstock docs` show it.";
    tier.description = table.one("description", text(), help);

    events::of_tier(table, &mut tier);
    counting(table, &mut tier);
    selection(table, &mut tier);
    conditions(table, &mut tier, settings);
    identity(table, &mut tier, settings);
    events::check_tier(table, &tier);
    tier_limits::read(table, &mut tier, settings.clients.ipv6_prefix);
    usage::spends(table, &mut tier, settings);

    let help = "Count and report, but never refuse, set headers or affect another tier.";
    table.set(&mut tier.shadow, "shadow", flag(), help);
    let help = "Leave the tier out of limit headers, refusals and `penstock docs`. Default: true \
                for a trap, and where it counts failures by a name that a stranger can send, with \
                no ip in its key.";
    let is_secret = tier.reveals_failures() || tier.is_trap();
    tier.hidden = table.one("hidden", flag(), help).unwrap_or(is_secret);
    let help = "What this tier does while the store is down. Default: store.on_error.";
    let on_error = table.one("on_store_error", choice(ON_ERROR), help);
    tier.on_store_error = on_error.unwrap_or(settings.store.on_error);
    let help = "The body of this tier's refusals. Default: response.refusal_body.";
    tier.refusal_body = table.one("refusal_body", refusal_body(), help);
    tier_refusing::read(table, &mut tier);
    tier
}

fn counting(table: &mut Table<'_, '_>, tier: &mut TierSettings) {
    let help = "How units are counted. Default: fixed-window.";
    table.set(&mut tier.algorithm, "algorithm", choice(ALGORITHMS), help);
    let help = "The span that the limit applies to, from 1ms to 366d, or calendar-day or \
                calendar-month in UTC. Required, except for concurrency and for a trap.";
    let window = table.one("window", window(), help);
    let help = "Which responses keep their charge: all (the default), failures (4xx), successes \
                (below 400, except 307 and 308), or a list such as [401, \"5xx\"].";
    match table.list("count", statuses(), help).map(|lists| lists.concat()) {
        Some(ranges) if ranges.contains(&EVERY_STATUS) => {}
        Some(ranges) if ranges.is_empty() && table.is_sound() => {
            table.refuse("count", "no response would ever count; list a status, or remove it");
        }
        ranges => tier.count = ranges.map_or(Count::All, Count::Statuses),
    }
    let help = "After its first refusal, a key stays refused for at least this long.";
    tier.block_for = table.one("block_for", millis(1), help);

    let is_concurrency = tier.algorithm == Algorithm::Concurrency;
    let (key, message) = match window {
        _ if !table.is_sound() => return,
        Some(_) if is_concurrency => ("window", "requests in flight have no window; remove it"),
        None if !is_concurrency && tier.is_trap() => return,
        None if !is_concurrency => ("window", "it is missing; add it, such as `window = \"60s\"`"),
        None if tier.count != Count::All => {
            ("count", "a concurrency slot comes back whatever the response; remove it")
        }
        None if tier.block_for.is_some() => {
            ("block_for", "requests in flight never start a block; move it to a tier with a window")
        }
        Some(Window::CalendarDay | Window::CalendarMonth)
            if tier.algorithm != Algorithm::FixedWindow =>
        {
            ("window", "only fixed-window follows the calendar; write a length such as \"1d\"")
        }
        _ => return tier.window = window.unwrap_or(tier.window),
    };
    table.refuse(key, message);
}

fn selection(table: &mut Table<'_, '_>, tier: &mut TierSettings) {
    let help = "Route patterns such as \"POST /auth/login\" or \"/api/*\". Default: every request.";
    tier.routes = table.list("routes", parsed(), help).unwrap_or_default();
    let help = "Route patterns that this tier leaves alone.";
    tier.except = table.list("except", parsed(), help).unwrap_or_default();
    let help = "Host names such as api.example.com or *.example.com. Default: any.";
    tier.hosts = table.list("hosts", parsed(), help).unwrap_or_default();
    if tier.routes.is_empty() {
        table.refuse_empty("routes", "the tier would cover every request", "[\"/api/*\"]");
    }
    if tier.hosts.is_empty() {
        table.refuse_empty("hosts", "the tier would cover every host", "[\"api.example.com\"]");
    }
    let help = "Apply only where no tier with routes does.";
    table.set(&mut tier.fallback, "fallback", flag(), help);
    let help = "Apply only where an application attaches this tier in code.";
    table.set(&mut tier.manual, "manual", flag(), help);
}

fn conditions(table: &mut Table<'_, '_>, tier: &mut TierSettings, settings: &Settings) {
    let help = "Key parts and their values, such as \"header:user-agent\" = [\"*GPTBot*\"]. The \
                tier applies only where each part has one of its values, in any letter case. * \
                matches any text.";
    let value = Kind::new(Shape::Secret, text().parse);
    for (part, values, place) in table.map_of_lists("when", (part(settings), value), help) {
        let is_address = |value: &String| value.contains('*') || parse_network(value).is_ok();
        let problem = match part.source {
            _ if !table.is_sound() => continue,
            _ if values.is_empty() => "it lists no value; write some, or \"*\" for any",
            Source::All => "`all` has no value; remove it",
            Source::Ip | Source::Network if !values.iter().all(is_address) => {
                "one of its values is no address; write one, or a CIDR such as \"10.0.0.0/8\""
            }
            _ => {
                tier.when.push(Condition::new(part, values));
                continue;
            }
        };
        table.refuse_at(place, "when", problem);
    }
    if tier.when.is_empty() && table.is_sound() {
        let example = "{ \"header:user-agent\" = [\"*bot*\"] }";
        table.refuse_empty("when", "the tier would cover every client", example);
    }
}

fn identity(table: &mut Table<'_, '_>, tier: &mut TierSettings, settings: &Settings) {
    let help = "Who is counted: one or more of ip (the default), network, all, route, bearer, \
                basic, api-key, header:NAME, query:NAME, cookie:NAME, param:NAME, jwt:CLAIM, body:FIELD and \
                attr:NAME. A |lower suffix trims and lower-cases, and |email also removes white \
                space and a +tag.";
    match table.list("key", part(settings), help).map(KeySpec::new) {
        Some(Ok(key)) => tier.key = key,
        Some(Err(message)) if table.is_sound() => table.refuse("key", message),
        _ => {}
    }
    let help = "Where a part of the key is missing: count by ip (the default), skip the tier, or \
                refuse with 400.";
    table.set(&mut tier.on_missing_key, "on_missing_key", choice(ON_MISSING_KEY), help);
    let help = "The key part whose value names the client's plan, such as jwt:plan.";
    tier.plan_from = table.one("plan_from", part(settings), help);

    let key_parts = tier.key.parts().iter().map(|part| ("key", part));
    let plan_part = tier.plan_from.iter().map(|part| ("plan_from", part));
    let conditions = tier.when.iter().map(|condition| ("when", &condition.part));
    for (key, part) in key_parts.chain(plan_part).chain(conditions) {
        let Source::Param(name) = &part.source else { continue };
        let is_named = tier.routes.iter().any(|route| route.param_names().any(|own| own == name));
        if !is_named && table.is_sound() {
            let fix = format!("give it `routes` such as \"/users/:{name}\"");
            table.refuse(key, format!("no route of this tier has the parameter `{name}`; {fix}"));
        }
    }
}

fn part(settings: &Settings) -> Kind<KeyPart> {
    let can_verify = settings.jwt.is_some();
    parsed().then(move |part: KeyPart| match part.source {
        Source::Jwt(_) if !can_verify => {
            Err("nothing verifies tokens; set jwt.secret, jwt.public_key or jwt.jwks_url"
                .to_owned())
        }
        _ => Ok(part),
    })
}

fn window() -> Kind<Window> {
    let length = millis(1);
    Kind::new(Shape::Duration, move |text| {
        let word = text.to_ascii_lowercase().replace(['_', ' '], "-");
        let is_about = |words: &[&str]| words.iter().any(|about| word.contains(about));
        match word.as_str() {
            "calendar-day" => Ok(Window::CalendarDay),
            "calendar-month" => Ok(Window::CalendarMonth),
            _ if is_about(&["calend", "month", "daily"]) => Err(
                "this is not a window; write \"calendar-day\", \"calendar-month\", or a length \
                 such as \"30d\""
                    .to_owned(),
            ),
            _ => (length.parse)(text).map(Window::Span),
        }
    })
}

/// Inclusive ranges of status codes.
fn statuses() -> Kind<Vec<(u16, u16)>> {
    Kind::new(Shape::Status, |text| {
        let word = text.to_ascii_lowercase();
        let class = word.strip_suffix("xx").and_then(|digit| digit.parse::<u16>().ok());
        match (word.as_str(), class, word.parse()) {
            ("all", ..) => Ok(vec![EVERY_STATUS]),
            ("failures", ..) => Ok(vec![(400, 499)]),
            ("successes", ..) => Ok(Count::SUCCESSES.into()),
            (_, Some(class @ 1..=5), _) => Ok(vec![(class * 100, class * 100 + 99)]),
            (_, _, Ok(code @ 100..=599)) => Ok(vec![(code, code)]),
            _ => Err("this names no responses; write \"all\", \"failures\", \"successes\", a \
                      status such as 401, or a class such as \"5xx\""
                .to_owned()),
        }
    })
}
