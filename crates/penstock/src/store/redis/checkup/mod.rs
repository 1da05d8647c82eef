//! Tries Redis as a node would use it, and stores nothing.

mod neighbours;
mod permissions;
mod server_info;

use std::time::Duration;

use futures_util::future::join_all;
use redis::RedisResult;
use tokio::time::Instant;

use self::server_info::ServerInfo;
use super::connection::{Address, RedisConnection, Topology};
use super::context::{RedisContext, default_timeout};
use super::dispatch::{Discovery, RedisSession};
use super::script::slot_of_controls;
use crate::policy::StoreSettings;
use crate::store::error::StoreError;
use crate::store::report::finding::Finding;
use crate::store::report::finding::Severity::{Error, Fine, Warning};
use crate::time::Clock;

const ROUND_TRIPS: usize = 5;
/// For each step.
const PATIENCE: Duration = Duration::from_secs(5);

/// Pieces of an error's text, and the way out.
const FIXES: [(&[&str], &str); 10] = [
    (
        &["WRONGPASS", "NOAUTH", "invalid username-password", "Authentication required", "AUTH "],
        "give the right login in store.url, or in store.username and store.password",
    ),
    (
        &["unknown command 'SENTINEL", "unknown command `SENTINEL"],
        "name the sentinels in store.url, or take +sentinel out",
    ),
    (&["'sentinel"], "on each sentinel, give the user +sentinel|get-master-addr-by-name"),
    (&["'cluster"], "give the user +cluster|slots"),
    (&["cluster support disabled"], "take +cluster out of store.url"),
    (&["DB index"], "name a database that the server has in store.url, such as /0"),
    (&["read only"], "name the primary in store.url, not a replica"),
    (&["maxmemory"], "raise maxmemory, or free some memory"),
    (
        &["Connection refused", "lookup", "unreachable", "No route"],
        "check the host and port in store.url, and that this machine may reach them",
    ),
    // A server without TLS takes the handshake for an unfinished command.
    (
        &["no reply within"],
        "check the host and port in store.url, that this machine may reach them, and that the \
         server has TLS if the URL starts with rediss",
    ),
];

/// What one master showed.
struct ServerFindings {
    info: ServerInfo,
    round_trip: Duration,
    faults: Vec<Finding>,
}

pub(super) async fn examine(settings: &StoreSettings) -> Vec<Finding> {
    findings(settings).await.unwrap_or_else(|error| vec![failure(&error)])
}

async fn findings(settings: &StoreSettings) -> Result<Vec<Finding>, StoreError> {
    let patient = StoreSettings { timeout: Some(PATIENCE), ..settings.clone() };
    let context = RedisContext::new(&patient, Clock::default())?;
    let mut masters = Discovery::new(&context).masters().await?;
    let of_controls =
        masters.iter().find(|(slots, _)| slots.contains(&slot_of_controls())).cloned();
    masters.sort_by_cached_key(|(_, address)| address.to_string());
    masters.dedup_by(|(_, one), (_, other)| one == other);
    let surveys = masters
        .iter()
        .map(|(slots, address)| survey(&context, settings, address, context.layout.probe(slots)));
    let (mut reached, mut faults) = (Vec::new(), Vec::new());
    for result in join_all(surveys).await {
        match result {
            Ok(survey) => reached.push(survey),
            Err(error) => faults.push(failure(&error)),
        }
    }
    let Some(slowest) = reached.iter().map(|survey| survey.round_trip).max() else {
        return Ok(faults);
    };

    let addresses: Vec<_> = masters.iter().map(|(_, address)| address).collect();
    let mut all: Vec<_> = reached.iter().map(|survey| survey.info.version()).collect();
    all.push(Fine.of(topology(&context, &addresses)));
    all.extend(context.target.tls.as_ref().map(|tls| encryption(tls.verifies)));
    all.push(distance(slowest, settings));
    faults.extend(reached.iter().flat_map(|survey| survey.faults.clone()));
    if faults.is_empty() {
        all.push(Fine.of("it runs the scripts, takes writes and allows every command needed"));
        if let Some((_, master)) = of_controls {
            let nodes = neighbours::list(&context, &settings.prefix, &master).await;
            all.extend(nodes.unwrap_or_else(|error| vec![failure(&error)]));
        }
    }
    all.append(&mut faults);
    all.extend(reached.iter().flat_map(|survey| survey.info.memory()));
    Ok(without_repeats(all))
}

async fn survey(
    context: &RedisContext,
    settings: &StoreSettings,
    address: &Address,
    probe_key: String,
) -> Result<ServerFindings, StoreError> {
    let target = &context.target;
    let mut connection = address.within(PATIENCE, target.connect(address, &target.login)).await?;
    let timing = async {
        round_trip(&mut connection, &probe_key).await.map_err(|it| target.explain_greeting(it))
    };
    let round_trip = address.within(PATIENCE, timing).await?;
    let trying = permissions::missing(context, &settings.prefix, &mut connection, &probe_key);
    let mut faults = address.within(PATIENCE, trying).await?;
    let info = address.within(PATIENCE, ServerInfo::read(&mut connection)).await?;
    if faults.is_empty() {
        let opened = RedisSession::open(context, address, &probe_key).await;
        faults.extend(opened.err().as_ref().map(failure));
    }
    Ok(ServerFindings { info, round_trip, faults })
}

/// The median. A refusal takes as long as any other reply.
async fn round_trip(connection: &mut RedisConnection, probe_key: &str) -> RedisResult<Duration> {
    let mut times = [Duration::ZERO; ROUND_TRIPS];
    for time in &mut times {
        let start = Instant::now();
        match redis::cmd("MGET").arg(probe_key).exec_async(connection).await {
            Err(error) if matches!(error.code(), None | Some("NOAUTH")) => return Err(error),
            _ => *time = start.elapsed(),
        }
    }
    times.sort();
    Ok(times[ROUND_TRIPS / 2])
}

fn topology(context: &RedisContext, masters: &[&Address]) -> String {
    let list = masters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match &context.target.topology {
        Topology::Single if context.is_sharded() => format!("a proxy with shards at {list}"),
        Topology::Single => format!("one server at {list}"),
        Topology::Sentinel { group } => format!("the sentinels' master {group:?} is at {list}"),
        Topology::Cluster => format!("a cluster with masters at {list}"),
    }
}

fn encryption(verifies: bool) -> Finding {
    match verifies {
        true => Fine.of("TLS, with a verified certificate"),
        false => Warning
            .of("TLS, but the certificate is not verified, so whoever is on the way can pose as Redis")
            .fix("if the host publishes its authority, set store.ca_file and store.tls_verify = true"),
    }
}

fn distance(round_trip: Duration, settings: &StoreSettings) -> Finding {
    let text = format!("a round trip takes {:.1} ms", round_trip.as_secs_f64() * 1e3);
    match round_trip * 2 > settings.timeout.unwrap_or(default_timeout(round_trip)) {
        true => Warning
            .of(format!("{text}, over half of store.timeout"))
            .fix("raise store.timeout, or requests will be decided without Redis"),
        false => Fine.of(text),
    }
}

fn failure(error: &StoreError) -> Finding {
    let fits = |pieces: &[&str]| pieces.iter().any(|piece| error.0.contains(piece));
    let fix = FIXES.iter().find(|(pieces, _)| fits(pieces));
    Finding { fix: fix.map(|(_, fix)| (*fix).to_owned()), ..Error.of(error) }
}

/// A cluster's masters mostly say the same.
fn without_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept = Vec::new();
    for finding in findings {
        if !kept.contains(&finding) {
            kept.push(finding);
        }
    }
    kept
}
