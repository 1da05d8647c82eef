//! `--suggest`, confirmed as a user would: by writing its figure into the policy.

use serde_json::{Value, json};

use crate::{Desk, NOON, THREE_A_MINUTE, get, tier};

const CLIENTS: u64 = 1000;

/// Most clients send one request. Some send bursts, to a dear route too, and some of those fail.
fn traffic() -> String {
    let mut random = fastrand::Rng::with_seed(8);
    let mut log = String::new();
    for client in 0..CLIENTS {
        let (requests, span) = if client % 50 == 0 {
            (random.u32(5..50), random.i64(2_000..150_000))
        } else {
            (1, 150_000)
        };
        for _ in 0..requests {
            let (time, address) = (
                NOON * 1000 + random.i64(0..span),
                format!("10.0.{}.{}", client / 250, client % 250),
            );
            let (path, status) =
                (["/", "/", "/dear", "/strict"][random.usize(..4)], [200, 401][random.usize(..2)]);
            log += &format!(
                "{}\n",
                json!({"ip": address, "ts": time, "method": "GET", "path": path, "status": status})
            );
        }
    }
    log
}

/// The tier under study lies between one that all clients share and a stricter one.
fn policy(stacking: &str, keys: &str, limit: u64) -> String {
    format!(
        "stacking = '{stacking}'
        [[tier]]\nname = 'shared'\nlimit = 25\nwindow = '1s'\nkey = 'all'
        [[tier]]\nname = 'studied'\nlimit = {limit}\nwindow = '60s'\ncosts = {{ '/dear' = 2 }}\n{keys}
        [[tier]]\nname = 'strict'\nlimit = 2\nwindow = '60s'\nroutes = ['/strict']"
    )
}

fn suggestion(desk: &Desk, name: &str) -> Value {
    tier(&desk.report("log --suggest"), name)["suggestion"].clone()
}

fn confirm(stacking: &str, keys: &str) {
    let desk = Desk::new(&policy(stacking, keys, 5)).with("log", traffic());
    let suggestion = suggestion(&desk, "studied");
    assert_eq!(suggestion["clients"], CLIENTS);
    let clients_refused = |limit| {
        std::fs::write(desk.path("penstock.toml"), policy(stacking, keys, limit)).unwrap();
        tier(&desk.report("log"), "studied")["clients_refused"].as_u64().unwrap()
    };
    for (share, tolerated) in [("p99", CLIENTS / 100), ("p999", CLIENTS / 1000)] {
        let limit = suggestion[share]["limit"].as_u64().unwrap();
        let refused = clients_refused(limit);
        assert!(
            refused <= tolerated && suggestion[share]["clients_refused"] == refused,
            "{stacking}: {suggestion}"
        );
        assert!(clients_refused(limit - 1) > tolerated, "{stacking}: {suggestion}");
    }
}

fn confirm_both_stackings(keys: &str) {
    confirm("all-or-nothing", keys);
    confirm("in-order", keys);
}

#[test]
fn a_fixed_window_gets_the_smallest_limit_that_is_enough() {
    confirm_both_stackings("");
}

#[test]
fn a_sliding_window_gets_the_smallest_limit_that_is_enough() {
    confirm_both_stackings("algorithm = 'sliding-window'");
}

#[test]
fn a_token_bucket_gets_the_smallest_limit_that_is_enough() {
    confirm_both_stackings("algorithm = 'token-bucket'");
}

#[test]
fn a_tier_that_blocks_on_failures_gets_the_smallest_limit_that_is_enough() {
    confirm("all-or-nothing", "count = 'failures'\nblock_for = '5m'");
}

#[test]
fn the_spread_is_of_each_clients_peak_and_leaves_out_those_with_a_limit_of_their_own() {
    // Client n sends n requests at once, and as many again exactly one window later.
    let bursts = |second| {
        (1..=21).map(move |client| get(&format!("10.0.0.{client}"), second).repeat(client))
    };
    let log: String = bursts(0).chain(bursts(60)).collect();
    for keys in ["", "algorithm = 'sliding-window'", "algorithm = 'token-bucket'"] {
        let policy = format!("{THREE_A_MINUTE}overrides = {{ '10.0.0.21' = 1 }}\n{keys}")
            .replace("limit = 3", "limit = 'unlimited'");
        let found =
            suggestion(&Desk::new(&policy.replace("'60s'", "'59999ms'")).with("log", &log), "all");
        assert_eq!(
            ["p50", "p90", "p99", "max"].map(|share| &found["peak"][share]),
            [10, 18, 20, 20],
            "{keys}"
        );
        assert_eq!(
            [&found["clients"], &found["p99"]["limit"], &found["p99"]["clients_refused"]],
            [20, 20, 0],
            "{keys}"
        );
    }
}

#[test]
fn a_burst_grows_only_where_no_limit_alone_is_enough() {
    let bucket = |limit, burst| {
        format!(
            "[[tier]]\nname = 'all'\nwindow = '60s'\nalgorithm = 'token-bucket'\nlimit = {limit}\nburst = {burst}"
        )
    };
    let desk = |policy: String| {
        Desk::new(&policy).with("log", get("::1", 0).repeat(8) + &get("::1", 10).repeat(8))
    };
    assert_eq!(
        suggestion(&desk(bucket(20, 10)), "all")["p99"],
        json!({"limit": 36, "burst": null, "clients_refused": 0})
    );
    assert_eq!(
        suggestion(&desk(bucket(20, 5)), "all")["p99"],
        json!({"limit": 40, "burst": 10, "clients_refused": 0})
    );
    assert_eq!(
        [(36, 10), (35, 10), (40, 10), (39, 9)]
            .map(|(limit, burst)| desk(bucket(limit, burst)).report("log")["refused"].clone()),
        [0, 1, 0, 1]
    );
}
