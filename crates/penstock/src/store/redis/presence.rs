//! The nodes that share a prefix, as each has noted itself in Redis. This is a stored format.

use std::time::Duration;

use redis::RedisResult;
use serde::{Deserialize, Serialize};

use super::connection::RedisConnection;
use super::context::RedisContext;
use crate::store::report::node_report::{NodeReport, process_name};
use crate::time::{Clock, Millis};

pub(super) const KEY: &str = "nodes";
pub(super) const HEARTBEAT: Duration = Duration::from_secs(60);
/// A node may miss one heartbeat.
const LAPSES_AFTER: Millis = 150_000;
const SILENT_AFTER: Millis = 75_000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Note {
    pub name: String,
    pub version: String,
    pub policy: String,
    /// On Redis's clock.
    pub seen: Millis,
    #[serde(default)]
    pub problems: Vec<String>,
    #[serde(default)]
    pub only_watches: bool,
}

impl Note {
    pub(super) fn of_this_process() -> Self {
        Self {
            name: process_name(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            policy: String::new(),
            seen: 0,
            problems: Vec::new(),
            only_watches: false,
        }
    }
}

/// The notes in Redis, by their fields.
pub(super) struct Roll {
    pub now: Millis,
    pub present: Vec<(String, Note)>,
    pub lapsed: Vec<String>,
}

impl Roll {
    /// In order of name. `own` is the field of the node that asks.
    pub(super) fn reports(self, own: Option<&str>) -> Vec<NodeReport> {
        let now = self.now;
        let report = |(field, note): (String, Note)| NodeReport {
            name: note.name,
            version: note.version,
            policy: note.policy,
            last_seen: note.seen,
            is_silent: now.saturating_sub(note.seen) > SILENT_AFTER,
            problems: note.problems,
            decides: !note.only_watches,
            is_this_one: own == Some(&*field),
        };
        let mut reports: Vec<_> = self.present.into_iter().map(report).collect();
        reports.sort_by(|one, other| one.name.cmp(&other.name));
        reports
    }
}

/// `connection` leads to the master of the controls' slot.
pub(super) async fn read(
    connection: &mut RedisConnection,
    context: &RedisContext,
) -> RedisResult<Roll> {
    let now = redis_time(connection, &context.clock).await?;
    let key = context.layout.controls(&format!("v1:{KEY}"));
    let fields: Vec<(String, String)> =
        redis::cmd("HGETALL").arg(key).query_async(connection).await?;
    let mut roll = Roll { now, present: Vec::new(), lapsed: Vec::new() };
    for (field, value) in fields {
        match serde_json::from_str::<Note>(&value) {
            Ok(note) if note.seen.abs_diff(now) < LAPSES_AFTER => roll.present.push((field, note)),
            _ => roll.lapsed.push(field),
        }
    }
    Ok(roll)
}

/// The time that all nodes agree on. Our own stands in where it is virtual, or Redis won't tell.
pub(super) async fn redis_time(
    connection: &mut RedisConnection,
    own: &Clock,
) -> RedisResult<Millis> {
    if own.is_virtual() {
        return Ok(own.now().unix);
    }
    match redis::cmd("TIME").query_async::<(u64, u64)>(connection).await {
        Ok((seconds, micros)) => Ok(seconds.saturating_mul(1000).saturating_add(micros / 1000)),
        Err(refusal) if refusal.code().is_some() => Ok(own.now().unix),
        Err(broken) => Err(broken),
    }
}
