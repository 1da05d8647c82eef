//! ClipCash: nine tiers, of which a request belongs to one.

use testkit::{Penstock, Request, Response, Upstream, run, tool};

use crate::{allowed_then_refused, request, serve_preset, unix_now};

const REFUSAL: &str = r#"{"statusCode":429,"message":"ThrottlerException: Too Many Requests","error":"Too Many Requests"}"#;

/// Each tier's name, limit, window in seconds, and a request for each of its routes.
const TIERS: [(&str, u64, u64, &[&str]); 9] = [
    (
        "default",
        100,
        60,
        &["GET /clips", "GET /auth/login", "GET /users/7", "POST /clips/7/mint/x"],
    ),
    (
        "auth",
        10,
        60,
        &[
            "POST /auth/login",
            "POST /auth/register",
            "POST /auth/password-reset",
            "POST /auth/google",
        ],
    ),
    (
        "sensitive",
        3,
        900,
        &["POST /auth/mfa/enable", "DELETE /users/7", "PUT /users/7/change-password"],
    ),
    ("emailVerify", 3, 3600, &["POST /auth/resend-verification"]),
    ("clipGenerate", 10, 60, &["POST /clips/generate", "POST /videos/7/clips"]),
    ("nftMint", 5, 60, &["POST /clips/7/mint", "POST /nft/mint"]),
    ("walletConnect", 10, 60, &["POST /wallets/connect"]),
    ("walletDisconnect", 10, 60, &["DELETE /wallets/7"]),
    ("transactionSend", 5, 60, &["POST /payouts", "POST /transactions/send"]),
];

/// Spends a whole tier through `requests` in turn, and checks every reply up to the first refusal.
fn exhaust(penstock: &Penstock, requests: &[Request], limit: u64, window: u64) {
    let started = unix_now();
    let replies: Vec<Response> = requests
        .iter()
        .cycle()
        .take(limit as usize + 1)
        .map(|request| penstock.send(request))
        .collect();
    let took = unix_now() - started + 1;

    let reset = replies[0].number("x-ratelimit-reset");
    assert!((started + window..=started + window + took).contains(&reset), "{requests:?}: {reset}");
    for (reply, sent) in replies.iter().zip(1..) {
        assert_eq!(reply.status, if sent <= limit { 200 } else { 429 }, "{sent} of {requests:?}");
        assert_eq!(reply.number("x-ratelimit-limit"), limit);
        assert_eq!(reply.number("x-ratelimit-remaining"), limit.saturating_sub(sent));
        assert_eq!(reply.number("x-ratelimit-reset"), reset);
        assert_eq!(reply.header("ratelimit"), None);
    }
    let refusal = &replies[limit as usize];
    assert_eq!(refusal.text(), REFUSAL);
    assert_eq!(refusal.header("content-type"), Some("application/json; charset=utf-8"));
    assert_eq!(refusal.header("cache-control"), Some("no-store"));
    assert!((window - took..=window).contains(&refusal.number("retry-after")));
}

#[test]
fn every_route_has_its_tiers_limit_and_window() {
    let upstream = Upstream::start();
    let penstock = serve_preset("clipcash", &upstream).start();
    let routes = TIERS.iter().flat_map(|&(_, limit, window, routes)| {
        routes.iter().map(move |route| (route, limit, window))
    });
    for ((route, limit, window), client) in routes.zip(2..) {
        let before = upstream.count();
        exhaust(&penstock, &[request(route).from(&format!("127.0.0.{client}"))], limit, window);
        assert_eq!(upstream.count() - before, limit as usize, "{route}");
        let seen = upstream.last();
        assert_eq!(format!("{} {}", seen.method, seen.target), *route);
    }
}

#[test]
fn a_tiers_routes_share_one_counter_and_tiers_share_none() {
    let upstream = Upstream::start();
    let penstock = serve_preset("clipcash", &upstream).start();
    // The default tier comes last: it is whole only if none of the others spent from it.
    for (name, limit, window, routes) in TIERS.into_iter().rev() {
        let requests: Vec<Request> = routes.iter().map(|route| request(route)).collect();
        exhaust(&penstock, &requests, limit, window);
        let decisions = |outcome| {
            penstock.metric("clipcash_decisions_total", &[("tier", name), ("outcome", outcome)])
        };
        assert_eq!((decisions("allowed"), decisions("refused")), (limit as f64, 1.0), "{name}");
    }
}

#[test]
#[ignore = "needs curl"]
fn the_demo_answers_ten_logins_from_curl_and_refuses_five() {
    let penstock = Penstock::demo("clipcash").start();
    let started = unix_now();
    let fields = "\n%{http_code} %header{x-ratelimit-limit} %header{x-ratelimit-remaining} %header{x-ratelimit-reset}";
    for sent in 1..=15_u64 {
        let url = penstock.url("/auth/login");
        let output = run(tool("curl").args(["-sS", "-X", "POST", "-w", fields, &url])).success();
        let (body, fields) = output.rsplit_once('\n').unwrap();
        let fields: Vec<u64> = fields.split(' ').map(|field| field.parse().unwrap()).collect();
        assert_eq!(
            fields[..3],
            [if sent <= 10 { 200 } else { 429 }, 10, 10_u64.saturating_sub(sent)]
        );
        assert!((started + 60..=unix_now() + 61).contains(&fields[3]));
        assert_eq!(body == REFUSAL, sent > 10, "{body}");
    }
    let observed = |status| {
        let labels = [("method", "POST"), ("route", "/auth/login"), ("status_code", status)];
        penstock.metric("clipcash_http_request_duration_seconds_count", &labels)
    };
    assert_eq!((observed("200"), observed("429")), (10.0, 5.0));
}

#[test]
fn a_whitelisted_address_is_never_refused() {
    let penstock =
        Penstock::demo("clipcash").env("THROTTLER_WHITELIST", "127.0.0.2, 127.0.1.0/24,").start();
    let login = |client| Request::post("/auth/login").from(client);
    for client in ["127.0.0.2", "127.0.1.9"] {
        assert_eq!(penstock.statuses(&login(client), 120), allowed_then_refused(120, 0));
        assert_eq!(penstock.send(&login(client)).header("x-ratelimit-limit"), None);
    }
    let pretender = login("127.0.0.3").header("X-Forwarded-For", "127.0.0.2");
    assert_eq!(penstock.statuses(&pretender, 12), allowed_then_refused(10, 2));
}

#[test]
fn clients_behind_a_trusted_proxy_are_told_apart() {
    let penstock = Penstock::demo("clipcash").env("TRUSTED_PROXIES", "127.0.0.1").start();
    for client in ["203.0.113.7", "203.0.113.8"] {
        let mint = Request::post("/nft/mint").header("X-Forwarded-For", client);
        assert_eq!(penstock.statuses(&mint, 6), allowed_then_refused(5, 1));
    }
}
