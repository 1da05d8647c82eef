//! Keeps each node's snapshot of the controls in step with Redis.
//!
//! A node loads every entry once, and then follows a log of changes. Where the last change that it
//! saw is gone from the log, after a flush, a failover or a long absence, it loads them all again.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::edit;
use super::stored::Entry;
use crate::controls::Controls;
use crate::limiter::{CounterName, Limiter};
use crate::store::{SharedStore, StoreError};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Few enough that neither Redis nor our requests wait long behind a page.
const PAGE: usize = 500;

static PUBLISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/publish.lua")));
static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/read.lua")));

pub(crate) async fn start(limiter: &Limiter) {
    let Some(shared) = limiter.shared_store() else { return };
    let (weak, (loaded, has_loaded)) = (limiter.downgrade(), tokio::sync::oneshot::channel::<()>());
    let mut loaded = Some(loaded);
    shared.spawn(async move {
        while let Some(limiter) = weak.upgrade() {
            let _shown_as_behind = follow(&limiter).await;
            drop((limiter, loaded.take()));
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    });
    // So that no banned client is served just after a start.
    let _tried_once = has_loaded.await;
}

fn invocation(script: &'static Script, shared: &SharedStore) -> ScriptInvocation<'static> {
    script.key(&["v1:entries", "v1:ends", "v1:log"].map(|name| shared.key(name)))
}

/// When this returns, the entries hold on this node as well.
pub(super) async fn publish(
    limiter: &Limiter,
    entries: impl IntoIterator<Item = Entry>,
) -> Result<(), StoreError> {
    let Some(shared) = limiter.shared_store() else { return Ok(()) };
    let mut script = invocation(&PUBLISH, shared);
    script.arg(limiter.clock().now().unix);
    for entry in entries {
        script.arg(entry.encode());
    }
    shared.run::<()>(&script).await?;
    // They are stored, so the next poll brings them if this doesn't.
    let _shown_as_behind = follow(limiter).await;
    Ok(())
}

pub(super) async fn follow(limiter: &Limiter) -> Result<(), StoreError> {
    let Some(shared) = limiter.shared_store() else { return Ok(()) };
    let mut position = limiter.ledger().position.lock().await;
    let result = catch_up(limiter, shared, &mut position).await;
    let was_behind = limiter.ledger().is_behind.swap(result.is_err(), Relaxed);
    // An outage has its own line in the log.
    if let Some(cause) = result.as_ref().err().filter(|_| !was_behind && shared.stats().up) {
        tracing::warn!(%cause, "can't read the bans, overrides and plans, so the last known ones stay");
    }
    result
}

async fn catch_up(
    limiter: &Limiter,
    shared: &SharedStore,
    position: &mut Option<String>,
) -> Result<(), StoreError> {
    loop {
        let Some(seen) = position.as_deref() else {
            *position = Some(load_all(limiter, shared).await?);
            continue;
        };
        let from = if seen.is_empty() { "-" } else { seen };
        let page: Vec<(String, (String, String))> =
            shared.run(invocation(&READ, shared).arg(("log", from, PAGE))).await?;
        let Some((newest, _)) = page.last().filter(|_| page[0].0 == seen) else {
            if page.is_empty() && seen.is_empty() {
                return Ok(());
            }
            *position = None;
            continue;
        };
        let entries =
            page[1..].iter().filter_map(|(_, (field, value))| Entry::decode(field, value));
        edit(limiter, |controls| {
            entries.for_each(|entry| apply(entry, controls, limiter));
            page.len() > 1
        });
        *position = Some(newest.clone());
        if page.len() < PAGE {
            return Ok(());
        }
    }
}

/// Returns the log's newest id from before the load, so that no change during it is missed.
async fn load_all(limiter: &Limiter, shared: &SharedStore) -> Result<String, StoreError> {
    let (mut loaded, mut cursor, mut position) = (Controls::default(), "0".to_owned(), None);
    loop {
        let (newest, next, fields): (String, String, Vec<(String, String)>) =
            shared.run(invocation(&READ, shared).arg(("entries", &cursor, PAGE))).await?;
        let entries = fields.iter().filter_map(|(field, value)| Entry::decode(field, value));
        entries.for_each(|entry| apply(entry, &mut loaded, limiter));
        position.get_or_insert(newest);
        cursor = next;
        if cursor == "0" {
            break;
        }
    }
    edit(limiter, |controls| {
        *controls = loaded;
        true
    });
    Ok(position.unwrap_or_default())
}

fn apply(entry: Entry, controls: &mut Controls, limiter: &Limiter) {
    match entry {
        Entry::Change(change) => controls.apply(change),
        Entry::Reset(counters) => {
            let names =
                counters.iter().map(|(tier, key)| CounterName { tier, key: *key, owner: None });
            limiter.reset_local(&names.collect::<Vec<_>>());
        }
    }
}
