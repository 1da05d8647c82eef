//! Finds what the user may not do, by sending each command in a form that changes nothing.

use redis::{RedisResult, Value};

use crate::store::redis::connection::RedisConnection;
use crate::store::redis::context::RedisContext;
use crate::store::report::finding::Finding;
use crate::store::report::finding::Severity::Error;

/// All that a node sends, itself or in a script. `COUNTER` and `CONTROL` stand for keys that don't
/// exist. Redis checks permissions before it finds that `x` is no number or id.
const COMMANDS: &[&str] = &[
    "eval return 1 COUNTER",
    "evalsha 0000000000000000000000000000000000000000 1 COUNTER",
    "script|load return",
    "time",
    "mget COUNTER",
    "set COUNTER x XX",
    "incrby COUNTER x",
    "setrange COUNTER x x",
    "del COUNTER",
    "get COUNTER",
    "scan x",
    "hdel CONTROL x",
    "hget CONTROL x",
    "hgetall CONTROL",
    "hlen CONTROL",
    "hmget CONTROL x",
    "hscan CONTROL 0",
    "hset CONTROL x x x",
    "pexpire CONTROL 1",
    "xadd CONTROL x x x",
    "xlen CONTROL",
    "xrange CONTROL - +",
    "xread STREAMS CONTROL 0",
    "xrevrange CONTROL + -",
    "zadd CONTROL x x",
    "zrangebyscore CONTROL 0 0",
    "zrem CONTROL x",
];
const CLUSTER_COMMANDS: &[&str] = &["cluster|slots", "asking"];

pub(super) async fn missing(
    context: &RedisContext,
    prefix: &str,
    connection: &mut RedisConnection,
    probe_key: &str,
) -> RedisResult<Vec<Finding>> {
    let control_key = context.layout.controls("probe");
    let commands = COMMANDS.iter().chain(CLUSTER_COMMANDS.iter().filter(|_| context.is_cluster()));
    let mut pipeline = redis::pipe();
    for command in commands.clone() {
        let words = command.split([' ', '|']).map(|word| match word {
            "COUNTER" => probe_key,
            "CONTROL" => &control_key,
            word => word,
        });
        pipeline.add_command(redis::Cmd::new().arg(words.collect::<Vec<_>>()).clone());
    }
    let replies = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await?;

    let (mut denied, mut unknown, mut lacks_keys) = (Vec::new(), Vec::new(), false);
    for (command, reply) in commands.zip(replies) {
        let Value::ServerError(error) = reply else { continue };
        let name = command.split(' ').next().unwrap_or_default();
        match (error.code(), error.details().unwrap_or_default()) {
            ("NOPERM", text) if text.contains("to access") => lacks_keys = true,
            ("NOPERM", _) => denied.push(name),
            // Scripts have another way to the time, a host that moves no slots needs no ASKING, and
            // the log can be polled.
            _ if matches!(name, "time" | "asking" | "xread") => {}
            (_, text) if text.contains("unknown command") => unknown.push(name),
            _ => {}
        }
    }

    let grant = |rules: String| {
        let user = context.target.login.username.as_deref().unwrap_or("default");
        format!("ACL SETUSER {user} {rules}")
    };
    let mut findings = Vec::new();
    if !denied.is_empty() {
        let finding = Error.of(format!("the user may not run {}", denied.join(", ")));
        findings.push(finding.fix(grant(format!("+{}", denied.join(" +")))));
    }
    if lacks_keys {
        let finding = Error.of(format!("the user may not use the keys under {prefix}:"));
        findings.push(finding.fix(grant(format!("~{prefix}:*"))));
    }
    if !unknown.is_empty() {
        let finding = Error.of(format!("the server lacks {}", unknown.join(", ")));
        findings
            .push(finding.fix("use Redis 6.0 or later, with none of these renamed or disabled"));
    }
    Ok(findings)
}
