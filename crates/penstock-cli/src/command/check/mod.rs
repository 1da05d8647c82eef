//! `penstock check`.

mod connect;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anyhow::ensure;
use penstock::internal::{
    self, Count, Settings, Severity, StateFileSetting, TierSettings, Window, format_duration,
};
use penstock::{Algorithm, Limit, Limiter, ManualClock, Policy, Stacking};
use tabwriter::TabWriter;

use self::connect::Findings;
use super::PolicyArgs;
use crate::config::{ServerSettings, default_state_file};
use crate::connection::tls;
use crate::numbers::counted;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,

    /// Also try Redis, the upstreams and the JWKS. No counter is charged
    #[arg(long)]
    connect: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = args.policy.load()?;
    let (policy, settings) = (&config.policy, config.limits());
    if config.gateway.listen.is_some() {
        config.ensure_gateways_can_enforce()?;
    }
    internal::check_store(&settings.store)?;
    check_tls(&config.server)?;
    offline_limiter(policy)?;

    let mut out = TabWriter::new(io::stdout());
    write_tiers(&mut out, settings)?;
    write_state_file(&mut out, settings, &args.policy.config)?;
    out.flush()?;
    for warning in policy.warnings() {
        writeln!(io::stderr(), "{warning:#}\n")?;
    }
    let (name, mut warnings) = (args.policy.config.display(), policy.warnings().len());
    if args.connect {
        let report = Findings::gather(&config)?;
        let (printed, errors) = (report.print(), report.count(Severity::Error));
        // A reader that has seen enough must not turn a failure into a success.
        ensure!(errors == 0, "{name} is valid, but fails --connect: {}", counted(errors, "error"));
        printed?;
        warnings += report.count(Severity::Warning);
    }
    let tally =
        format!("{}, {}", counted(settings.tiers.len(), "tier"), counted(warnings, "warning"));
    ensure!(!args.strict || warnings == 0, "{name} fails --strict: {tally}");
    Ok(writeln!(io::stdout(), "{name} is valid: {tally}")?)
}

/// The system's authorities are not looked for, since `serve` may run on another machine.
fn check_tls(server: &ServerSettings) -> anyhow::Result<()> {
    if let Some((cert, key)) = server.tls_cert.as_ref().zip(server.tls_key.as_ref()) {
        tls::acceptor(cert, key)?;
    }
    if let Some(file) = &server.upstream_ca_file {
        tls::connector(Some(file))?;
    }
    Ok(())
}

/// Finds what only starting a limiter does, such as a bad JWT key, and calls no server.
pub(super) fn offline_limiter(policy: &Policy) -> anyhow::Result<Limiter> {
    // A limiter on a clock that stands still does no background work, such as fetching a JWKS.
    let clock = ManualClock::at(jiff::Timestamp::now().as_millisecond().cast_unsigned());
    Ok(Limiter::builder(internal::in_memory(policy)).clock(&clock).with_bodies().build()?)
}

fn write_tiers(out: &mut impl Write, settings: &Settings) -> io::Result<()> {
    writeln!(out, "TIER\tLIMIT\tALGORITHM\tKEY\tAPPLIES TO")?;
    for tier in &settings.tiers {
        let (name, algorithm, key) = (&tier.name, tier.algorithm.name(), &tier.key);
        let mut lead = format!("{name}\t{}\t{algorithm}\t{key}", rate(tier, tier.limit));
        for line in scope(tier).into_iter().chain(remarks(tier, settings)) {
            writeln!(out, "{lead}\t{line}")?;
            lead = "\t\t\t".to_owned();
        }
    }
    let stacking = match settings.stacking {
        Stacking::InOrder => "in this order, up to the first that refuses",
        _ => "in all of them or in none",
    };
    writeln!(out, "\nA request that several tiers apply to pays {stacking}.")?;
    if !settings.routing.format_suffix {
        writeln!(out, "format_suffix is off, so /login.json is not taken for /login.")?;
    }
    if !settings.routing.method_override {
        writeln!(out, "method_override is off, so a POST pays only as a POST.")?;
    }
    if !settings.exempt.routes.is_empty() {
        writeln!(out, "Exempt routes: {}", joined(&settings.exempt.routes))?;
    }
    let lists = [("Exempt", &settings.exempt.addresses), ("Denied", &settings.clients.deny)];
    for (title, set) in lists.into_iter().filter(|(_, set)| !set.is_empty()) {
        writeln!(out, "{title} addresses: {}", joined(set.networks()))?;
    }
    if settings.events.url.is_some() {
        let signed = if settings.events.secret.is_some() { "signed" } else { "unsigned" };
        writeln!(out, "Events are posted to events.url, {signed}.")?;
    }
    let store = if settings.store.url.is_some() { "Redis" } else { "memory" };
    writeln!(out, "Counters are kept in {store}.")
}

fn write_state_file(out: &mut impl Write, settings: &Settings, policy: &Path) -> io::Result<()> {
    let (who, file) = match &settings.store.state_file {
        _ if settings.store.url.is_some() => return writeln!(out),
        StateFileSetting::Off => return writeln!(out, "Nothing outlives a restart.\n"),
        StateFileSetting::Named(file) => ("The state file is", Some(file.clone())),
        _ => ("The state file of `penstock serve` is", default_state_file(policy)),
    };
    if let Some(file) = file {
        writeln!(out, "{who} {}.", file.display())?;
    }
    writeln!(out)
}

/// Such as `10 per 60s`.
pub(super) fn rate(tier: &TierSettings, limit: Limit) -> String {
    match (limit.units(), tier.window) {
        (None, _) => "unlimited".to_owned(),
        (Some(units), _) if tier.algorithm == Algorithm::Concurrency => format!("{units} at once"),
        (Some(units), Window::Span(length)) => format!("{units} per {}", format_duration(length)),
        (Some(units), Window::CalendarDay) => format!("{units} per calendar day"),
        (Some(units), Window::CalendarMonth) => format!("{units} per calendar month"),
    }
}

fn scope(tier: &TierSettings) -> Vec<String> {
    let whole = match (tier.manual, tier.fallback) {
        (true, _) => "only where attached in code",
        _ if !tier.routes.is_empty() => {
            return tier.routes.iter().map(ToString::to_string).collect();
        }
        (_, true) => "every request with no tier of its own",
        _ if !tier.when.is_empty() => "every route",
        _ => "every request",
    };
    vec![whole.to_owned()]
}

fn remarks(tier: &TierSettings, settings: &Settings) -> Vec<String> {
    let limit = |limit: &Limit| limit.units().map_or("unlimited".to_owned(), |n| n.to_string());
    let plans =
        tier.plans.iter().map(|(plan, own)| format!("{} {}", plan.escape_debug(), limit(own)));
    let costs = tier.costs.iter().map(|(route, units)| format!("{route} {units}"));
    let statuses = match &tier.count {
        Count::All => &[][..],
        Count::Statuses(ranges) => ranges,
    };
    let range = |&(low, high): &(u16, u16)| {
        if low == high { low.to_string() } else { format!("{low}-{high}") }
    };
    let overrides = tier.key_overrides.len() + tier.address_overrides.len();
    let displaced = settings.tiers.iter().filter(|other| displaces(tier, other));
    let held = |most| format!("{} requests a key for {}", tier.max_waiting, format_duration(most));
    let remarks = [
        ("except", joined(&tier.except)),
        ("on hosts", joined(&tier.hosts)),
        ("when", joined(&tier.when)),
        ("displaces", joined(displaced.map(|other| &other.name))),
        ("burst of", joined(tier.burst)),
        ("costs:", joined(costs)),
        ("spends", joined(tier.spends.as_deref().map(spending))),
        ("counts only statuses", joined(statuses.iter().map(range))),
        ("blocks for", joined(tier.block_for.map(format_duration))),
        ("bans for", joined(tier.ban_for.map(format_duration))),
        ("notifies at", joined(tier.notify_at.iter().map(|percent| format!("{percent}%")))),
        ("holds up to", joined(tier.max_wait.map(held))),
        ("refuses with", joined(Some(tier.status.as_u16()).filter(|&status| status != 429))),
        ("plans:", joined(plans)),
        ("has", joined((overrides > 0).then(|| counted(overrides, "override")))),
        ("shadow:", joined(tier.shadow.then_some("never refuses"))),
        ("hidden:", joined(tier.hidden.then_some("clients see only Retry-After"))),
    ];
    let given = remarks.into_iter().filter(|(_, text)| !text.is_empty());
    given.map(|(label, text)| format!("({label} {text})")).collect()
}

fn spending(usage: &internal::UsageSettings) -> String {
    let (name, from, reserve) = (&usage.name, joined(&usage.from), usage.reserve);
    match usage.unit {
        1 => format!("{name} from {from}, reserving {reserve}"),
        unit => format!("{name} from {from}, reserving {reserve}, in units of {unit}"),
    }
}

fn displaces(tier: &TierSettings, other: &TierSettings) -> bool {
    let meets =
        |route| other.routes.is_empty() || other.routes.iter().any(|its| its.overlaps(route));
    (other.fallback && !other.manual)
        && (tier.displaces_fallback() && !tier.manual)
        && tier.routes.iter().any(meets)
}

/// A long list, such as of denied networks, is cut short.
fn joined(items: impl IntoIterator<Item: Display>) -> String {
    const MOST: usize = 8;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(MOST).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
