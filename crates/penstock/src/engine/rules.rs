//! A policy, compiled once for the hot path.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use foldhash::HashMap;
use http::Method;

use super::core::Core;
use super::tier::LiveTier;
use crate::error::Error;
use crate::metrics::RouteMetrics;
use crate::policy::{Limit, Policy, Settings, TierSettings, Window};
use crate::request::route::{RoutePattern, Trie};
use crate::request::{KeyPart, KeySpec, KeyedHeaders, Source, Tokens};

/// No tier of a policy can have this name.
const PREFLIGHT_TIER: &str = "cors.preflight";
const PREFLIGHTS_PER_MINUTE: u32 = 1000;

/// A policy, and what the application has set up in code, which outlives reloads.
#[derive(Clone)]
pub(super) struct Setup {
    pub policy: Policy,
    pub has_bodies: bool,
    pub defined: Vec<TierSettings>,
    pub attached: Vec<String>,
}

impl Setup {
    fn whole_policy(&self) -> Result<Policy, Error> {
        let mut policy = self.policy.clone();
        let tiers = &mut policy.settings.tiers;
        for tier in &self.defined {
            if tiers.iter().any(|other| other.name == tier.name) {
                let name = &tier.name;
                return Err(Error::setup(format!("two tiers are named `{name}`; rename one")));
            }
            let mut tier = tier.clone();
            if let Some(usage) = &mut tier.spends {
                let (own, name) = (&tier.name, &usage.name);
                let lost =
                    || Error::setup(format!("tier `{own}` spends `{name}`; keep [usage.{name}]"));
                *usage = Arc::clone(self.policy.settings.usage_named(name).ok_or_else(lost)?);
            }
            tiers.push(tier);
        }
        match tiers.iter().find(|tier| !self.has_bodies && tier.reads_body()) {
            None => Ok(policy),
            Some(tier) => Err(Error::setup(format!(
                "tier `{}` reads a `body:` part, which the layer can't. Use `attr:NAME` and put \
                 the value in the request's `penstock::Attrs`, or supply bodies yourself after \
                 `LimiterBuilder::with_bodies`",
                tier.name
            ))),
        }
    }
}

pub(super) struct Rules {
    pub core: Arc<Core>,
    pub policy: Arc<Policy>,
    pub tiers: Vec<Arc<LiveTier>>,
    by_name: HashMap<String, Arc<LiveTier>>,
    pub trie: Trie<Rule>,
    /// The tiers that have no `routes` and aren't `manual`.
    pub everywhere: Vec<usize>,
    /// The tiers that the application has asked for by name, in the order of asking.
    pub attached: Vec<Arc<LiveTier>>,
    pub preflight: Option<Arc<LiveTier>>,
    /// By [`Rule::label`]; the first is `other`.
    pub route_metrics: Vec<Arc<RouteMetrics>>,
    /// Every key that a ban could name and any request could carry.
    pub bannable: Vec<KeySpec>,
    pub keyed_headers: KeyedHeaders,
    pub tokens: Tokens,
    pub reads_host: bool,
    /// Whether any tier has `ban_for`, and `notify_at`.
    pub bans_by_itself: bool,
    pub notifies: bool,
    pub has_max_wait: bool,
    /// Tells those who wait under these rules of a reload.
    pub is_replaced: AtomicBool,
    /// Whether an address alone can't tell all that refuses a client.
    pub notes_refusals: bool,
}

/// Why a pattern is in the policy.
pub(super) struct Rule {
    pub role: Role,
    pub specificity: (u128, bool, bool),
    pub label: usize,
    /// Whether any tier's `route` key part may take this pattern. A label's or a shadow tier's
    /// must not change how others count.
    pub is_shared: bool,
    pub override_search: OverrideSearch,
}

/// Where a `POST` to a pattern's path is searched for a method override.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OverrideSearch {
    /// The method changes nothing.
    Nowhere,
    Head,
    /// A tier names the path under another method.
    HeadAndBody,
}

impl OverrideSearch {
    fn of(pattern: &RoutePattern, role: Role, settings: &Settings) -> Self {
        match role {
            _ if !settings.routing.method_override || pattern.methods().is_empty() => Self::Nowhere,
            Role::Label => Self::Nowhere,
            Role::Route { .. } | Role::Cost { .. } if !pattern.allows(&Method::POST) => {
                Self::HeadAndBody
            }
            _ => Self::Head,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// `nth` is its place among the tier's `routes`.
    Route {
        tier: usize,
        nth: usize,
    },
    Except {
        tier: usize,
    },
    Cost {
        tier: usize,
        units: u32,
    },
    Exempt,
    Label,
}

impl Role {
    pub(super) fn tier(self) -> Option<usize> {
        match self {
            Self::Route { tier, .. } | Self::Except { tier } | Self::Cost { tier, .. } => {
                Some(tier)
            }
            Self::Exempt | Self::Label => None,
        }
    }
}

impl Rules {
    pub(super) fn new(setup: &Setup, tokens: Tokens, core: &Arc<Core>) -> Result<Self, Error> {
        let (policy, metrics) = (setup.whole_policy()?, &core.metrics);
        let settings = &policy.settings;
        for tier in &settings.tiers {
            core.store.check_keeps(tier).map_err(Error::setup)?;
        }
        let mut trie = Trie::default();
        let mut route_metrics = vec![metrics.route("other")];
        for (pattern, role) in patterns(settings) {
            let label = route_metrics.len();
            route_metrics.push(metrics.route(pattern.path()));
            let is_shared =
                role.tier().map_or(role == Role::Exempt, |tier| !settings.tiers[tier].shadow);
            let specificity = pattern.specificity();
            let override_search = OverrideSearch::of(pattern, role, settings);
            trie.insert(pattern, Rule { role, specificity, label, is_shared, override_search });
        }
        let live = |(index, tier)| LiveTier::new(index, tier, core);
        let tiers: Vec<_> = settings.tiers.iter().cloned().enumerate().map(live).collect();
        let by_name: HashMap<_, _> =
            tiers.iter().map(|tier| (tier.settings().name.clone(), Arc::clone(tier))).collect();
        let attached = setup.attached.iter().map(|name| {
            by_name.get(name).cloned().ok_or_else(|| Error::UnknownTier { name: name.clone() })
        });
        let is_everywhere =
            |tier: &&Arc<LiveTier>| tier.settings().routes.is_empty() && !tier.settings().manual;
        Ok(Self {
            core: Arc::clone(core),
            trie,
            everywhere: tiers.iter().filter(is_everywhere).map(|tier| tier.index).collect(),
            attached: attached.collect::<Result<_, _>>()?,
            preflight: preflight_tier(settings).map(|tier| live((tiers.len(), tier))),
            route_metrics,
            bannable: bannable_keys(settings),
            keyed_headers: keyed_headers(settings),
            tokens,
            reads_host: settings.tiers.iter().any(|tier| !tier.hosts.is_empty()),
            bans_by_itself: settings.tiers.iter().any(|tier| tier.ban_for.is_some()),
            notifies: settings.tiers.iter().any(|tier| !tier.notify_at.is_empty()),
            has_max_wait: settings.tiers.iter().any(|tier| tier.max_wait.is_some()),
            is_replaced: false.into(),
            notes_refusals: (settings.tiers.iter())
                .any(|it| !it.key.is_address() || it.plan_from.is_some()),
            tiers,
            by_name,
            policy: Arc::new(policy),
        })
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.policy.settings
    }

    pub(super) fn tier_named(&self, name: &str) -> Option<&Arc<LiveTier>> {
        self.by_name.get(name)
    }
}

pub(super) fn no_such_tier(name: &str) -> String {
    format!("the policy has no tier named {name:?}")
}

fn patterns(settings: &Settings) -> impl Iterator<Item = (&RoutePattern, Role)> {
    let of_tiers = settings.tiers.iter().enumerate().flat_map(|(tier, own)| {
        let routes =
            own.routes.iter().enumerate().map(move |(nth, p)| (p, Role::Route { tier, nth }));
        let except = own.except.iter().map(move |pattern| (pattern, Role::Except { tier }));
        let costs = own.costs.iter().map(move |(p, units)| (p, Role::Cost { tier, units: *units }));
        routes.chain(except).chain(costs)
    });
    of_tiers
        .chain(settings.exempt.routes.iter().map(|pattern| (pattern, Role::Exempt)))
        .chain(settings.metrics.routes.iter().map(|pattern| (pattern, Role::Label)))
}

fn preflight_tier(settings: &Settings) -> Option<TierSettings> {
    (!settings.response.cors_origins.is_empty()).then(|| TierSettings {
        on_store_error: settings.store.on_error,
        ..TierSettings::new(
            PREFLIGHT_TIER,
            Limit::Units(PREFLIGHTS_PER_MINUTE),
            Window::Span(60_000),
        )
    })
}

/// A key's `route` and `param:` parts have values only in their own tier, unless they are all of it.
fn bannable_keys(settings: &Settings) -> Vec<KeySpec> {
    let mut keys = vec![KeySpec::address()];
    for tier in &settings.tiers {
        let is_all_places = tier.key.parts().iter().all(KeyPart::is_place);
        let is_anywhere = |part: &KeyPart| {
            !matches!(part.source, Source::Body(_)) && (is_all_places || !part.is_place())
        };
        for key in tier.key.subjects().filter(|key| key.parts().iter().all(is_anywhere)) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }
    keys
}

/// A shadow tier must not change what happens to a request.
fn keyed_headers(settings: &Settings) -> KeyedHeaders {
    let enforced = settings.tiers.iter().filter(|tier| !tier.shadow);
    let parts = || enforced.clone().flat_map(TierSettings::parts);
    let reads_token = parts().any(|part| matches!(part.source, Source::Jwt(_)));
    let places = settings.jwt.iter().filter(|_| reads_token).flat_map(|jwt| &jwt.from);
    KeyedHeaders::new(parts().chain(places))
}
