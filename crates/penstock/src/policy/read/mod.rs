//! Every key of a policy: its kind, its help, and what it must agree with.

mod clients;
mod events;
mod jwt;
mod response;
mod store;
mod tier;
mod tier_limits;
mod tier_refusing;
mod usage;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use clients::addresses;
pub(super) use response::{DIALECTS, RESET_FORMS};
pub(super) use store::ON_ERROR;
pub(super) use tier::ON_MISSING_KEY;

use super::diagnostic::{PolicyError, Warning};
use super::host::{Application, HostTables};
use super::parse::kind::{Kind, choice, flag, name, parsed};
use super::parse::{
    CatalogEntry, Diagnostics, Environment, Node, ReadContext, Shape, Table, Value, check_keys,
};
use super::settings::{MetricsSettings, RoutingSettings, Settings, Stacking, TierSettings};
use super::warnings::{self, Mistake};

const MAX_TIERS: usize = 1_000;
const MAX_PATTERNS: usize = 5_000;

pub(super) const STACKINGS: &[(&str, Stacking)] =
    &[("all-or-nothing", Stacking::AllOrNothing), ("in-order", Stacking::InOrder)];

/// The keys that the readers ask for when shown one blank tier and one blank usage.
pub(super) fn catalog<H: HostTables>() -> Vec<CatalogEntry> {
    let (mut document, mut reading) = (Node::default(), in_code("catalog"));
    document.extend("tier", Value::List(vec![Node::default()]));
    document.set("usage.any", Node::default());
    let mut root = Table::new(&mut reading, &document, String::new());
    let (settings, _) = settings(&mut root);
    H::read(&mut root, &settings);
    root.into_catalog()
}

/// For a document that has no file behind it.
pub(super) fn in_code(name: &str) -> ReadContext<'_> {
    ReadContext {
        environment: Environment::default(),
        folder: Path::new(""),
        report: Diagnostics::new(name, ""),
    }
}

pub(super) fn document<H: HostTables>(
    document: &Node,
    mut reading: ReadContext<'_>,
) -> Result<(Settings, Vec<Warning>, H), PolicyError> {
    check_keys(document, &catalog::<H>(), &mut reading.report);
    let mut root = Table::new(&mut reading, document, String::new());
    let (settings, silenced) = settings(&mut root);
    let host = H::read(&mut root, &settings);
    reading.report.verdict()?;
    for finding in warnings::errors(&settings, document, &silenced) {
        reading.report.error(|| finding);
    }
    reading.report.verdict()?;
    let mut found = warnings::in_tables(&settings, host.serves_gateways());
    found.extend(host.mistakes());
    let warnings = reading.report.warnings(warnings::find(&settings, found, document, &silenced));
    Ok((settings, warnings, host))
}

/// Reads one tier that is to run beside those of `settings`.
pub(super) fn lone_tier(
    node: &Node,
    environment: Environment,
    settings: &Settings,
) -> Result<TierSettings, PolicyError> {
    let mut reading = ReadContext { environment, ..in_code("the tier") };
    let of_policy = catalog::<Application>().into_iter().find(|key| key.name == "tier");
    if let Some(CatalogEntry { shape: Shape::Tables(keys), .. }) = of_policy {
        check_keys(node, &keys, &mut reading.report);
    }
    let tier = tier::read(&mut Table::new(&mut reading, node, String::new()), settings);
    reading.report.verdict().map(|()| tier)
}

fn settings(root: &mut Table<'_, '_>) -> (Settings, Vec<Mistake>) {
    let help = "How a request pays when several tiers apply. Default: all-or-nothing.";
    let stacking = root.one("stacking", choice(STACKINGS), help).unwrap_or_default();
    let help = "Codes of warnings that you have considered and don't want again.";
    let silenced = root.list("silence_warnings", warnings::code(), help).unwrap_or_default();
    let mut settings = Settings {
        stacking,
        routing: routing(root),
        usage: usage::read(root),
        tiers: Vec::new(),
        exempt: root.table("exempt", clients::exempt, "Requests that skip every tier."),
        clients: root.table("clients", clients::read, "How a client's address is found."),
        jwt: root.table("jwt", jwt::read, "How bearer tokens are verified for `jwt:` key parts."),
        response: root.table("response", response::read, "Limit headers and refusals."),
        store: root.table("store", store::read, "Where counters live."),
        metrics: root.table("metrics", metrics, "Prometheus metrics."),
        events: root.table("events", events::read, "Where bans, blocks and notices are posted."),
    };
    settings.tiers = tiers(root, &settings);

    let in_tier = |tier: &TierSettings| tier.routes.len() + tier.except.len() + tier.costs.len();
    let elsewhere = settings.exempt.routes.len() + settings.metrics.routes.len();
    let patterns = settings.tiers.iter().map(in_tier).sum::<usize>() + elsewhere;
    if patterns > MAX_PATTERNS {
        let fix =
            format!("a policy holds at most {MAX_PATTERNS}, so join some with `:name` or `/*`");
        root.refuse("tier", format!("there are {patterns} route patterns; {fix}"));
    }
    (settings, silenced.into_iter().flatten().collect())
}

fn routing(root: &mut Table<'_, '_>) -> RoutingSettings {
    let mut routing = RoutingSettings::default();
    let help = "/login.json also pays in the tiers whose routes name /login. Default: true.";
    root.set(&mut routing.format_suffix, "format_suffix", flag(), help);
    let help = "A POST with X-HTTP-Method-Override or _method also pays in the tiers of that \
                method. Default: true.";
    root.set(&mut routing.method_override, "method_override", flag(), help);
    routing
}

fn tiers(root: &mut Table<'_, '_>, settings: &Settings) -> Vec<TierSettings> {
    let (mut tiers, mut names) = (Vec::new(), HashSet::new());
    let read = |table: &mut Table<'_, '_>| {
        let tier = tier::read(table, settings);
        if !tier.name.is_empty() && !names.insert(tier.name.clone()) {
            table.refuse("name", "an earlier tier has this name; give each tier its own");
        }
        tiers.push(tier);
    };
    root.tables("tier", MAX_TIERS, read, "One limit, and the requests that it applies to.");
    tiers
}

fn metrics(table: &mut Table<'_, '_>) -> MetricsSettings {
    let mut metrics = MetricsSettings::default();
    let prefix = name("_").then(|prefix| match prefix.starts_with(|c: char| c.is_ascii_digit()) {
        true => Err("a metric's name can't start with a digit; put a letter first".to_owned()),
        false => Ok(prefix),
    });
    table.set(
        &mut metrics.prefix,
        "prefix",
        prefix,
        "Starts every metric's name. Default: penstock.",
    );
    let help = "Further route patterns, used only as labels.";
    metrics.routes = table.list("routes", parsed(), help).unwrap_or_default();
    metrics
}

/// The path of a file that exists.
pub fn file(table: &Table<'_, '_>) -> Kind<PathBuf> {
    let folder = table.folder().to_owned();
    Kind::new(Shape::Text, move |text| {
        if text.contains("-----BEGIN") {
            return Err("this is a file's content; save it, and give the file's path".to_owned());
        }
        let path = folder.join(text);
        let problem = match path.metadata() {
            Ok(found) if !found.is_dir() => return Ok(path),
            Ok(_) => "it is a folder".to_owned(),
            Err(error) => error.to_string(),
        };
        let start = std::path::absolute(folder.join(".")).unwrap_or_default();
        Err(format!(
            "can't read `{text}`: {problem}; a relative path starts at {}",
            start.display()
        ))
    })
}
