//! What one node shows of the others: their history and their state.

use std::time::{SystemTime, UNIX_EPOCH};

use penstock::{Caller, Limiter, ManualClock};
use serde_json::{Value, json};
use testkit::{Penstock, Redis, Request, Signal, node, tool_path, wait_until};

use crate::{Node, TOKEN, with_key};

const POLICY: &str = r#"
admin.token = "an-admin-token-for-these-tests"
jwt.secret = "a secret of at least thirty-two bytes"
store = { timeout = "5s" }
tier = [
  { name = "login", limit = 2, window = "1h", routes = ["/login"], on_store_error = "refuse" },
  { name = "users", limit = 2, window = "1h", routes = ["/me"], key = "jwt:sub", notify_at = [50, 80, 90, 100] },
  { name = "keys", limit = 2, window = "1h", routes = ["/data"], key = "header:x-key", on_store_error = "allow" },
]"#;
/// Its `sub` is `mallory`.
const JWT: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtYWxsb3J5IiwiZXhwIjo0MTAyNDQ0ODAwfQ.p2taPgnJly7ecx24jIl_hUyteK17xAWuDrR5vjLOZjY";

fn node_at(url: &str, policy: &str) -> Node {
    Node::start(Penstock::serve(policy).args(&["--store", url]))
}

fn admin_only(url: &str) -> Node {
    let launch = Penstock::serve(POLICY).args(&["--store", url]).no_proxy().admin();
    Node { penstock: launch.start(), application: testkit::Upstream::start() }
}

fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn total(series: &Value, outcome: &str) -> u64 {
    series["minutes"].as_array().unwrap().iter().map(|it| it[outcome].as_u64().unwrap()).sum()
}

/// For the user that the docs describe.
fn restricted_url(redis: &Redis) -> String {
    let rule = testkit::manual::block("stores.md#redis", "text");
    redis.servers.iter().for_each(|server| server.run(rule.trim()));
    redis.url().replace("://", "://penstock:PASSWORD@")
}

#[test]
#[ignore = "needs redis"]
fn an_attack_on_one_node_is_seen_on_another_after_both_have_restarted() {
    for redis in [Redis::single(), Redis::cluster()] {
        let (url, began) = (restricted_url(&redis), unix_seconds());
        let mut nodes = [(); 2].map(|()| node_at(&url, POLICY));
        let attack = Request::get("/me").bearer(JWT).from("127.0.0.5");
        nodes[0].statuses(&attack, 30);
        nodes[1].statuses(&attack, 2);
        nodes[0].statuses(&with_key("hunter2"), 3);
        for Node { penstock, .. } in &mut nodes {
            penstock.process.signal(Signal::INT);
            penstock.process.wait().success();
        }
        let ended = unix_seconds();
        for node in [node_at(&url, POLICY), admin_only(&url)] {
            let history = node.call("GET history?minutes=1440");
            let users = &history["tiers"][1];
            assert_eq!([total(users, "allowed"), total(users, "refused")], [2, 30], "{history}");
            for (list, key) in [("top_refused", "jwt:sub=mallory"), ("top_addresses", "127.0.0.5")]
            {
                let top = &users[list][0];
                assert_eq!((&top["key"], &top["refused"]), (&key.into(), &30.into()));
                let is_then = |name: &str| (began..=ended).contains(&top[name].as_u64().unwrap());
                assert!(is_then("first") && is_then("last"), "{top}");
            }
            assert_eq!(total(&history["tiers"][2], "refused"), 1);
            assert!(history["missing"].is_null() && !history.to_string().contains("hunter2"));
        }
    }
}

#[test]
fn in_memory_a_node_shows_its_own_history_and_itself() {
    let node = Node::start(Penstock::serve(POLICY));
    node.call("PUT bans/127.0.0.5");
    node.statuses(&Request::get("/").from("127.0.0.5"), 4);
    let history = node.call("GET history");
    assert_eq!(total(&history["screened"], "banned"), 4);
    assert_eq!(history["screened"]["top_addresses"][0]["key"], "127.0.0.5");
    assert!(history["since"].as_u64().unwrap() <= unix_seconds());
    for query in ["minutes=0", "minutes=1441", "minutes=-1", "minute=5", "until=soon"] {
        assert_eq!(node.try_call(&format!("GET history?{query}")).status, 400, "{query}");
    }
    node.call(&format!("GET history?until={}", u64::MAX));
    let nodes = node.call("GET nodes")["nodes"].take();
    assert_eq!((&nodes[0]["health"], &nodes[1]), (&"ok".into(), &Value::Null));
    let alone = Penstock::serve(POLICY).no_proxy().admin().run().failure(1);
    assert!(alone.contains("alone only with Redis"), "{alone}");
}

#[test]
#[ignore = "needs redis"]
fn nodes_show_their_policies_and_troubles_and_one_that_only_watches_takes_no_share() {
    let redis = Redis::single();
    let [first, second] = [(); 2].map(|()| node_at(&redis.url(), POLICY));
    let watcher = admin_only(&redis.url());
    let entry_of = |node: &Node| {
        let (nodes, end) = (watcher.call("GET nodes"), format!("/{}", node.process.id()));
        let is_wanted = |it: &&Value| it["name"].as_str().unwrap().ends_with(&end);
        nodes["nodes"].as_array().unwrap().iter().find(is_wanted).cloned().unwrap_or_default()
    };
    wait_until("all to be listed", || {
        [&first, &second, &watcher].iter().all(|node| entry_of(node)["health"] == "ok")
    });
    wait_until("one policy", || watcher.call("GET nodes")["same_policy"] == true);
    assert_eq!([&first, &watcher].map(|node| entry_of(node)["decides"].take()), [true, false]);
    wait_until("two shares", || first.call("GET status")["store"]["nodes"] == 2);

    second.write_policy(&format!("clients.deny = ['192.0.2.1']\n{POLICY}"));
    wait_until("the difference to show", || watcher.call("GET nodes")["same_policy"] == false);
    second.write_policy("tier = 1");
    wait_until("the trouble to show", || entry_of(&second)["problems"] == json!(["Reload failed"]));
    assert_eq!(entry_of(&second)["health"], "troubled");
    assert_eq!(first.call("GET status")["store"]["nodes"], 2);
}

/// As an application with the library would have, so long ago.
#[tokio::main(flavor = "current_thread")]
async fn attack_an_application(redis: &Redis, seconds_ago: u64, client: [u8; 4], logins: usize) {
    let policy = POLICY.replace("store = {", &format!("store = {{ url = '{}',", redis.url()));
    let clock = ManualClock::at((unix_seconds() - seconds_ago) * 1000);
    let limiter = Limiter::builder(policy.parse().unwrap()).clock(&clock).build().unwrap();
    limiter.started().await;
    for _ in 0..logins {
        let caller = Caller::from(std::net::IpAddr::from(client));
        drop(limiter.resolve_in("login", caller).spend().await);
    }
    limiter.close().await;
}

#[test]
#[ignore = "needs redis, node and chromium"]
fn the_page_shows_an_old_spike_with_its_client_and_what_an_outage_does() {
    let mut redis = Redis::single();
    attack_an_application(&redis, 600, [203, 0, 113, 7], 200);
    attack_an_application(&redis, 1800, [203, 0, 113, 8], 12);
    attack_an_application(&redis, 7200, [203, 0, 113, 9], 22);
    let proxy = node_at(&redis.url(), POLICY);
    let mut browser = node("crates/penstock-cli/tests/admin/history.mjs");
    browser.arg(tool_path("chromium")).arg(format!("http://{}/#token={TOKEN}", proxy.admin()));
    let mut browser = testkit::Process::spawn(&mut browser);
    let await_page = |browser: &mut testkit::Process, step: &str| {
        while browser.is_running() && !browser.stderr().contains(step) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    };
    await_page(&mut browser, "ready for the outage");
    redis.servers[0].kill();
    assert_eq!(proxy.statuses(&Request::post("/login"), 3), [503; 3]);
    assert_eq!(proxy.statuses(&with_key("a"), 4), [200; 4]);
    await_page(&mut browser, "ready for the recovery");
    redis.servers[0].restart();
    await_page(&mut browser, "recovered");
    let expected = json!({
        "opening": ["203.0.113.7", "203.0.113.8"],
        "clicked": ["203.0.113.7"],
        "stepped": ["203.0.113.8"],
        "day": ["203.0.113.7", "203.0.113.9", "203.0.113.8"],
        "outage": "Redis is down. Requests get 503 in: login. Requests pass unchecked in: keys. \
            Counted by each node alone: users. Bans, overrides and plans hold as last known.",
        "drawn": ["Allowed0", "Refused0", "503 in an outage3", "Unchecked in an outage4"],
        "afterwards": ["Allowed0", "Refused0", "503 in an outage3", "Unchecked in an outage4"],
        "overflowsAPhone": false,
        "problems": [],
    });
    assert_eq!(browser.wait().json(), expected);
}
