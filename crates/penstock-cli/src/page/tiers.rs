//! The sections on tiers: their limits and routes, how they count, and how they stack.

use std::fmt::{self, Formatter};

use penstock::internal::{Count, KeyPart, Source, TierSettings, UsageSettings, Window};
use penstock::{Algorithm, Limit, OnMissingKey, Stacking};

use super::Page;
use super::markdown::{code, list, row, text};
use crate::numbers::{Millis, count, counted};

impl Page {
    pub(super) fn write_tiers(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let has_purposes = self.tiers.iter().any(|tier| tier.description.is_some());
        let columns = if has_purposes { 5 } else { 4 };
        let heading = ["Tier", "Limit", "Counted per", "Applies to", "Purpose"];
        writeln!(
            out,
            "## Limits\n\n{}\n|{}",
            row(heading.into_iter().take(columns)),
            "---|".repeat(columns)
        )?;
        for tier in &self.tiers {
            let key = list(tier.key.parts().iter().map(key_part), "and");
            let purpose = text(tier.description.as_deref().unwrap_or_default());
            let cells = [code(&tier.name), limit(tier, tier.limit), key, self.reach(tier), purpose];
            writeln!(out, "{}", row(cells.iter().map(String::as_str).take(columns)))?;
        }
        self.write_route_notation(out)?;
        if self.has_overrides {
            writeln!(out, "\nSome clients have limits of their own.")?;
        }
        self.write_plans(out)?;
        writeln!(out, "\n## How requests are counted\n")?;
        self.write_algorithms(out)?;
        for tier in &self.tiers {
            let rules = rules(tier);
            if !rules.is_empty() {
                writeln!(out, "- In {}: {}", code(&tier.name), rules.join(" "))?;
            }
        }
        self.write_stacking(out)
    }

    fn reach(&self, tier: &TierSettings) -> String {
        let routes = tier.routes.iter().map(code).collect::<Vec<_>>().join(", ");
        let displacing =
            || self.tiers.iter().filter(|other| other.displaces_fallback() && !other.manual);
        let yields = tier.fallback && displacing().next().is_some();
        let mut reach = match (tier.routes.is_empty(), yields) {
            _ if tier.manual => "Routes whose own documentation names it".to_owned(),
            (true, false) => "Every request".to_owned(),
            (true, true) => "Every request that has no tier of its own".to_owned(),
            (false, false) => routes,
            (false, true) => format!("{routes}, where a request has no tier of its own"),
        };
        if !tier.hosts.is_empty() {
            reach += &format!(", on {}", list(tier.hosts.iter().map(code), "or"));
        }
        if !tier.when.is_empty() {
            reach += &format!(", where {}", list(tier.when.iter().map(code), "and"));
        }
        if !tier.except.is_empty() {
            reach += &format!(", except {}", list(tier.except.iter().map(code), "and"));
        }
        reach
    }

    fn write_route_notation(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let routes = || self.tiers.iter().flat_map(|tier| tier.routes.iter().chain(&tier.except));
        let notes = [
            (
                routes().any(|route| route.param_names().next().is_some()),
                "A name such as `:id` or `{id}` stands for any value.",
            ),
            (
                routes().any(|route| route.path().ends_with('*')),
                "A final `/*` covers the path and all below it.",
            ),
            (
                routes().any(|route| route.methods().is_empty()),
                "A route without a method covers every method.",
            ),
            (
                self.tiers.iter().any(|tier| tier.routes.len() > 1 && !counts_routes_apart(tier)),
                "The routes of one tier share its limit.",
            ),
        ];
        let notes: Vec<_> =
            notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
        if notes.is_empty() { Ok(()) } else { writeln!(out, "\n{}", notes.join(" ")) }
    }

    fn write_plans(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let tiers: Vec<_> = self.tiers.iter().filter(|tier| !tier.plans.is_empty()).collect();
        let mut plans: Vec<&String> = tiers.iter().flat_map(|tier| tier.plans.keys()).collect();
        if plans.is_empty() {
            return Ok(());
        }
        let limits = |plan: &String| {
            tiers
                .iter()
                .map(|tier| *tier.plans.get(plan).unwrap_or(&tier.limit))
                .collect::<Vec<_>>()
        };
        plans.sort_by_cached_key(|&plan| (limits(plan), plan));
        plans.dedup();
        let heading: Vec<String> = ["Plan".to_owned()]
            .into_iter()
            .chain(tiers.iter().map(|tier| code(&tier.name)))
            .collect();
        writeln!(out, "\nOn a plan, these limits take the place of those above.\n")?;
        writeln!(
            out,
            "{}\n|{}",
            row(heading.iter().map(String::as_str)),
            "---|".repeat(heading.len())
        )?;
        for plan in plans {
            let cells = tiers.iter().zip(limits(plan)).map(|(tier, units)| limit(tier, units));
            let cells: Vec<String> = [text(plan)].into_iter().chain(cells).collect();
            writeln!(out, "{}", row(cells.iter().map(String::as_str)))?;
        }
        Ok(())
    }

    fn write_algorithms(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut written = Vec::new();
        for promise in self.tiers.iter().map(promise) {
            if written.contains(&promise) {
                continue;
            }
            written.push(promise);
            let names: Vec<_> = self
                .tiers
                .iter()
                .filter(|tier| self::promise(tier) == promise)
                .map(|tier| code(&tier.name))
                .collect();
            let names = if names.len() == self.tiers.len() {
                "every tier".to_owned()
            } else {
                list(names, "and")
            };
            writeln!(out, "- In {names}, {promise}")?;
        }
        Ok(())
    }

    fn write_stacking(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let pairs = self
            .tiers
            .iter()
            .enumerate()
            .flat_map(|(at, one)| self.tiers[..at].iter().map(move |other| (one, other)));
        let stacking = match (
            pairs.into_iter().any(|(one, other)| may_stack(one, other)),
            self.stacking,
        ) {
            (false, _) => {
                "A request counts in one tier at most, and a refused request does not count."
            }
            (true, Stacking::InOrder) => {
                "Tiers stack: a request must fit every tier that applies to it. They are checked in the order of \
                 the table, and a request that one tier refuses still counts in those before it."
            }
            (true, _) => {
                "Tiers stack: a request must fit every tier that applies to it, and then counts in them all. A \
                 refused request counts in none."
            }
        };
        writeln!(out, "- {stacking}\n")
    }
}

/// Whether one request might be in both tiers.
fn may_stack(one: &TierSettings, other: &TierSettings) -> bool {
    let displaces = |tier: &TierSettings, fallback: &TierSettings| {
        tier.displaces_fallback() && !tier.manual && fallback.fallback
    };
    let share_a_route = one.routes.is_empty()
        || other.routes.is_empty()
        || one.routes.iter().any(|route| other.routes.iter().any(|second| route.overlaps(second)));
    share_a_route && !displaces(one, other) && !displaces(other, one)
}

fn counts_routes_apart(tier: &TierSettings) -> bool {
    tier.key.parts().iter().any(|part| part.source == Source::Route)
}

fn promise(tier: &TierSettings) -> &'static str {
    match (tier.algorithm, tier.window) {
        (Algorithm::Concurrency, _) => "a request holds its place until its response has ended.",
        (Algorithm::TokenBucket, _) => {
            "you may send a burst at once, and requests come back at a steady rate."
        }
        (Algorithm::SlidingWindow, _) => {
            "the window slides: each request comes back one window after you sent it."
        }
        (_, Window::CalendarDay) => "the count starts again at midnight UTC.",
        (_, Window::CalendarMonth) => {
            "the count starts again on the first of each month, at midnight UTC."
        }
        (_, Window::Span(_)) => {
            "a window opens with your first request, and the whole limit comes back when it ends."
        }
    }
}

/// What a tier does beyond counting each request once.
fn rules(tier: &TierSettings) -> Vec<String> {
    let mut rules = Vec::new();
    if !tier.costs.is_empty() {
        let costs = tier
            .costs
            .iter()
            .map(|(route, cost)| format!("{} counts as {}", code(route), requests(*cost)));
        rules.push(format!("{}.", list(costs, "and")));
    }
    if let Some(usage) = &tier.spends {
        let held = match (usage.reads_prompt(), count(usage.reserve)) {
            (true, reserve) => format!(
                "its prompt's estimated size and its cap on output, or {reserve} if it sets none,"
            ),
            (false, reserve) => format!("{reserve} {}", used(usage)),
        };
        rules.push(format!(
            "A request holds {held} while it runs, and then counts what it really used. One that \
             you abandon counts no less than it held."
        ));
        if usage.unit > 1 {
            rules.push(format!("Each is rounded up to a multiple of {}.", count(usage.unit)));
        }
    }
    if let Count::Statuses(ranges) = &tier.count {
        let range = |&(low, high): &(u16, u16)| {
            if low == high { low.to_string() } else { format!("{low} to {high}") }
        };
        rules.push(format!(
            "Only requests answered with status {} count.",
            list(ranges.iter().map(range), "or")
        ));
    }
    if let Some(block) = tier.block_for {
        rules.push(format!("Once refused, you stay refused for at least {}.", duration(block)));
    }
    if let Some(ban) = tier.ban_for {
        rules.push(format!("Once refused, you get 403 on every route for {}.", duration(ban)));
    }
    if let Some(most) = tier.max_wait {
        rules.push(format!(
            "A request that would fit within {} waits for its turn, unless {} wait already.",
            duration(most),
            requests(tier.max_waiting)
        ));
    }
    if tier.status != http::StatusCode::TOO_MANY_REQUESTS {
        rules.push(format!("A refusal has status `{}`.", tier.status));
    }
    let can_lack = |part: &&KeyPart| {
        !part.source.is_inherent() && !matches!(part.source, Source::Attr(_) | Source::Param(_))
    };
    let needed = list(
        tier.key.parts().iter().filter(can_lack).map(|part| format!("the {}", key_part(part))),
        "or",
    );
    match tier.on_missing_key {
        _ if needed.is_empty() => {}
        OnMissingKey::Ip => {
            rules.push(format!("A request without {needed} is counted by its IP address."))
        }
        OnMissingKey::Refuse => rules.push(format!("A request without {needed} gets status 400.")),
        _ => {}
    }
    rules
}

fn limit(tier: &TierSettings, limit: Limit) -> String {
    let Some(units) = limit.units() else { return "Unlimited".to_owned() };
    let window = match tier.window {
        Window::CalendarDay => "calendar day".to_owned(),
        Window::CalendarMonth => "calendar month".to_owned(),
        Window::Span(length) => duration(length).trim_start_matches("1 ").to_owned(),
    };
    let unit = tier.spends.as_ref().map_or(1, |usage| usage.unit);
    let amount = |units: u32| count(u64::from(units).saturating_mul(unit));
    let requests = |units| match &tier.spends {
        Some(usage) => format!("{} {}", amount(units), used(usage)),
        None => requests(units),
    };
    match tier.algorithm {
        Algorithm::Concurrency => format!("{} at once", requests(units)),
        Algorithm::TokenBucket => {
            format!(
                "{} per {window}, in bursts of up to {}",
                requests(units),
                amount(tier.capacity(units))
            )
        }
        _ => format!("{} per {window}", requests(units)),
    }
}

fn key_part(part: &KeyPart) -> String {
    match &part.source {
        Source::Ip => "IP address".to_owned(),
        Source::Network => "network (/24, or /48 in IPv6)".to_owned(),
        Source::Basic => "user name of Basic authentication".to_owned(),
        Source::All => "API, shared by all clients".to_owned(),
        Source::Route => "route".to_owned(),
        Source::Bearer => "bearer token".to_owned(),
        Source::ApiKey => "API key".to_owned(),
        Source::Header(name) => format!("{} header", code(name)),
        Source::Query(name) => format!("{} query parameter", code(name)),
        Source::Cookie(name) => format!("{} cookie", code(name)),
        Source::Param(name) => format!("{} in the path", code(name)),
        Source::Jwt(name) => format!("{} claim of your token", code(name)),
        Source::Body(name) => format!("{} field of the body", code(name)),
        Source::Attr(name) => text(name),
    }
}

fn used(usage: &UsageSettings) -> String {
    if usage.counts_bytes() { "bytes".to_owned() } else { text(&usage.name) }
}

fn requests(number: u32) -> String {
    counted(number, "request")
}

fn duration(length: Millis) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let (unit, name) = units
        .into_iter()
        .find(|(unit, _)| length.is_multiple_of(*unit))
        .unwrap_or((1, "millisecond"));
    counted(length / unit, name)
}
