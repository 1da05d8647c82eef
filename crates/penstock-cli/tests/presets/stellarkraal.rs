//! StellarKraal: a global tier, then a stricter one for auth and for writes.

use testkit::{Penstock, Request, Response, Upstream};

use crate::{allowed_then_refused, request, serve_preset, unix_now};

const REFUSAL: &str = r#"{"error":"Too many requests","retryAfter":60}"#;
const READ: &str = "/api/v1/health";
const AUTH: [&str; 4] =
    ["GET /api/auth/challenge", "POST /api/auth/login", "POST /api/auth/refresh", "GET /api/auth"];
const WRITES: [&str; 4] = [
    "POST /api/v1/collateral/register",
    "POST /api/v1/loan/request",
    "POST /api/v1/loan/repay",
    "POST /api/v1/loan/liquidate",
];

fn limit_and_remaining(reply: &Response) -> (u64, u64) {
    (reply.number("ratelimit-limit"), reply.number("ratelimit-remaining"))
}

#[test]
fn a_read_shows_the_global_tier_in_draft_6_only() {
    let penstock = Penstock::demo("stellarkraal").start();
    let started = unix_now();
    let reply = penstock.get(READ);
    assert_eq!((reply.status, limit_and_remaining(&reply)), (200, (60, 59)));
    assert_eq!(reply.header("ratelimit-policy"), Some("60;w=60"));
    assert!((started + 60..=unix_now() + 61).contains(&reply.number("ratelimit-reset")));
    assert!(!reply.headers.keys().any(|name| name.as_str().starts_with("x-ratelimit")));
}

#[test]
fn refused_auth_requests_still_spend_from_the_global_tier() {
    let penstock = Penstock::demo("stellarkraal").start();
    let (started, challenge) = (unix_now(), Request::get("/api/auth/challenge"));
    assert_eq!(penstock.statuses(&challenge, 10), allowed_then_refused(10, 0));

    let eleventh = penstock.send(&challenge);
    assert_eq!((eleventh.status, eleventh.text()), (429, REFUSAL));
    assert_eq!(limit_and_remaining(&eleventh), (10, 0));
    assert!((59 - (unix_now() - started)..=60).contains(&eleventh.number("retry-after")));

    assert_eq!(penstock.statuses(&challenge, 4), allowed_then_refused(0, 4));
    assert_eq!(limit_and_remaining(&penstock.get(READ)), (60, 44));
}

#[test]
fn every_auth_and_write_route_has_a_limit_of_ten() {
    let upstream = Upstream::start();
    let penstock = serve_preset("stellarkraal", &upstream).start();
    for (route, client) in AUTH.iter().chain(&WRITES).zip(2..) {
        let request = request(route).from(&format!("127.0.0.{client}"));
        assert_eq!(penstock.statuses(&request, 11), allowed_then_refused(10, 1), "{route}");
    }
    assert_eq!(upstream.count(), 80);
}

#[test]
fn auth_and_writes_each_share_a_counter_under_the_global_one() {
    let upstream = Upstream::start();
    let penstock = serve_preset("stellarkraal", &upstream).start();
    for routes in [AUTH, WRITES] {
        let replies = routes.iter().cycle().take(12).map(|route| penstock.send(&request(route)));
        assert_eq!(
            replies.map(|reply| reply.status).collect::<Vec<_>>(),
            allowed_then_refused(10, 2)
        );
    }
    assert_eq!(limit_and_remaining(&penstock.get(READ)), (60, 35));
}

#[test]
fn look_alike_routes_have_only_the_global_tier() {
    let upstream = Upstream::start();
    let penstock = serve_preset("stellarkraal", &upstream).start();
    let routes = ["GET /api/authors", "GET /api/v1/loan/request", "POST /api/v1/loan/request/7"];
    for (route, sent) in routes.into_iter().zip(1..) {
        assert_eq!(
            limit_and_remaining(&penstock.send(&request(route))),
            (60, 60 - sent),
            "{route}"
        );
    }
}

#[test]
fn a_spent_global_tier_refuses_every_route() {
    let upstream = Upstream::start();
    let penstock = serve_preset("stellarkraal", &upstream).start();
    assert_eq!(penstock.statuses(&Request::get(READ), 61), allowed_then_refused(60, 1));
    for route in AUTH.iter().chain(&WRITES) {
        let reply = penstock.send(&request(route));
        assert_eq!((reply.status, reply.text()), (429, REFUSAL), "{route}");
        assert_eq!(limit_and_remaining(&reply), (60, 0));
    }
    assert_eq!(upstream.count(), 60);
}

#[track_caller]
fn assert_limits(penstock: &Penstock, global: usize, write: usize) {
    let read = Request::get(READ).from("127.0.0.2");
    assert_eq!(penstock.statuses(&read, global + 1), allowed_then_refused(global, 1));
    assert_eq!(penstock.statuses(&request(WRITES[0]), write + 1), allowed_then_refused(write, 1));
}

#[test]
fn limits_come_from_the_environment() {
    let launch = Penstock::demo("stellarkraal").env("RATE_LIMIT_GLOBAL", "7");
    assert_limits(&launch.env("RATE_LIMIT_WRITE", "2").start(), 7, 2);
}

#[test]
fn limits_come_from_an_env_file_which_the_environment_beats() {
    let with_file = |text: &str| {
        Penstock::demo("stellarkraal").file(".env", text).args(&["--env-file", ".env"])
    };
    let clean = "RATE_LIMIT_GLOBAL=8\nRATE_LIMIT_WRITE=3\n";
    let from_windows = "\u{feff}RATE_LIMIT_GLOBAL=8\r\nRATE_LIMIT_WRITE=3\r\n";
    assert_limits(&with_file(clean).start(), 8, 3);
    assert_limits(&with_file(from_windows).start(), 8, 3);
    assert_limits(&with_file(clean).env("RATE_LIMIT_WRITE", "5").start(), 8, 5);
}
