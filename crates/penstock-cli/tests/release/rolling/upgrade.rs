//! The changelog's upgrade, step by step, on nodes that are under load throughout.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::{fs, thread};

use serde_json::Value;
use testkit::{Output, Redis, Request, Signal, penstock, run, wait_until};

use super::controls::listed;
use super::{Node, Site, Version, from};
use crate::{ADMIN_TOKEN, JWT_SECRET};

const TIERS: [(&str, &str); 3] = [
    (
        "month",
        "routes = '/api', key = 'bearer', limit = 30, window = 'calendar-month', \
         count = 'successes', plans = { pro = 100_000 }",
    ),
    (
        "day",
        "routes = '/api', key = 'bearer', limit = 200_000, window = 'calendar-day', hosts = []",
    ),
    ("login", "limit = 2, window = '1h', count = 'failures', block_for = '2h'"),
];
const ENTRIES: [&str; 7] = [
    r#"PUT plans/bearer=pro {"plan": "pro"}"#,
    r#"PUT plans/bearer=trial {"plan": "pro", "for": "1d"}"#,
    r#"PUT plans/bearer=idle {"plan": "pro"}"#,
    r#"PUT overrides/month/bearer=raised {"limit": 45}"#,
    "PUT bans/bearer=thief",
    r#"PUT bans/198.51.100.0/24 {"for": "1d"}"#,
    "PUT bans/2001:db8::1",
];
/// Each busy customer's monthly limit.
const CUSTOMERS: [(&str, u64); 4] =
    [("pro", 100_000), ("trial", 100_000), ("raised", 45), ("free", 30)];
const GUESSER: &str = "203.0.113.7";
const STAGE: u64 = 10;

/// A load balancer, and the clients behind it.
#[derive(Default)]
struct Traffic {
    /// A round holds the lock, so a node has no request in flight once it is taken out.
    nodes: RwLock<Vec<SocketAddr>>,
    served: Mutex<BTreeMap<&'static str, u64>>,
    rounds: AtomicU64,
    is_over: AtomicBool,
}

impl Traffic {
    fn run(&self) {
        while !self.is_over.load(SeqCst) {
            let nodes = self.nodes.read().unwrap();
            let node = nodes[self.rounds.fetch_add(1, SeqCst) as usize % nodes.len()];
            for (customer, limit) in CUSTOMERS {
                let response = Request::get("/api").bearer(customer).send(node);
                assert_eq!(response.number("x-ratelimit-limit"), limit, "{customer}");
                assert!([200, 429].contains(&response.status), "{customer}: {}", response.status);
                *self.served.lock().unwrap().entry(customer).or_default() +=
                    u64::from(response.status == 200);
            }
            let thief = Request::get("/api").bearer("thief");
            for banned in [thief, from("198.51.100.9", "api"), from("2001:db8::1", "api")] {
                assert_eq!(banned.send(node).status, 403);
            }
            assert!(from(GUESSER, "login").send(node).number("retry-after") > 3600);
        }
    }

    /// Sends the load to these nodes, and lets it run there for a while.
    fn route_to<'n>(&self, nodes: impl IntoIterator<Item = &'n Node>) {
        *self.nodes.write().unwrap() = nodes.into_iter().map(|it| it.penstock.address).collect();
        let enough = self.rounds.load(SeqCst) + STAGE;
        wait_until("the load to go on", || self.rounds.load(SeqCst) >= enough);
    }
}

/// Ends the load also when a step fails.
struct Ending<'t>(&'t Traffic);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// Runs today's binary beside the site's policy.
fn command(site: &Site, arguments: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let policy =
        site.policy.replacen("store = { ", &format!("store = {{ url = '{}', ", site.url), 1);
    fs::write(folder.path().join("penstock.toml"), policy).unwrap();
    let mut command = penstock();
    command.envs([("ADMIN_TOKEN", ADMIN_TOKEN), ("JWT_SECRET", JWT_SECRET)]);
    run(command.current_dir(&folder).args(arguments.split(' ')))
}

fn entries(node: &Node) -> [String; 3] {
    ["bans", "overrides", "plans"].map(|list| listed(node, list).join("\n"))
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn following_the_changelog_loses_nothing() {
    let mut site = Site::new(Redis::single(), &TIERS);
    let first = site.start(Version::Old);
    ENTRIES.into_iter().for_each(|call| drop(first.call(call)));
    assert_eq!(first.penstock.statuses(&Request::get("/api").bearer("idle"), 3), [200; 3]);
    let guess = from(GUESSER, "login").header("x-reply-status", 401);
    wait_until("the block", || {
        first.penstock.send(&guess).header("retry-after").is_some_and(|it| it.starts_with('7'))
    });
    let before = entries(&first).map(|list| list.replace("2001:db8::1", "2001:db8::1/128"));
    let mut nodes = vec![first, site.start(Version::Old)];

    let traffic = Traffic::default();
    *traffic.nodes.write().unwrap() = vec![nodes[0].penstock.address];
    thread::scope(|scope| {
        let _ending = Ending(&traffic);
        scope.spawn(|| traffic.run());
        scope.spawn(|| traffic.run());
        traffic.route_to(&nodes);

        assert!(command(&site, "check").failure(1).contains("hosts"));
        site.policy = site.policy.replace(", hosts = []", "");
        command(&site, "check --connect").success();
        site.policy = site.policy.replacen("store = { ", "store = { nodes = 2, ", 1);
        for place in 0..2 {
            traffic.route_to([&nodes[1 - place]]);
            nodes[place].penstock.process.signal(Signal::TERM);
            nodes[place].penstock.process.wait().success();
            nodes[place] = site.start(Version::New);
            traffic.route_to(&nodes);
        }
    });

    let mut served = traffic.served.into_inner().unwrap();
    assert_eq!((served["raised"], served["free"]), (45, 30));
    served.insert("idle", 3);
    for tier in ["month", "day"] {
        let admin = nodes[0].penstock.admin();
        let usage =
            command(&site, &format!("usage --tier {tier} --json --admin-url http://{admin}"));
        let usage = usage.json();
        let billed = usage["keys"].as_array().unwrap();
        assert_eq!(billed.len(), served.len(), "{usage}");
        for (customer, &count) in &served {
            let id = nodes[1].standing(&format!("bearer={customer}"), tier, "key");
            let line = billed.iter().find(|line| line["id"] == id).unwrap_or(&Value::Null);
            assert_eq!(line["used"], count, "{customer} in {tier}");
        }
    }
    // Listing has made even an idle customer's counters outlast their period.
    let counters = site
        .redis
        .keys()
        .into_iter()
        .filter(|key| key.contains("}:month:") || key.contains("}:day:"));
    for key in counters {
        assert!(site.redis.server().query::<u64>(&format!("TTL {key}")) >= 35 * 86_400, "{key}");
    }
    for node in &nodes {
        assert_eq!(entries(node), before);
        assert_eq!(node.penstock.metric("penstock_store_errors_total", &[]), 0.0);
    }
}
