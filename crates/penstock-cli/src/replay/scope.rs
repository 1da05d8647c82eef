//! Which tiers the logs can judge, and the policy that is replayed in the end.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, COOKIE, FORWARDED, ORIGIN, REFERER};
use http::{HeaderName, Method};
use penstock::adapter::parse_address;
use penstock::internal::{
    Condition, Count, JwtKey, KeyPart, KeySpec, Settings, Source, TierSettings, UsageSettings,
    UsageSource, Window, WrittenKey, is_private,
};
use penstock::{Algorithm, Limit, OnMissingKey, Policy};

use super::entry::Entry;
use super::log::{Extra, FieldMapping, header_names};
use super::recall::Needs;
use crate::logging::counter_list;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
/// The attribute that names the tier which refused a request live. No policy can spell it.
pub const REFUSED_BY: &str = " refused by";
/// The limit of a tier that counts, but never refuses.
pub const BOUNDLESS: u32 = u32::MAX;
/// Far above any log's live keys, so that no eviction blurs the result.
const MOST_KEYS: usize = 1 << 30;

/// What the first lines of the logs hold, out of all that the policy could use.
pub struct LogSurvey {
    pub extras: Vec<Extra>,
    /// By extra: `None` while no log has it, and then whether any line has a value for it.
    found: Vec<Option<bool>>,
    flags: Vec<FieldMapping>,
    has_status: bool,
}

impl LogSurvey {
    pub fn new(settings: &Settings, flags: &[FieldMapping]) -> Self {
        let mut extras = vec![Extra::Forwarded, Extra::Tier, Extra::Counters];
        let hosts =
            settings.tiers.iter().filter(|tier| !tier.hosts.is_empty()).map(|_| Extra::Host);
        let overrides = names_overridable_method(settings).then_some(Extra::Query);
        let usages = settings.usage.iter().map(|usage| Extra::Usage(usage.name.clone()));
        // A request that a page has caused bans nobody.
        let bans = settings.tiers.iter().any(|tier| tier.ban_for.is_some());
        let of_a_page = [HeaderName::from_static("sec-fetch-site"), ORIGIN, REFERER];
        for extra in settings
            .tiers
            .iter()
            .flat_map(TierSettings::parts)
            .flat_map(|part| carriers(part, settings))
            .chain(hosts)
            .chain(overrides)
            .chain(usages)
            .chain(of_a_page.map(Extra::Header).into_iter().filter(|_| bans))
        {
            if !extras.contains(&extra) {
                extras.push(extra);
            }
        }
        Self { found: vec![None; extras.len()], extras, flags: flags.to_vec(), has_status: false }
    }

    pub fn observe(&mut self, entry: &Entry<'_>) {
        self.has_status |= entry.status.is_some();
        for (found, value) in self.found.iter_mut().zip(entry.extras) {
            *found = value.map(|value| !value.is_empty()).max(*found);
        }
    }

    /// `None` where the policy has no use for it.
    fn found(&self, wanted: &Extra) -> Option<Option<bool>> {
        self.extras.iter().position(|extra| extra == wanted).map(|index| self.found[index])
    }

    fn has(&self, wanted: &Extra) -> bool {
        let is_named = || self.flags.iter().any(|flag| flag.extra() == Some(wanted));
        self.found(wanted).is_some_and(|found| found.is_some() || is_named())
    }

    fn unseen_fields(&self) -> Vec<String> {
        let is_unseen = |flag: &&FieldMapping| {
            flag.extra().and_then(|extra| self.found(extra)).is_some_and(|it| it != Some(true))
        };
        self.flags.iter().filter(is_unseen).map(|flag| flag.name.clone()).collect()
    }

    /// Why the logs can't judge a tier, whatever keys they hold.
    fn obstacle(&self, tier: &TierSettings) -> Option<String> {
        let reason = if tier.manual {
            "it is attached in an application's code"
        } else if tier.algorithm == Algorithm::Concurrency {
            "a log doesn't show which requests were in flight"
        } else if !tier.hosts.is_empty() && !self.has(&Extra::Host) {
            "the log has no host"
        } else if tier.count != Count::All && !self.has_status {
            "the log has no status"
        } else {
            let name = &tier.spends.as_ref()?.name;
            let is_logged = self.has(&Extra::Usage(name.clone()));
            return (!is_logged).then(|| format!("the log has no usage:{name}"));
        };
        Some(reason.to_owned())
    }

    /// Why the logs lack one of the parts that a tier reads, if they do.
    fn missing_part(&self, tier: &TierSettings, settings: &Settings) -> Option<String> {
        tier.parts().find_map(|part| match &part.source {
            Source::Body(_) => Some(format!("a log has no {}", part.source)),
            Source::Jwt(_) if has_jwks(settings) => {
                Some(format!("{} needs the JWKS, which replay never fetches", part.source))
            }
            source => {
                let is_logged = carriers(part, settings).iter().any(|it| self.has(it));
                (!is_logged && !is_in_every_log(part)).then(|| format!("the log has no {source}"))
            }
        })
    }
}

/// What is replayed.
pub struct Scope {
    pub settings: Settings,
    /// As it was written, with the keys of the tiers that can't be judged.
    pub policy: Settings,
    /// What to read from each line.
    pub extras: Vec<Extra>,
    /// By tier: why the logs can't judge it.
    obstacles: Vec<Option<String>>,
    /// By tier: what the logs lack, though Penstock's own may give its keys.
    missing_parts: Vec<Option<String>>,
    /// Of the tiers that are judged, and read more than every line has.
    pub needs: Vec<Needs>,
    /// Whether lines name a forwarded address that the policy does not believe.
    pub ignores_forwarded: bool,
    /// The names from `--field` that may be mistyped.
    pub unseen_fields: Vec<String>,
}

impl Scope {
    pub fn new(policy: &Settings, survey: &LogSurvey) -> Self {
        let missing_parts: Vec<_> =
            policy.tiers.iter().map(|tier| survey.missing_part(tier, policy)).collect();
        let obstacle = |(tier, missing): (&TierSettings, &Option<String>)| {
            survey.obstacle(tier).or(missing.clone().filter(|_| !survey.has(&Extra::Counters)))
        };
        let obstacles: Vec<_> = policy.tiers.iter().zip(&missing_parts).map(obstacle).collect();
        let mut settings = policy.clone();
        for (tier, obstacle) in settings.tiers.iter_mut().zip(&obstacles) {
            if obstacle.is_some() {
                *tier = stand_in(tier);
            } else if tier.limit == Limit::Unlimited && tier.burst.is_none() {
                tier.limit = BOUNDLESS.into();
            }
            add_logged_overrides(tier);
        }
        settings.jwt.take_if(|jwt| matches!(jwt.key, JwtKey::JwksUrl(_)));
        settings.clients.address_header = FORWARDED_FOR;
        settings.store.max_keys = MOST_KEYS;

        let trusts_proxies =
            policy.clients.trusted_hops > 0 || !policy.clients.trusted_proxies.is_empty();
        // What an untrusted proxy has forwarded earns nothing from that proxy's address.
        let favours_addresses = !policy.exempt.addresses.is_empty()
            || policy.tiers.iter().any(|tier| !tier.address_overrides.is_empty());
        let is_read = |extra: &&Extra| match extra {
            Extra::Forwarded => trusts_proxies || favours_addresses,
            _ => survey.has(extra),
        };
        let extras: Vec<_> = survey.extras.iter().filter(is_read).cloned().collect();
        let judged = policy.tiers.iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none());
        Self {
            needs: judged.filter_map(|(tier, _)| needs(tier, policy, &extras)).collect(),
            missing_parts,
            settings,
            policy: policy.clone(),
            extras,
            obstacles,
            unseen_fields: survey.unseen_fields(),
            ignores_forwarded: !trusts_proxies && survey.has(&Extra::Forwarded),
        }
    }

    /// False for the built-in preflight tier, which comes after the policy's.
    pub fn judges(&self, tier: usize) -> bool {
        self.obstacles.get(tier).is_some_and(Option::is_none)
    }

    /// Why the logs couldn't judge a tier, now that it is known whether any line gave it a key.
    pub fn obstacle(&self, tier: usize, has_keys: bool) -> Option<&str> {
        let missing = self.missing_parts.get(tier)?.as_deref().filter(|_| !has_keys);
        self.obstacles.get(tier)?.as_deref().or(missing)
    }

    /// Whether Penstock's own log shows that no tier saw it, and the replay can't decide that anew.
    /// It can for a ban by `ban_for`, unless that is of a key, which a banned request's line lacks.
    pub fn stays_rejected(&self, entry: &Entry<'_>) -> bool {
        let stands = |name: &[u8]| {
            let mut tiers = self.policy.tiers.iter().enumerate();
            tiers.find(|(_, tier)| tier.name.as_bytes() == name).is_some_and(|(index, tier)| {
                tier.ban_for.is_some() && !(self.judges(index) && tier.key.is_address())
            })
        };
        entry.live.was_rejected
            && self.value(entry, &Extra::Tier).is_none_or(|name| name.is_empty() || stands(name))
    }

    /// Whether `client`, which the policy has made of the entry, seems to be a proxy.
    pub fn is_proxy(&self, entry: &Entry<'_>, client: IpAddr) -> bool {
        let clients = &self.settings.clients;
        let is_trusted = clients.trusted_proxies.contains(client);
        if !is_trusted && !is_private(client) {
            return false;
        }
        match self.value(entry, &Extra::Forwarded).and_then(|hops| str::from_utf8(hops).ok()) {
            Some(hops) => {
                hops.split(',').next().and_then(|it| parse_address(it.trim())) != Some(client)
            }
            None => is_trusted || clients.trusted_hops > 0 || self.ignores_forwarded,
        }
    }

    /// What a request used, by the usage's name.
    pub fn amounts(&self, entry: &Entry<'_>) -> impl Iterator<Item = (&str, u64)> {
        self.extras.iter().zip(entry.extras).filter_map(|(extra, value)| {
            let Extra::Usage(name) = extra else { return None };
            let usage = self.settings.usage.iter().find(|usage| usage.name == *name)?;
            let amount = match str::from_utf8(value?).ok()? {
                // Apache writes `-` for no bytes.
                "" if usage.counts_bytes() => 0.0,
                text => text.parse::<f64>().ok().filter(|amount| *amount >= 0.0)?,
            };
            Some((name.as_str(), amount.ceil() as u64))
        })
    }

    fn value<'e>(&self, entry: &Entry<'e>, wanted: &Extra) -> Option<&'e [u8]> {
        self.extras.iter().zip(entry.extras).find(|(extra, _)| *extra == wanted)?.1
    }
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

/// `None` where every line has all that the tier reads.
fn needs(tier: &TierSettings, policy: &Settings, extras: &[Extra]) -> Option<Needs> {
    let places = |carriers: Vec<Extra>| {
        carriers.iter().filter_map(|it| extras.iter().position(|extra| extra == it)).collect()
    };
    let usage = tier.spends.iter().map(|usage| vec![Extra::Usage(usage.name.clone())]);
    let host = (!tier.hosts.is_empty()).then(|| vec![Extra::Host]);
    let reads_status = tier.count != Count::All;
    let parts = tier.parts().filter(|part| !is_in_every_log(part));
    let carriers: Vec<_> =
        parts.map(|part| carriers(part, policy)).chain(usage).chain(host).map(places).collect();
    let mut limits = tier.plans.values().chain(tier.key_overrides.values());
    let has_unlimited = tier.displaces_fallback() && limits.any(|&it| it == Limit::Unlimited);
    let fallbacks = policy.tiers.iter().filter(|tier| tier.fallback && has_unlimited);
    (reads_status || !carriers.is_empty()).then(|| Needs {
        reads_status,
        tier: tier.name.clone(),
        carriers,
        parts: counter_list::parts(&tier.key),
        takes_any_tiers_key: tier.when.is_empty() && tier.plan_from.is_none(),
        may_pass: !tier.when.is_empty() || tier.on_missing_key == OnMissingKey::Skip,
        displaced_by_unlimited: fallbacks.map(|tier| tier.name.clone()).collect(),
        has_conditions: !tier.when.is_empty(),
        spends: tier.spends.is_some(),
    })
}

fn has_jwks(settings: &Settings) -> bool {
    settings.jwt.as_ref().is_some_and(|jwt| matches!(jwt.key, JwtKey::JwksUrl(_)))
}

fn is_in_every_log(part: &KeyPart) -> bool {
    part.source.is_inherent() || matches!(part.source, Source::Param(_))
}

/// Takes the place of a tier that can't be judged. It matches the same requests, so fallback
/// tiers get no more than their own, and it refuses only what Penstock's own log says it refused.
fn stand_in(tier: &TierSettings) -> TierSettings {
    let is_slots = tier.algorithm == Algorithm::Concurrency;
    let refused_by = KeyPart::from(Source::Attr(REFUSED_BY.to_owned()));
    let was_refused = |_| Condition::new(refused_by.clone(), vec![tier.name.clone()]);
    TierSettings {
        when: tier.when.iter().take(1).map(was_refused).collect(),
        algorithm: if is_slots { Algorithm::Concurrency } else { Algorithm::FixedWindow },
        routes: tier.routes.clone(),
        except: tier.except.clone(),
        hosts: tier.hosts.clone(),
        fallback: tier.fallback,
        manual: tier.manual,
        count: tier.count.clone(),
        spends: tier.spends.clone(),
        shadow: tier.shadow,
        key: KeySpec::address(),
        plan_from: Some(refused_by),
        plans: [(tier.name.clone(), Limit::Units(0))].into(),
        ..TierSettings::new(&tier.name, BOUNDLESS.into(), Window::Span(1))
    }
}

/// Penstock's own log has an id in place of a secret `param:`, and its override must find that too.
fn add_logged_overrides(tier: &mut TierSettings) {
    let [part @ KeyPart { source: Source::Param(_), .. }] = tier.key.parts() else { return };
    let logged = tier.key_overrides.iter().filter_map(|(id, &limit)| {
        let key = WrittenKey::Parts(vec![(part.clone(), format!("id:{id}"))]);
        Some((key.id_in(&tier.key, 0)?, limit))
    });
    let logged: Vec<_> = logged.collect();
    tier.key_overrides.extend(logged);
}

/// Whether `_method` in a query could bring a `POST` into another tier.
fn names_overridable_method(settings: &Settings) -> bool {
    let tiers = settings.tiers.iter();
    let mut routes = tiers.flat_map(|it| it.routes.iter().chain(it.costs.iter().map(|it| &it.0)));
    settings.routing.method_override
        && routes.any(|route| route.methods().iter().any(|method| method != Method::POST))
}

/// What a log must hold one of, beyond address and path, to give a key part.
fn carriers(part: &KeyPart, settings: &Settings) -> Vec<Extra> {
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

/// A policy to replay, and what a player must know of it.
pub struct Trial {
    pub policy: Policy,
    pub awaits_responses: bool,
    pub cors_origin: Option<String>,
    pub tier_names: Vec<String>,
}

impl Trial {
    pub fn of(settings: &Settings) -> Self {
        Self {
            policy: penstock::internal::policy_of(settings.clone()),
            awaits_responses: settings.tiers.iter().any(TierSettings::awaits_response),
            cors_origin: settings.response.cors_origins.first().cloned(),
            tier_names: settings.tiers.iter().map(|tier| tier.name.clone()).collect(),
        }
    }
}
