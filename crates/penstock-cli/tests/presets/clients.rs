//! Clients that know nothing of Penstock understand its refusals and headers.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use testkit::{Penstock, Upstream, node, python, run};

use crate::unix_now;

const ALGORITHMS: [&str; 3] = ["fixed-window", "sliding-window", "token-bucket"];

fn one_request_per(window: &str, algorithm: &str, upstream: &Upstream) -> Penstock {
    let policy = format!(
        "[[tier]]\nname = 'api'\nlimit = 1\nwindow = '{window}'\nalgorithm = '{algorithm}'"
    );
    Penstock::serve(&policy).upstream(upstream).admin().start()
}

/// The client fetches twice, and may retry only once: its wait has to be long enough.
fn assert_retries_through_a_refusal(mut client: Command) {
    let upstream = Upstream::start();
    let penstock = one_request_per("3s", "fixed-window", &upstream);
    let fetches = run(client.arg(penstock.url("/"))).json();
    assert_eq!(fetches, json!([{"status": 200, "retries": 0}, {"status": 200, "retries": 1}]));
    assert_eq!(upstream.count(), 2);
    assert_eq!(penstock.metric("penstock_decisions_total", &[("outcome", "refused")]), 1.0);
}

#[test]
#[ignore = "needs node"]
fn got_retries_through_a_refusal() {
    assert_retries_through_a_refusal(node("crates/penstock-cli/tests/presets/fetch-with-got.mjs"));
}

#[test]
#[ignore = "needs python"]
fn urllib3_retries_through_a_refusal() {
    assert_retries_through_a_refusal(python(
        "crates/penstock-cli/tests/presets/fetch_with_urllib3.py",
    ));
}

#[test]
#[ignore = "needs node"]
fn ratelimit_header_parser_reads_every_dialect() {
    let upstream = Upstream::start();
    let responses = [
        "headers = ['x-ratelimit']",
        "headers = ['x-ratelimit']\nreset = 'seconds'",
        "headers = ['draft-6']",
        "headers = ['draft-6']\nreset = 'unix'",
        "headers = ['draft-7']",
        "headers = ['draft-8']",
    ];
    let tiers = "[[tier]]\nname = 'wide'\nlimit = 50\nwindow = '1h'\n[[tier]]\nname = 'tight'\nlimit = 2\nwindow = '10m'";
    let servers = responses.map(|response| {
        Penstock::serve(&format!("[response]\n{response}\n{tiers}")).upstream(&upstream).start()
    });

    let started = unix_now();
    let mut parser = node("crates/penstock-cli/tests/presets/parse-headers.mjs");
    let parsed = run(parser.args(servers.iter().map(|server| server.url("/")))).json();
    let resets = started + 600..=unix_now() + 602;
    for (index, response) in responses.iter().enumerate() {
        for (sent, (status, remaining)) in [(200, 1), (200, 0), (429, 0)].into_iter().enumerate() {
            let seen = &parsed[index][sent];
            assert_eq!(
                [&seen["status"], &seen["limit"], &seen["remaining"]],
                [status, 2, remaining],
                "{response}: {seen}"
            );
            assert!(resets.contains(&seen["reset"].as_u64().unwrap()), "{response}: {seen}");
            assert_eq!(seen["retryAfter"].is_u64(), status == 429, "{response}: {seen}");
        }
    }
}

#[test]
fn a_client_that_sleeps_until_the_reset_is_never_refused() {
    let pace = |algorithm| {
        let upstream = Upstream::start();
        let penstock = one_request_per("1300ms", algorithm, &upstream);
        let mut reset = UNIX_EPOCH;
        for _ in 0..3 {
            sleep(reset.duration_since(SystemTime::now()).unwrap_or_default());
            let reply = penstock.get("/");
            assert_eq!(
                (reply.status, reply.number("x-ratelimit-remaining")),
                (200, 0),
                "{algorithm}"
            );
            reset = UNIX_EPOCH + Duration::from_secs(reply.number("x-ratelimit-reset"));
        }
    };
    std::thread::scope(|scope| {
        for algorithm in ALGORITHMS {
            scope.spawn(move || pace(algorithm));
        }
    });
}
