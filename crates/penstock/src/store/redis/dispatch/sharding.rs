//! Servers behind a plain `redis://` that still keep each script to one slot, as proxies do.

use redis::{RedisError, RedisResult};

use super::discovery::cluster_slots;
use crate::store::redis::connection::{Address, RedisConnection};
use crate::store::redis::context::RedisContext;

pub(super) const CLUSTER_BEHIND_PLAIN_URL: &str =
    "it is part of a cluster, so store.url must start with redis+cluster:// or rediss+cluster://";

/// Proxies word it in their own ways.
pub(super) fn is_cross_slot(error: &RedisError) -> bool {
    error.code() == Some("CROSSSLOT") || error.detail().is_some_and(|it| it.contains("same slot"))
}

/// Notes whether the server is sharded. It takes a script to tell, since a proxy may let other
/// commands span slots.
pub(super) async fn learn(
    context: &RedisContext,
    address: &Address,
    connection: &mut RedisConnection,
    probe_key: &str,
) -> RedisResult<()> {
    let mut question = redis::cmd("EVAL");
    question.arg("return 0").arg(2).arg(probe_key).arg(context.layout.controls("probe"));
    match question.exec_async(connection).await {
        Err(refusal) if is_cross_slot(&refusal) => {}
        Err(error) => return Err(context.target.explain_greeting(error)),
        Ok(()) => return Ok(()),
    }
    // One of several masters would serve some keys, and each of the others would be an outage.
    let owners = cluster_slots(connection, address).await.unwrap_or_default();
    if owners.iter().any(|(_, owner)| *owner != owners[0].1) {
        return Err(std::io::Error::other(CLUSTER_BEHIND_PLAIN_URL).into());
    }
    context.note_sharded();
    Ok(())
}
