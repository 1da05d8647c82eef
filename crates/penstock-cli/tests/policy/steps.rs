//! The README's starts, the guide and the recipes, followed as they are printed.
//!
//! The lines that build and install are left to `scripts/check-install`.

use std::fs;

use testkit::manual::{Reader, block, sections};
use testkit::{Redis, Request, repository};

use crate::{Folder, assert_shows};

const COMBINED_LINE: &str =
    "203.0.113.7 - - [01/Mar/2026:12:00:00 +0000] \"POST /auth/login HTTP/1.1\" 401 5\n";

fn line_starting(section: &str, start: &str) -> String {
    block(section, "sh").lines().find(|line| line.starts_with(start)).unwrap().to_owned()
}

fn served(reader: &mut Reader, request: &Request, times: usize) -> usize {
    let proxy = reader.address(8080);
    (0..times).filter(|_| request.send(proxy).status == 200).count()
}

#[test]
fn the_readmes_demo_limits_logins() {
    let mut reader = Reader::new();
    let demo = line_starting("README.md#penstock", "cargo run --");
    reader.run(&demo.replace("cargo run --", "penstock"));
    assert_eq!(served(&mut reader, &Request::post("/auth/login"), 12), 10);
}

#[test]
fn the_readmes_proxy_limits_an_api() {
    let mut reader = Reader::new();
    reader.follow("README.md#start");
    reader.run(&line_starting("README.md#in-front-of-any-api", "penstock"));
    assert_eq!(served(&mut reader, &Request::get("/"), 102), 100);
    assert_eq!(reader.upstream.count(), 100);
}

#[test]
fn the_readmes_rust_is_the_librarys_first_doctest() {
    let guide = fs::read_to_string(repository().join("crates/penstock/src/guide.md")).unwrap();
    let doctest = guide.split("\n```\n").find(|block| block.contains("fn main")).unwrap();
    // There the server is also told when to stop.
    let lines = doctest.lines().filter(|line| !line.contains("with_graceful_shutdown"));
    let doctest: String = lines.map(|line| line.trim_start_matches('#').trim()).collect();
    for line in block("README.md#in-a-rust-app", "rust").lines() {
        assert!(doctest.contains(line), "{line}");
    }
}

#[test]
#[ignore = "needs redis-server, curl and openssl"]
fn the_guide_takes_an_api_to_production() {
    let (mut reader, redis) = (Reader::new(), Redis::single());
    reader.port(6379, redis.server().address().port()).file("access.log", &COMBINED_LINE.repeat(8));

    reader.follow("guide.md#1-write-a-policy");
    let report = reader.follow("guide.md#2-try-it-on-past-traffic");
    assert_shows(&report, &["Would refuse 3 requests", "FOR 99%"]);
    reader.follow("guide.md#3-run-it");
    assert_eq!(reader.upstream.count(), 5);
    assert_shows(&reader.follow("guide.md#4-pin-it-with-a-test"), &["passes the 1 case"]);

    reader.server = None;
    reader.follow("guide.md#5-prepare-for-production");
    // On a busy machine the default timeout may pass, and leave some logins out of Redis.
    let policy = reader.folder().join("penstock.toml");
    let patient =
        fs::read_to_string(&policy).unwrap().replace("[store]", "[store]\ntimeout = '30s'");
    fs::write(policy, patient).unwrap();
    reader.run(&line_starting("guide.md#5-prepare-for-production", "penstock serve"));
    reader.follow("guide.md#6-help-a-refused-client");
    assert_eq!(served(&mut reader, &Request::post("/auth/login"), 6), 5);
    assert!(redis.keys().iter().any(|key| key.starts_with("my-api-production:v1:")));
    assert_shows(Request::get("/").send(reader.address(9100)).text(), &["<title>"]);

    reader.follow("guide.md#7-tell-your-apis-consumers");
    let page = fs::read_to_string(reader.folder().join("rate-limits.md")).unwrap();
    assert_shows(&page, &["POST /auth/login", "api@example.com"]);
    assert_eq!(sections(&repository().join("docs/guide.md")).len(), 8, "a step isn't followed");
}

#[test]
fn the_commands_for_replay_read_their_logs() {
    let custom = "203.0.113.7 [01/Mar/2026:12:00:00 +0000] \"GET / HTTP/1.1\" 200 \"k-1\"\n";
    let json = r#"{"http":{"client_ip":"203.0.113.7"},"ts":1772366400,"method":"GET","path":"/","api_key":"k-1"}"#;
    let tier = "[[tier]]\nname = 'a'\nlimit = 2\nwindow = '1m'\n";
    let mut reader = Reader::new();
    reader.file("access.log", COMBINED_LINE).file("access.log.1", &COMBINED_LINE.repeat(2));
    reader.file("custom.log", &custom.repeat(4)).file("app.log", &format!("{json}\n").repeat(5));

    reader.file("penstock.toml", tier);
    assert_shows(&reader.follow("replay.md#replaying-access-logs"), &["Would refuse 1 request"]);
    assert!(reader.folder().join("report.html").exists());
    reader.file("penstock.toml", &format!("{tier}key = 'header:x-api-key'"));
    assert_shows(&reader.follow("replay.md#logs"), &["Would refuse 2 requests"]);
    assert_shows(&reader.follow("replay.md#json-logs"), &["Would refuse 3 requests"]);
}

#[test]
fn behind_a_load_balancer_explain_names_the_client() {
    let explanation = Reader::new().follow("recipes.md#run-behind-a-load-balancer");
    assert_shows(&explanation, &["GET / from 203.0.113.7"]);
}

/// The recipes that no test of a running server covers.
#[test]
fn the_recipes_do_what_they_say() {
    let recipes = [
        (
            "recipes.md#limit-each-user",
            "{ request = 'GET /search', claims.sub = 'ann', times = 20, expect = 'allowed' },
             { request = 'GET /', claims.sub = 'ann', expect = 'refused' },
             { request = 'GET /', claims.sub = 'bob', expect = 'allowed' }",
        ),
        (
            "recipes.md#limit-each-api-key",
            "{ request = 'GET /', expect = 'bad-key' },
             { request = 'GET /', headers.x-api-key = 'a', upstream = 401, times = 100, expect = 'allowed' },
             { request = 'GET /', headers.x-api-key = 'b', expect = 'refused', by = 'bad-keys' }",
        ),
        (
            "recipes.md#protect-a-login",
            "{ request = 'POST /login', body = 'email=ann@a.test', times = 40, expect = 'allowed' },
             { request = 'POST /login', body = 'email=ann@a.test', upstream = 401, times = 5, expect = 'allowed' },
             { request = 'POST /login', body = 'email=ANN@a.test', expect = 'refused', by = 'account-and-address' },
             { request = 'POST /login', body = 'email=ann@a.test', ip = '192.0.2.2', expect = 'allowed' }",
        ),
        (
            "recipes.md#share-one-budget-fairly",
            "{ request = 'POST /invitations', times = 5, expect = 'allowed' },
             { request = 'POST /invitations', times = 100, expect = 'refused', by = 'mail-each' },
             { request = 'POST /invitations', ip = '192.0.2.2', expect = 'allowed' }",
        ),
        (
            "recipes.md#let-webhooks-and-socketio-through",
            "{ request = 'POST /webhooks/paid', times = 200, expect = 'allowed' },
             { request = 'GET /socket.io/', lasts = '1h', times = 20, expect = 'allowed' },
             { request = 'GET /socket.io/', expect = 'refused', by = 'open-sockets' }",
        ),
        (
            "policy.md#plans-and-overrides",
            "{ request = 'GET /', claims = { sub = 'ann', plan = 'pro' }, times = 600, expect = 'allowed' },
             { request = 'GET /', claims = { sub = 'ann', plan = 'pro' }, expect = 'refused' },
             { request = 'GET /', claims = { sub = 'user-42', plan = 'pro' }, times = 601, expect = 'allowed' }",
        ),
    ];
    for (section, steps) in recipes {
        let cases = format!("[[case]]\nname = '{section}'\nsteps = [{steps}]");
        let folder = Folder::with_policy(block(section, "toml")).file("penstock.test.toml", cases);
        folder.run(&["test"]).success();
    }
}
