//! What a server says of its version and its memory.

use std::collections::HashMap;

use redis::{RedisResult, Value};

use crate::store::redis::connection::RedisConnection;
use crate::store::report::finding::Finding;
use crate::store::report::finding::Severity::{Fine, Unknown, Warning};

/// Fields of `INFO`. Hosts leave some out, and a user may not be allowed any.
pub(super) struct ServerInfo(HashMap<String, String>);

impl ServerInfo {
    pub(super) async fn read(connection: &mut RedisConnection) -> RedisResult<Self> {
        let text: String = unless_refused(redis::cmd("INFO").query_async(connection).await)?;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        let mut fields: HashMap<_, _> = fields.map(|(name, it)| (name.into(), it.into())).collect();
        if fields.is_empty() {
            // After Redis 6.0 it needs no permission.
            let hello = redis::cmd("HELLO").arg(2).query_async(connection).await;
            let hello: HashMap<String, Value> = unless_refused(hello)?;
            let text = |name| redis::from_redis_value_ref::<String>(hello.get(name)?).ok();
            fields.extend(
                text("server")
                    .zip(text("version"))
                    .map(|(server, version)| (format!("{server}_version"), version)),
            );
        }
        Ok(Self(fields))
    }

    pub(super) fn version(&self) -> Finding {
        match (self.0.get("valkey_version"), self.0.get("redis_version")) {
            (Some(version), _) => Fine.of(format!("Valkey {version}")),
            (_, Some(version)) => Fine.of(format!("Redis {version}")),
            _ => Unknown.of("it does not tell its version"),
        }
    }

    pub(super) fn memory(&self) -> Vec<Finding> {
        let bytes = |name| self.0.get(name)?.parse::<u64>().ok();
        let mut findings = vec![self.eviction(bytes("maxmemory") == Some(0))];
        if let (Some(used), Some(most @ 1..)) = (bytes("used_memory"), bytes("maxmemory"))
            && used > most / 10 * 9
        {
            let warning = Warning.of("over 90% of maxmemory is in use");
            findings.push(warning.fix("raise maxmemory, with room for a flood of new keys"));
        }
        findings
    }

    fn eviction(&self, is_unlimited: bool) -> Finding {
        let Some(policy) = self.0.get("maxmemory_policy") else {
            return Unknown
                .of("it does not tell its maxmemory-policy")
                .fix("give the user +info, or see in the host's console that it is noeviction");
        };
        let text = format!("maxmemory-policy is {policy}");
        let risk = match policy.as_str() {
            "noeviction" | "volatile-random" => return Fine.of(text),
            _ if is_unlimited => return Fine.of(format!("{text}, but there is no maxmemory")),
            all if all.starts_with("allkeys") => "counters, bans, overrides and plans can be lost",
            _ => "a client can have its own counter evicted",
        };
        Warning
            .of(format!("{text}, so once Redis is full {risk}"))
            .fix("set it to noeviction; where the host fixes it, keep well under the memory limit")
    }
}

fn unless_refused<T: Default>(reply: RedisResult<T>) -> RedisResult<T> {
    reply.or_else(|error| if error.is_io_error() { Err(error) } else { Ok(T::default()) })
}
