//! The manual's pages on operating, the stores and the stored formats, as they are printed.

use std::fs;

use testkit::manual::{Reader, block, section};
use testkit::{Penstock, Redis, Request, Signal, wait_until};

use crate::{Node, TOKEN, with_key};

/// A node on the page's policy, with three requests of the customer `abc123`.
fn operated() -> Reader {
    let mut reader = Reader::new();
    reader.env("ADMIN_TOKEN", TOKEN).follow("operating.md#operating");
    reader.run("penstock serve --upstream http://127.0.0.1:4000");
    let (proxy, admin) = (reader.address(8080), reader.address(9100));
    reader.server.as_mut().unwrap().wait_for_port(admin);
    for _ in 0..3 {
        assert_eq!(customer().send(proxy).status, 200);
    }
    reader
}

fn customer() -> Request {
    Request::get("/").header("x-api-key", "abc123")
}

#[test]
fn a_client_is_looked_up_fixed_and_billed() {
    let mut reader = operated();
    let printed = reader.follow("operating.md#look-up-and-fix-a-client");
    assert!(printed.contains("198.51.100.0/24"), "{printed}");
    let response = customer().send(reader.address(8080));
    let standing = ["x-ratelimit-limit", "x-ratelimit-remaining"].map(|it| response.number(it));
    assert_eq!(standing, [5000, 4999]);

    assert_eq!(reader.follow("operating.md#billing"), "id,label,plan,used,limit\n");
    let so_far = reader.run(&block("operating.md#billing", "sh").replace("previous", "current"));
    assert!(so_far.ends_with(",Acme,pro,1,5000\n"), "{so_far}");
}

#[test]
#[ignore = "needs redis"]
fn a_node_is_backed_up_and_moved_to_redis() {
    let (mut reader, redis) = (operated(), Redis::single());
    reader.follow("stores.md#backups");
    let backup = fs::read_to_string(reader.folder().join("backup.jsonl")).unwrap();
    assert!(backup.contains(r#""units":3"#), "{backup}");

    let policy = block("operating.md#operating", "toml") + "[store]\ntimeout = '5s'";
    let launch = Penstock::serve(&policy).env("ADMIN_TOKEN", TOKEN);
    let second = Node::start(launch.args(&["--store", &redis.url()]));
    reader.port(9101, second.admin().port()).follow("stores.md#from-memory-to-redis");
    assert_eq!(second.send(&customer()).number("x-ratelimit-remaining"), 996);
}

#[test]
#[ignore = "needs faketime"]
fn the_export_that_is_shown_comes_back_from_a_node_as_it_went_in() {
    let policy = format!(
        "admin.token = '{TOKEN}'
        tier = [{{ name = 'month', limit = 9, window = 'calendar-month', plans.pro = 99 }}]"
    );
    let node = Node::start(Penstock::serve(&policy).wall_clock("@2023-11-20 12:00:00"));
    let shown = block("formats.md#the-export-file", "json");
    node.call(&format!("POST import {shown}"));
    let exported = node.try_call("GET export");
    let after_start = |file: &str| file.split_once('\n').unwrap().1.to_owned();
    assert_eq!(after_start(exported.text()), after_start(&shown));
}

#[test]
#[ignore = "needs redis"]
fn each_key_that_a_node_leaves_in_redis_is_described() {
    let policy = format!(
        "admin.token = '{TOKEN}'
        store.timeout = '5s'
        tier = [
          {{ name = 'trap', limit = 1, window = '1m', routes = ['/'], ban_for = '1h' }},
          {{ name = 'keys', limit = 0, window = '1m', routes = ['/data'], key = 'header:x-key' }},
        ]"
    );
    let redis = Redis::single();
    let mut node = Node::start(Penstock::serve(&policy).args(&["--store", &redis.url()]));
    node.call("PUT bans/203.0.113.7");
    node.call(r#"PUT bans/203.0.113.7 {"for": "1h"}"#);
    assert_eq!(node.statuses(&Request::get("/").from("127.0.0.2"), 3), [200, 429, 403]);
    assert_eq!(node.send(&with_key("k")).status, 429);
    let keys = || redis.server().query::<Vec<String>>("KEYS *");
    let has = |name| keys().iter().any(|key| key.contains(name));
    wait_until("the ban and its note", || has(":automatic") && has(":refusals:"));
    node.process.signal(Signal::TERM);
    node.penstock.process.wait();
    assert!(has(":history:") && has(":covers") && has(":ends"), "{:?}", keys());

    let described = section("formats.md#redis").prose;
    for key in keys() {
        let Some(name) = key.strip_prefix("penstock:{controls}:v1:") else {
            // The hash is the start of `printf 'fixed-window 60000 ip' | sha256sum`.
            assert_eq!(key, "penstock:v1:{00000420000000007f000002}:trap:6bec9b7c");
            continue;
        };
        let name = name.split_inclusive(':').next().unwrap();
        let mut first_cells = described.lines().filter_map(|row| row.split('|').nth(1));
        assert!(first_cells.any(|cell| cell.contains(&format!("`{name}"))), "{key}");
    }
}

#[test]
fn every_route_of_the_admin_api_is_listed() {
    let listed = section("operating.md#the-admin-api").prose;
    for path in Node::new().call("GET openapi.json")["paths"].as_object().unwrap().keys() {
        assert!(listed.contains(&format!("{path}`")), "the manual lacks {path}");
    }
}
