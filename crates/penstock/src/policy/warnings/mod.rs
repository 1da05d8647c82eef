//! Likely mistakes in a valid policy. Each has a lasting code, and an entry in `docs/testing.md`.

mod keys;
mod plans;
mod routes;
mod tables;

pub(super) use self::tables::check as in_tables;
pub use self::tables::{every_address, weak_secret};
use super::parse::kind::{Kind, choice, word_for};
use super::parse::{Diagnostic, Node};
use super::settings::{Settings, TierSettings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mistake {
    MintableKey,
    ClientChosenPlan,
    VictimLockout,
    NoTiers,
    UnreachableRoute,
    LooserThanGeneral,
    MissingParam,
    CostExceedsPlan,
    UnusedSetting,
    EveryAddress,
    WeakSecret,
    PlainJwks,
    BodyNotJson,
    MisspelledPlan,
}

const CODES: &[(&str, Mistake)] = &[
    ("mintable-key", Mistake::MintableKey),
    ("client-chosen-plan", Mistake::ClientChosenPlan),
    ("victim-lockout", Mistake::VictimLockout),
    ("no-tiers", Mistake::NoTiers),
    ("unreachable-route", Mistake::UnreachableRoute),
    ("looser-than-general", Mistake::LooserThanGeneral),
    ("missing-param", Mistake::MissingParam),
    ("cost-exceeds-plan", Mistake::CostExceedsPlan),
    ("unused-setting", Mistake::UnusedSetting),
    ("every-address", Mistake::EveryAddress),
    ("weak-secret", Mistake::WeakSecret),
    ("plain-jwks", Mistake::PlainJwks),
    ("body-not-json", Mistake::BodyNotJson),
    ("misspelled-plan", Mistake::MisspelledPlan),
];

/// Warnings that have become errors. A policy may still list them, which silences nothing.
const RETIRED_CODES: [&str; 3] = ["empty-routes", "any-audience", "quota-in-memory"];

/// An item of `silence_warnings`.
pub(super) fn code() -> Kind<Option<Mistake>> {
    let Kind { shape, parse } = choice(CODES);
    Kind::new(shape, move |text| {
        let word = text.to_ascii_lowercase().replace(['_', ' '], "-");
        if RETIRED_CODES.contains(&word.as_str()) { Ok(None) } else { parse(text).map(Some) }
    })
}

/// A mistake, the key that it is about, and the problem with its fix after `; `.
pub type FoundMistake = (Mistake, &'static str, String);

/// The mistakes that leave a policy with no limit where it seems to have one.
pub(super) fn errors<'a>(
    settings: &'a Settings,
    document: &'a Node,
    silenced: &'a [Mistake],
) -> impl Iterator<Item = Diagnostic> + 'a {
    let heard = tiers(settings, document).filter(|_| !silenced.contains(&Mistake::MintableKey));
    heard.filter_map(|(tier, node)| {
        Some(in_tier(tier, node, "key", keys::displaces_its_guard(tier, settings)?))
    })
}

fn tiers<'a>(
    settings: &'a Settings,
    document: &'a Node,
) -> impl Iterator<Item = (&'a TierSettings, &'a Node)> {
    let nodes = document.entry("tier").map(|entry| entry.node.items()).unwrap_or_default();
    settings.tiers.iter().zip(nodes)
}

fn in_tier(tier: &TierSettings, node: &Node, key: &str, message: String) -> Diagnostic {
    Diagnostic::new(node.place_of(key), format!("tier `{}`, {key}", tier.name), message)
}

/// Lazy, since a report shows only the first few.
pub(super) fn find<'a>(
    settings: &'a Settings,
    in_tables: Vec<FoundMistake>,
    document: &'a Node,
    silenced: &'a [Mistake],
) -> impl Iterator<Item = (&'static str, Diagnostic)> + 'a {
    let in_tables = in_tables.into_iter().map(|(mistake, key, message)| {
        (mistake, Diagnostic::new(document.place_of(key), key, message))
    });
    let plan_names = plans::PlanNames::of(&settings.tiers);
    let in_tiers = tiers(settings, document).flat_map(move |(tier, node)| {
        let found = [
            keys::mintable(tier, settings),
            keys::chosen_plan(tier),
            plan_names.misspelled(tier),
            keys::lockout(tier),
            keys::missing_param(tier),
            keys::unused(tier),
            routes::unreachable(tier, settings),
            routes::idle_pattern(tier),
            routes::looser_than_general(tier, settings),
            routes::unaffordable(tier),
            tables::body_not_json("refusal_body", tier.refusal_body.as_deref(), settings),
        ];
        found
            .into_iter()
            .flatten()
            .map(|(mistake, key, message)| (mistake, in_tier(tier, node, key, message)))
    });
    let heard = in_tables.chain(in_tiers).filter(|(mistake, _)| !silenced.contains(mistake));
    heard.map(|(mistake, finding)| (word_for(CODES, &mistake), finding))
}
