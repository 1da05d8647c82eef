//! What a change does for its client, in sentences.

use penstock::internal::{self, Source, TierSettings, WrittenKey, parse_network};
use penstock::operator::{ClientReport, CounterReport, Relation, ResetReport};
use penstock::{Effect, Limit};

use super::Node;
use crate::numbers::count;

/// A range with a shorter prefix holds many networks, and is seldom what was meant.
const WIDEST_IPV4: u8 = 16;
const WIDEST_IPV6: u8 = 32;

/// Says how many addresses the key covers, if it is a wide range.
pub(super) fn size_if_wide(key: &str) -> Option<String> {
    let range = key.parse::<WrittenKey>().ok()?.network(128)?;
    let bits = range.max_prefix_len() - range.prefix_len();
    let size = match range.addr().is_ipv4() {
        true => (range.prefix_len() < WIDEST_IPV4).then(|| count(1_u64 << bits))?,
        false => (range.prefix_len() < WIDEST_IPV6).then(|| format!("2^{bits}"))?,
    };
    Some(format!("{range} holds {size} addresses"))
}

/// Call it once the entry is in force. It is `None` where the client can't be looked up.
pub(super) async fn describe(node: &Node, key: &str, effect: &Effect) -> Option<String> {
    let policy = node.limiter.policy();
    let tiers = &internal::settings(&policy).tiers;
    let client = node.operator().look_up(key).await.ok()?;
    let is_address = parse_network(key).is_ok();
    let has_counter = |tier: &&TierSettings| {
        client.counters.iter().any(|it| it.tier == tier.name && it.relation == Relation::Key)
    };
    // An id doesn't tell its parts, but a tier that has counted it does.
    let home = tiers.iter().find(has_counter).filter(|_| key.trim().starts_with("id:"));
    let narrowness = (home.filter(|tier| tier.key.parts().len() > 1))
        .map(|tier| format!("This holds only for that one combination of [{}].", tier.key));
    let takes_plan = |tier: &&TierSettings| {
        client.owners.contains_key(&tier.name)
            && (!is_address || tier.key.parts().iter().any(|part| part.source == Source::Ip))
    };
    let limits: Vec<(&str, Limit)> = match effect {
        Effect::Override { tier, limit } => vec![(tier, *limit)],
        Effect::Plan(plan) => (tiers.iter().filter(takes_plan))
            .filter_map(|tier| Some((&*tier.name, *tier.plans.get(plan)?)))
            .collect(),
        _ => {
            let reach = reach_of_ban(key, home).to_owned();
            return Some([reach].into_iter().chain(narrowness).collect::<Vec<_>>().join(" "));
        }
    };
    let limit_in = |(tier, given): (&str, Limit)| {
        let is_own = |it: &&CounterReport| it.tier == tier && it.relation == Relation::Key;
        match client.counters.iter().find(is_own).map(|counter| counter.limit) {
            Some(limit) if limit != given => {
                format!("{} in {tier}, by another override", units(limit))
            }
            _ => format!("{} in {tier}", units(given)),
        }
    };
    let limits: Vec<String> = limits.into_iter().map(limit_in).collect();
    let is_for_any_key = matches!(effect, Effect::Override { tier, .. } if is_address
        && tiers.iter().any(|it| it.name == *tier && !it.key.is_address()));
    let whose = if is_for_any_key { "The limit of each key that it sends" } else { "Its limit" };
    let first = format!("{whose} is now {}.", limits.join("; "));
    let sentences = [first].into_iter().chain(narrowness).chain(still_refused(&client));
    Some(sentences.collect::<Vec<_>>().join(" "))
}

pub(super) fn of_reset(ResetReport { cleared, client, .. }: &ResetReport) -> String {
    let each = cleared.iter().map(|it| format!("{} ({} used)", it.tier, count(it.used)));
    let mut sentences = vec![match cleared.is_empty() {
        true => "There was nothing to clear.".to_owned(),
        false => format!("Cleared {}.", each.collect::<Vec<_>>().join(", ")),
    }];
    let is_kept = |it: &&CounterReport| {
        it.is_quota && it.used > 0 && it.relation != Relation::Request && !it.refuses()
    };
    let mut kept: Vec<&str> = client.counters.iter().filter(is_kept).map(|it| &*it.tier).collect();
    kept.dedup();
    sentences
        .extend((!kept.is_empty()).then(|| format!("Quotas stay spent: {}.", kept.join(", "))));
    sentences.extend(still_refused(client));
    sentences.join(" ")
}

fn still_refused(client: &ClientReport) -> Vec<String> {
    let refusing = client.counters.iter().filter(|it| it.refuses()).map(|it| match it.relation {
        Relation::Request => format!("{} as {}", it.tier, it.key),
        _ if it.is_quota => format!("the quota {}", it.tier),
        _ => it.tier.clone(),
    });
    let mut refusing: Vec<String> = refusing.collect();
    refusing.dedup();
    let is_banned = client.ban.is_some() || client.counters.iter().any(|it| it.ban.is_some());
    let all = [
        (client.is_denied, "The policy still denies it.".to_owned()),
        (is_banned, "A ban still refuses it.".to_owned()),
        (!refusing.is_empty(), format!("It is still refused in {}.", refusing.join(", "))),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence).collect()
}

fn reach_of_ban(key: &str, home: Option<&TierSettings>) -> &'static str {
    let is_body = |source: &Source| matches!(source, Source::Body(_));
    let needs_body = match key.parse() {
        Ok(WrittenKey::Parts(parts)) => parts.iter().any(|(part, _)| is_body(&part.source)),
        _ => home.is_some_and(|tier| tier.key.parts().iter().any(|part| is_body(&part.source))),
    };
    match needs_body {
        true => "Its requests get 403 on the routes where a tier reads that key.",
        false => "Its requests get 403.",
    }
}

fn units(limit: Limit) -> String {
    limit.units().map_or_else(|| "unlimited".to_owned(), count)
}
