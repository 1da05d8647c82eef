//! `[[tier]]`: what changes its limit or a request's price, and whether the sums can work.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use crate::policy::parse::kind::{Kind, limit, number, parsed, text};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{Algorithm, Limit, TierSettings};
use crate::request::WrittenKey;

pub(super) fn read(table: &mut Table<'_, '_>, tier: &mut TierSettings, ipv6_prefix: u8) {
    let units = || number(1..=u32::MAX.into());
    let help = "The capacity of a token-bucket. It scales with a plan or override. Default: limit.";
    tier.burst = table.one("burst", units(), help);

    let help = "Plan names and their limits.";
    for (plan, limit, place) in table.map("plans", (text(), limit()), help) {
        if tier.plans.insert(plan, limit).is_some() {
            table.refuse_at(place, "plans", "this plan is listed twice; keep one");
        }
    }
    overrides(table, tier, ipv6_prefix);
    if table.is_sound() {
        check_burst(table, tier);
    }

    let help = "Route patterns and the units that each request spends. The highest match wins. \
                Default: 1.";
    let costs = table.map("costs", (parsed(), units()), help);
    let most = largest_limit(tier).units().map(|limit| tier.capacity(limit));
    // A tier that refuses everything does so on purpose.
    let most = most.filter(|most| *most > 0 && table.is_sound());
    for (route, cost, place) in costs {
        if let Some(most) = most.filter(|most| cost > *most) {
            let room = if tier.burst.is_some() { "burst" } else { "limit" };
            let problem = format!("a cost of {cost} can never fit a {room} of {most}");
            table.refuse_at(place, "costs", format!("{problem}; lower it, or raise the {room}"));
        }
        tier.costs.push((route, cost));
    }
}

fn overrides(table: &mut Table<'_, '_>, tier: &mut TierSettings, ipv6_prefix: u8) {
    let written = Kind { shape: Shape::Secret, ..parsed::<WrittenKey>() };
    let help =
        "Clients and their own limits. A client is an address, a CIDR, PART=VALUE or id:HEX.";
    let entries = table.map("overrides", (written, limit()), help);
    let (key_is_known, mut networks) = (table.is_sound(), BTreeMap::new());
    let mut spellings = BTreeSet::new();
    for (key, limit, place) in entries {
        let earlier = match (key.network(ipv6_prefix), key.subject_in(&tier.key, ipv6_prefix)) {
            (Some(network @ IpNet::V6(_)), _) => {
                // Two addresses of one client are no mistake while they agree.
                if networks.insert(network, limit).is_some_and(|earlier| earlier != limit) {
                    let problem = format!("an earlier entry names the same client, {network}");
                    let fix = "keep one, or write \"ADDRESS/128\" for a single address";
                    table.refuse_at(place, "overrides", format!("{problem}; {fix}"));
                }
                continue;
            }
            (Some(network), _) => networks.insert(network, limit),
            (_, Some(id)) => {
                // Two spellings of one client are no mistake while they agree.
                let spelling = key.subject_as_written_in(&tier.key, ipv6_prefix).unwrap_or(id);
                let is_new = spellings.insert(spelling);
                tier.key_overrides.insert(id, limit).filter(|earlier| !is_new || *earlier != limit)
            }
            _ if !key_is_known => continue,
            _ => {
                let parts = tier.key.parts().iter().map(|part| format!("{}=VALUE", part.source));
                let form = parts.collect::<Vec<_>>().join("&");
                let fix = format!("write \"{form}\", an address, a CIDR or \"id:HEX\"");
                let message = format!("this doesn't fit the tier's key, {}; {fix}", tier.key);
                table.refuse_at(place, "overrides", message);
                continue;
            }
        };
        if earlier.is_some() {
            table.refuse_at(place, "overrides", "an earlier entry names the same client; keep one");
        }
    }
    tier.address_overrides = networks.into_iter().collect();
}

fn check_burst(table: &mut Table<'_, '_>, tier: &TierSettings) {
    if tier.burst.is_some() && tier.algorithm != Algorithm::TokenBucket {
        let fix = "add `algorithm = \"token-bucket\"`, or remove it";
        return table.refuse("burst", format!("only a token bucket has a burst; {fix}"));
    }
    let inexact = limits(tier)
        .filter_map(|(key, limit)| Some((key, limit.units()?)))
        .find(|(_, limit)| !tier.counts_exactly(*limit));
    if let Some((key, limit)) = inexact {
        let key = if key == "limit" && tier.burst.is_some() { "burst" } else { key };
        let (burst, most) = (tier.capacity(limit), tier.largest_burst());
        let problem = format!("a bucket of {burst} units is too large to count exactly");
        let fix = format!("this window allows {most}, so shorten it or set a smaller burst");
        table.refuse(key, format!("{problem}; {fix}"));
    }
}

fn largest_limit(tier: &TierSettings) -> Limit {
    limits(tier).map(|(_, limit)| limit).fold(tier.limit, Limit::max)
}

/// Every limit that the tier names, with the key that holds it.
fn limits(tier: &TierSettings) -> impl Iterator<Item = (&'static str, Limit)> {
    let by_address = tier.address_overrides.iter().map(|(_, limit)| limit);
    let overrides =
        tier.key_overrides.values().chain(by_address).map(|limit| ("overrides", *limit));
    let plans = tier.plans.values().map(|limit| ("plans", *limit));
    [("limit", tier.limit)].into_iter().chain(plans).chain(overrides)
}
