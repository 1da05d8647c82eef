//! What a client sees through real nginx, Traefik, Caddy and Envoy.

use testkit::{Reply, Request, Signal, Upstream, free_address};

use crate::deployed::{Deployment, Kind};
use crate::{CLIPCASH, CLIPCASH_REFUSAL};

macro_rules! through_each_gateway {
    ($($module:ident: $kind:expr, $needs:literal;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            #[ignore = $needs]
            fn enforces_the_clipcash_preset() {
                let deployment = Deployment::start($kind, CLIPCASH);
                refuses_the_eleventh_login(&deployment, $kind);
                ignores_forged_headers(&deployment);
                counts_every_spelling_of_a_path(&deployment);
                leaves_the_application_alone(&deployment);
                fails_closed(deployment, $kind);
            }

            #[test]
            #[ignore = $needs]
            fn carries_keys_and_every_kind_of_refusal() {
                let deployment = Deployment::start($kind, &keyed_policy());
                reads_hosts_queries_and_headers(&deployment);
                keeps_repeated_headers_apart(&deployment);
                passes_on_other_refusals(&deployment);
                passes_on_an_outage(&deployment, $kind);
            }

            #[test]
            #[ignore = $needs]
            fn sees_clients_behind_a_load_balancer() {
                for trust in ["trusted_proxies = ['127.0.0.9']", "trusted_hops = 2"] {
                    finds_the_client_behind_a_load_balancer($kind, trust);
                }
            }
        }
    )*};
}

through_each_gateway! {
    nginx: Kind::Nginx, "needs nginx";
    traefik: Kind::Traefik, "needs traefik";
    caddy: Kind::Caddy, "needs caddy";
    envoy: Kind::Envoy, "needs envoy";
}

fn login() -> Request {
    Request::post("/auth/login").json(r#"{"email":"a@example.com"}"#)
}

fn refuses_the_eleventh_login(deployment: &Deployment, kind: Kind) {
    let Deployment { gateway, application, penstock } = deployment;
    let before = application.count();
    for remaining in (0..10).rev() {
        let (response, received) = (gateway.send(&login()), application.last());
        assert_eq!((response.status, response.text()), (200, "ok"));
        assert_eq!((&*received.method, &*received.target), ("POST", "/auth/login"));
        assert_eq!(received.body, br#"{"email":"a@example.com"}"#);
        // Traefik can give the headers only to the application.
        let headers = if kind == Kind::Traefik { received.headers } else { response.headers };
        assert_eq!(headers["x-ratelimit-limit"], "10");
        assert_eq!(headers["x-ratelimit-remaining"], remaining.to_string());
        assert!(headers.contains_key("x-ratelimit-reset"));
    }
    let refusal = gateway.send(&login());
    assert_eq!((refusal.status, refusal.text()), (429, CLIPCASH_REFUSAL));
    assert!((1..=60).contains(&refusal.number("retry-after")));
    assert_eq!(refusal.number("x-ratelimit-remaining"), 0);
    assert_eq!(refusal.header("cache-control"), Some("no-store"));
    let types: Vec<_> = refusal.headers.get_all("content-type").iter().collect();
    assert_eq!(types, ["application/json; charset=utf-8"]);
    assert!(!refusal.headers.keys().any(|name| name.as_str().starts_with("x-penstock")));
    assert_eq!(application.count() - before, 10);
    assert_eq!(penstock.metric("clipcash_decisions_total", &[("tier", "auth")]), 11.0);
    assert_eq!(gateway.send(&login().from("127.0.0.2")).status, 200);
}

const FORGERIES: [(&str, &str); 10] = [
    ("X-Forwarded-Uri", "/harmless"),
    ("X-Forwarded-Method", "GET"),
    ("X-Original-URI", "/harmless"),
    ("X-Original-Method", "GET"),
    ("X-Envoy-Original-Path", "/harmless"),
    ("X-Real-IP", "198.51.100.1"),
    ("X-Envoy-External-Address", "198.51.100.2"),
    ("Forwarded", "for=198.51.100.3"),
    ("X-Forwarded-For", "198.51.100.4"),
    ("Connection", "X-Forwarded-For, X-Forwarded-Uri, X-Real-IP"),
];

fn ignores_forged_headers(deployment: &Deployment) {
    let before = deployment.application.count();
    for (name, value) in FORGERIES {
        let status = deployment.gateway.send(&login().header(name, value)).status;
        // Envoy itself refuses a client that names X-Forwarded-For in Connection.
        assert!(status == 429 || (name == "Connection" && status == 400), "{name}: {status}");
    }
    assert_eq!(deployment.application.count(), before);
}

fn counts_every_spelling_of_a_path(deployment: &Deployment) {
    for path in
        ["/AUTH/login/", "//auth/login", "/auth/%6cogin", "/x/../auth/login", "/auth/login?a"]
    {
        assert_eq!(deployment.gateway.send(&Request::post(path)).status, 429, "{path}");
    }
}

fn leaves_the_application_alone(deployment: &Deployment) {
    let Deployment { gateway, application, .. } = deployment;
    let response = gateway.send(&Request::get("/?page=2").header("X-Reply-Status", 403));
    assert_eq!((response.status, response.text()), (403, "ok"));
    assert_eq!(response.header("retry-after"), None);
    assert_eq!(application.last().target, "/?page=2");

    let chunked = Request::post("/upload").header("Transfer-Encoding", "chunked");
    assert_eq!(gateway.send(&chunked.body("2\r\nhi\r\n0\r\n\r\n")).status, 200);
    assert_eq!(application.last().body, b"hi");
    let upgrade = Request::get("/socket").header("Connection", "Upgrade");
    assert_eq!(gateway.send(&upgrade.header("Upgrade", "websocket")).status, 200);
    assert_eq!(gateway.send(&Request::new("HEAD", "/clips")).status, 200);
}

fn fails_closed(mut deployment: Deployment, kind: Kind) {
    deployment.penstock.process.signal(Signal::KILL);
    deployment.penstock.process.wait();
    let expected = match kind {
        Kind::Nginx | Kind::Traefik => 500,
        Kind::Caddy => 502,
        Kind::Envoy => 503,
    };
    assert_eq!(deployment.gateway.send(&Request::get("/clips")).status, expected);
}

const KEYED: &str = r#"
    clients.deny = ["127.0.0.66"]
    response.cors_origins = ["https://app.example.com"]

    [[tier]]
    name = "host"
    hosts = ["api.example.com"]
    limit = 1
    window = "1h"

    [[tier]]
    name = "strict"
    routes = ["/strict"]
    on_store_error = "refuse"
    limit = 1
    window = "1h"

    [[tier]]
    name = "session"
    routes = ["/session"]
    key = "cookie:sid"
    limit = 1
    window = "1h"

    [[tier]]
    name = "keyed"
    routes = ["/keyed"]
    key = ["header:x-api-key", "query:team"]
    on_missing_key = "refuse"
    limit = 1
    window = "1h"
    refusal_body = """{"price": "5 € or $host",
"limit": {{limit}}}"""
"#;

/// Nothing listens at the store's address, so the tiers count locally unless they say otherwise.
fn keyed_policy() -> String {
    format!("store.url = 'redis://{}'\n{KEYED}", free_address())
}

fn reads_hosts_queries_and_headers(deployment: &Deployment) {
    let to = |host| Request::get("/").header("Host", host);
    assert_eq!(deployment.statuses(&to("api.example.com"), 2), [200, 429]);
    let disguised = to("api.example.com").header("X-Forwarded-Host", "other.example.com");
    assert_eq!(deployment.statuses(&disguised, 1), [429]);
    assert_eq!(deployment.statuses(&to("other.example.com"), 2), [200, 200]);
    let unlimited = deployment.gateway.send(&to("other.example.com"));
    assert!(!unlimited.headers.keys().any(|name| name.as_str().contains("ratelimit")));

    for (key, team) in [("a", 1), ("b", 1), ("a", 2)] {
        let request = Request::get(&format!("/keyed?team={team}")).header("X-Api-Key", key);
        assert_eq!(deployment.statuses(&request, 2), [200, 429]);
    }
}

fn keeps_repeated_headers_apart(deployment: &Deployment) {
    let session = || Request::get("/session").header("Cookie", "sid=a");
    assert_eq!(deployment.statuses(&session(), 2), [200, 429]);
    assert_eq!(deployment.statuses(&session().header("Cookie", "other=1"), 1), [429]);
    let two_keys = Request::get("/keyed?team=1").header("X-Api-Key", "a").header("X-Api-Key", "z");
    assert_eq!(deployment.statuses(&two_keys, 1), [400]);
}

fn passes_on_other_refusals(deployment: &Deployment) {
    let spent = Request::get("/keyed?team=1").header("X-Api-Key", "a");
    let refusal = deployment.gateway.send(&spent.header("Origin", "https://app.example.com"));
    assert_eq!(refusal.json(), serde_json::json!({ "price": "5 € or $host", "limit": 1 }));
    assert_eq!(refusal.header("access-control-allow-origin"), Some("https://app.example.com"));
    assert_eq!(refusal.header("ratelimit-policy"), Some(r#""keyed";q=1;w=3600"#));

    for (request, status) in
        [(Request::get("/keyed"), 400), (Request::get("/").from("127.0.0.66"), 403)]
    {
        let refusal = deployment.gateway.send(&request);
        assert_eq!(refusal.status, status);
        assert_eq!(refusal.json()["status"], status);
        assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
    }
}

fn passes_on_an_outage(deployment: &Deployment, kind: Kind) {
    let refusal = deployment.gateway.send(&Request::get("/strict"));
    assert_eq!(refusal.status, 503);
    // Envoy takes a 5xx for a failure of the check, and writes its own reply.
    assert_eq!(refusal.header("retry-after").is_some(), kind != Kind::Envoy);
}

const ONE_LOGIN: &str = r#"
    [[tier]]
    name = "login"
    routes = ["POST /auth/login"]
    limit = 1
    window = "1h"
"#;

fn finds_the_client_behind_a_load_balancer(kind: Kind, trust: &str) {
    let edits = [
        ("trustedIPs: []", "trustedIPs: [127.0.0.9]"),
        ("\t\tmethod GET\n", "\t\tmethod GET\n\t\ttrusted_proxies 127.0.0.9\n"),
    ];
    let deployment = Deployment::edited(kind, &format!("clients.{trust}{ONE_LOGIN}"), &edits);
    let balanced = |list| login().from("127.0.0.9").header("X-Forwarded-For", list);
    assert_eq!(deployment.statuses(&balanced("203.0.113.7"), 2), [200, 429]);
    assert_eq!(deployment.statuses(&balanced("203.0.113.8"), 1), [200]);
    // A load balancer passes on whatever else the client sent.
    for (name, value) in &FORGERIES[..8] {
        let forged = balanced("198.51.100.4, 203.0.113.7").header(name, value);
        assert_eq!(deployment.statuses(&forged, 1), [429], "{name}");
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_charges_once_across_redirects_and_keeps_its_own_answers() {
    let locations = "
        location /moved { try_files $uri /target; }
        location /free { auth_request off; proxy_pass http://127.0.0.1:4000; }
        location /private { deny all; }
        location /large { client_max_body_size 4m; proxy_pass http://127.0.0.1:4000; }
        location / {";
    let deployment = Deployment::edited(Kind::Nginx, CLIPCASH, &[("location / {", locations)]);
    for remaining in [99, 98] {
        let response = deployment.gateway.send(&Request::get("/moved"));
        assert_eq!((response.status, response.number("x-ratelimit-remaining")), (200, remaining));
    }
    assert_eq!(deployment.application.last().target, "/target");
    let free = deployment.gateway.send(&Request::get("/free"));
    assert_eq!((free.status, free.header("x-ratelimit-limit")), (200, None));
    let denied = deployment.gateway.send(&Request::get("/private"));
    assert_eq!((denied.status, denied.header("content-type")), (403, Some("text/html")));
    assert_eq!(deployment.statuses(&Request::post("/large").body(vec![0; 2 << 20]), 1), [200]);
    assert_eq!(deployment.statuses(&Request::get("/.penstock"), 1), [404]);
}

#[test]
#[ignore = "needs nginx"]
fn nginx_keeps_the_checks_of_an_existing_configuration() {
    let locations = "
        location /private { deny all; proxy_pass http://127.0.0.1:4000; }
        location /staff { satisfy any; auth_request off; deny all; proxy_pass http://127.0.0.1:4000; }
        location /signed-in { auth_request /session; proxy_pass http://127.0.0.1:4000; }
        location = /session { proxy_pass SESSIONS; }
        location / {";
    let sessions = Upstream::replying(|_| Reply::new(200).header("Content-Type", "text/plain"));
    let locations = locations.replace("SESSIONS", &sessions.url());
    let edits =
        [("location / {", &*locations), ("access_log off;", "access_log off; satisfy any;")];
    let deployment = Deployment::edited(Kind::Nginx, CLIPCASH, &edits);
    for path in ["/private", "/staff"] {
        assert_eq!(deployment.statuses(&Request::get(path), 1), [403], "{path}");
    }
    let signed_in = deployment.gateway.send(&Request::get("/signed-in"));
    assert_eq!((signed_in.status, signed_in.header("content-type")), (200, None));
}

#[test]
#[ignore = "needs caddy"]
fn caddy_asks_about_the_path_that_the_client_sent() {
    let edits = [("\troute {", "\turi strip_prefix /auth\n\troute {")];
    let deployment = Deployment::edited(Kind::Caddy, ONE_LOGIN, &edits);
    assert_eq!(deployment.statuses(&login(), 2), [200, 429]);
    assert_eq!(deployment.application.last().target, "/login");
}
