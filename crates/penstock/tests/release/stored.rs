//! What release 0.2.0 stores: its state file, its export and its keys in Redis.
//!
//! `fill` wrote the samples in `stored/`. Every later release must open them whole, so never replace
//! one. A format that changes on purpose gets new samples beside them.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method};
use penstock::{ControlKind, Effect, Limit, Limiter, ManualClock, Reason, Request, Resolution};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};

const HOUR: Duration = Duration::from_secs(3600);
/// 2023-11-14 22:13:20.250 UTC, and twenty days later.
const NOVEMBER: u64 = 1_700_000_000_250;
const DECEMBER: u64 = NOVEMBER + 20 * 86_400_000;
const ANN: &str = "203.0.113.7";
const SCANNER: &str = "203.0.113.66";
const TIERS: &str = r#"tier = [
  { name = "month", routes = "/month", limit = 10, window = "calendar-month", key = "api-key", plans = { pro = 50, top = 90 } },
  { name = "day", routes = "/day", limit = 10, window = "calendar-day", key = "network", notify_at = [20] },
  { name = "sliding", routes = "/sliding", limit = 10, window = "1h", algorithm = "sliding-window", key = "basic" },
  { name = "bucket", routes = "/bucket", limit = 10, window = "10h", algorithm = "token-bucket" },
  { name = "login", routes = "/login", limit = 1, window = "1m", block_for = "2h", key = ["body:email|email", "ip"] },
  { name = "trap", routes = "/.env", limit = 0, window = "1m", ban_for = "1d" },
]"#;

async fn start(store: &str, clock: &ManualClock) -> Limiter {
    let policy = format!("store = {{ {store} }}\n{TIERS}").parse().unwrap();
    let limiter = Limiter::builder(policy).clock(clock).with_bodies().build().unwrap();
    limiter.started().await;
    limiter
}

/// A request that has a value for every tier's key.
async fn resolve(limiter: &Limiter, from: &str, path: &str) -> Resolution {
    let mut headers = HeaderMap::new();
    headers.insert("x-api-key", HeaderValue::from_static("key-1"));
    headers.insert("authorization", HeaderValue::from_static("Basic YW5uOm9uZQ=="));
    headers.insert("content-type", HeaderValue::from_static("application/json"));
    let request = Request::new(&Method::POST, path, &headers, from.parse::<IpAddr>().unwrap());
    limiter.resolve(&request.body(br#"{"email": "Ann+shop@example.com"}"#)).await
}

async fn fill(store: &str) -> Limiter {
    let clock = ManualClock::at(NOVEMBER);
    let limiter = start(store, &clock).await;
    let _notices_need_a_listener = limiter.on_event(|_| {});
    let send = async |from, path, times| {
        for _ in 0..times {
            drop(resolve(&limiter, from, path).await.spend().await);
        }
        limiter.flush().await;
    };
    send(ANN, "/month", 3).await;
    clock.advance_to(DECEMBER);
    limiter.flush().await;

    let operator = limiter.operator();
    let plan = |name: &str| Effect::Plan(name.into());
    operator.put_with_label("api-key=key-1", plan("pro"), None, "Acme").await.unwrap();
    for (key, effect, term) in [
        ("api-key=key-1", plan("top"), Some(HOUR)),
        ("basic=ann", Effect::Override { tier: "sliding".into(), limit: Limit::Units(7) }, None),
        ("2001:db8::1", Effect::Ban, Some(HOUR)),
        ("192.0.2.1", Effect::Ban, None),
    ] {
        operator.put(key, effect, term).await.unwrap();
    }
    operator.remove("192.0.2.1", ControlKind::Ban).await.unwrap();
    send("192.0.2.1", "/bucket", 1).await;
    operator.reset("192.0.2.1", Some("bucket")).await.unwrap();
    for path in ["/month", "/day", "/sliding", "/bucket", "/login"] {
        send(ANN, path, 2).await;
    }
    send(SCANNER, "/.env", 1).await;
    limiter
}

async fn assert_whole(limiter: &Limiter) {
    let peek = async |from, path| resolve(limiter, from, path).await.peek().await;
    for (path, left) in [("/month", 88), ("/day", 8), ("/sliding", 5), ("/bucket", 8)] {
        assert_eq!(peek(ANN, path).await.remaining(), Some(left), "{path}");
    }
    assert_eq!(peek(ANN, "/login").await.retry_after(), Some(2 * HOUR));
    assert_eq!(peek("2001:db8::2", "/").await.reason(), Reason::Banned);
    assert_eq!(peek("192.0.2.1", "/bucket").await.remaining(), Some(10));

    let operator = limiter.operator();
    let beneath = operator.plans(0, 1).controls.remove(0).beneath.unwrap();
    assert_eq!(beneath.effect, Effect::Plan("pro".into()));
    let mut november = operator.usage("month", "previous").await.unwrap();
    let billed = november.next_page().await.unwrap().unwrap();
    assert_eq!((billed[0].label.as_deref(), billed[0].used), (Some("Acme"), 3));
}

/// An export leaves these out.
async fn assert_automatic_ban(limiter: &Limiter) {
    let ban = limiter.operator().look_up(SCANNER).await.unwrap().ban.unwrap();
    assert_eq!((ban.by_tier.as_deref(), ban.until), (Some("trap"), Some(DECEMBER + 86_400_000)));
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new("tests/release/stored").join(name)).unwrap_or_default()
}

/// Leaves what was written where it can be compared, or become a later release's sample.
fn mismatch(name: &str, written: &[u8]) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, written).unwrap();
    format!("the format has changed: compare {} with the sample", path.display())
}

/// The tables, the version, each control, and the last batch of each tier's counters.
fn rows(file: &Path) -> Option<BTreeMap<String, Vec<u8>>> {
    let database = Database::open(file).ok()?;
    let read = database.begin_read().unwrap();
    let names = read.list_tables().unwrap().map(|table| (table.name().to_owned(), Vec::new()));
    let mut rows: BTreeMap<_, _> = names.collect();
    let meta = read.open_table(TableDefinition::<&str, u64>::new("penstock")).unwrap();
    for (name, number) in meta.iter().unwrap().map(Result::unwrap) {
        rows.insert(name.value().to_owned(), number.value().to_be_bytes().into());
    }
    let controls = read.open_table(TableDefinition::<&str, &str>::new("controls")).unwrap();
    for (name, control) in controls.iter().unwrap().map(Result::unwrap) {
        rows.insert(name.value().to_owned(), control.value().into());
    }
    let counters = TableDefinition::<u64, (&str, &str, &[u8])>::new("counters");
    for (_, batch) in read.open_table(counters).unwrap().iter().unwrap().map(Result::unwrap) {
        let (tier, shape, records) = batch.value();
        rows.insert(format!("{tier} {shape}"), records.into());
    }
    Some(rows)
}

#[tokio::test]
async fn the_state_file_is_written_as_it_was_and_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [written, pinned] = ["written", "pinned"].map(|name| folder.path().join(name));
    let store = |file: &Path| format!("state_file = '{}'", file.display());
    drop(fill(&store(&written)).await);
    fs::write(&pinned, sample("0.2.0.state")).unwrap();
    let bytes = fs::read(&written).unwrap();
    assert!(rows(&written) == rows(&pinned), "{}", mismatch("0.2.0.state", &bytes));
    let limiter = start(&store(&pinned), &ManualClock::at(DECEMBER)).await;
    assert_whole(&limiter).await;
    assert_automatic_ban(&limiter).await;
}

#[tokio::test]
async fn the_export_is_written_as_it_was_and_opens_whole() {
    let (source, pinned) = (fill("state_file = 'off'").await, sample("0.2.0.jsonl"));
    let (mut export, mut written) = (source.operator().export().await.unwrap(), Vec::new());
    while let Some(lines) = export.next_lines().await.unwrap() {
        written.extend(lines);
    }
    assert!(written == pinned, "{}", mismatch("0.2.0.jsonl", &written));

    let limiter = start("state_file = 'off'", &ManualClock::at(DECEMBER)).await;
    let mut import = limiter.operator().import();
    import.read(&pinned).unwrap();
    import.apply().await.unwrap();
    assert_whole(&limiter).await;
}

/// The sample has the commands that make each key, with tabs between percent-encoded words.
#[cfg(feature = "redis")]
mod in_redis {
    use std::collections::BTreeSet;
    use std::time::Instant;

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde_json::Value;
    use testkit::{PATIENCE, Redis};

    use super::*;

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    fn store(redis: &Redis) -> String {
        format!("url = '{}', timeout = '20s', on_error = 'refuse'", redis.url())
    }

    /// Puts constants in place of what differs from one process or release to the next.
    fn steady(key: &str, field: &[u8], value: &[u8]) -> [Vec<u8>; 2] {
        if key.ends_with(":nodes") {
            let mut note: Value = serde_json::from_slice(value).unwrap();
            for name in ["name", "version", "policy"] {
                assert!(note[name].is_string(), "{note}");
                note[name] = name.into();
            }
            assert!(note["seen"].is_u64(), "{note}");
            note["seen"] = DECEMBER.into();
            return ["node".into(), note.to_string().into()];
        }
        match field.starts_with(b"writer ") {
            true => ["writer 0".into(), "1".into()],
            false => [field.into(), value.into()],
        }
    }

    fn dump(redis: &Redis) -> Vec<u8> {
        let (server, mut lines) = (redis.server(), BTreeSet::new());
        for key in server.query::<Vec<String>>("KEYS *") {
            let mut add = |command: &str, words: &[&[u8]]| {
                let words = words.iter().map(|word| format!("\t{}", percent_encode(word, ESCAPED)));
                lines.insert(format!("{command}\t{key}{}\n", words.collect::<String>()));
            };
            let pairs = |command: String| server.query::<Vec<(Vec<u8>, Vec<u8>)>>(&command);
            match &*server.query::<String>(&format!("TYPE {key}")) {
                "string" => add("SET", &[&server.query::<Vec<u8>>(&format!("GET {key}"))]),
                "hash" => pairs(format!("HGETALL {key}")).iter().for_each(|(field, value)| {
                    let [field, value] = steady(&key, field, value);
                    add("HSET", &[&field, &value]);
                }),
                "zset" => (pairs(format!("ZRANGE {key} 0 -1 WITHSCORES")).iter())
                    .for_each(|(member, score)| add("ZADD", &[score, member])),
                _ => {
                    for entry in server.query::<Vec<redis::Value>>(&format!("XRANGE {key} - +")) {
                        let (_, change): (String, Vec<Vec<u8>>) =
                            redis::from_redis_value(entry).unwrap();
                        add("XADD", &[b"*", &change[0], &change[1]]);
                    }
                }
            }
        }
        lines.into_iter().collect::<String>().into()
    }

    #[tokio::test]
    #[ignore = "needs redis"]
    async fn the_keys_are_written_as_they_were() {
        let redis = Redis::single();
        let limiter = fill(&store(&redis)).await;
        let give_up = Instant::now() + PATIENCE;
        // Bans, notices and the index of refusals follow their requests.
        while dump(&redis) != sample("0.2.0.redis") {
            assert!(Instant::now() < give_up, "{}", mismatch("0.2.0.redis", &dump(&redis)));
            tokio::time::sleep(Duration::from_millis(100)).await;
            limiter.flush().await;
        }
    }

    #[tokio::test]
    #[ignore = "needs redis"]
    async fn the_keys_open_whole() {
        let redis = Redis::single();
        let mut connection = redis.server().connect().unwrap();
        for line in String::from_utf8(sample("0.2.0.redis")).unwrap().lines() {
            let mut command = redis::Cmd::new();
            for word in line.split('\t') {
                command.arg(percent_decode_str(word).collect::<Vec<u8>>());
            }
            command.exec(&mut connection).unwrap();
        }
        let limiter = start(&store(&redis), &ManualClock::at(DECEMBER)).await;
        let operator = limiter.operator();
        // Only the index of refusals leads from one part of a key to its counter.
        let found = operator.look_up("body:email=ann@example.com").await.unwrap();
        assert_eq!(found.counters[0].retry_after, Some(2 * HOUR));
        let history = operator.history(1, None).await.unwrap();
        assert_eq!(history.tiers[4].top_addresses[0].key, ANN);
        assert!(operator.nodes().await.unwrap().iter().any(|node| node.name == "name"));
        assert_whole(&limiter).await;
        assert_automatic_ban(&limiter).await;
    }
}
