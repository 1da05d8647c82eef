//! Recipes of the manual, run as they are printed.

use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use testkit::manual::block;
use testkit::{Connection, Gateway, Penstock, Reply, Request, Upstream, free_address, wait_until};

use crate::deployed::{Files, Kind, with_each_gateway};
use crate::routers::django;

fn recipe(section: &str) -> String {
    block(section, "toml")
}

fn count_served(penstock: &Penstock, requests: impl Iterator<Item = Request>) -> usize {
    let statuses: Vec<_> = requests.map(|request| penstock.send(&request).status).collect();
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    statuses.iter().filter(|status| **status == 200).count()
}

#[test]
fn a_crawler_spread_over_a_network_is_held_as_one() {
    let (upstream, policy) =
        (Upstream::start(), recipe("recipes.md#slow-a-crawler-spread-over-a-network"));
    let penstock = Penstock::serve(&policy).upstream(&upstream).start();
    let crawl = (0..640).map(|n| Request::get("/").from(&format!("127.0.9.{}", 1 + n % 200)));
    assert_eq!(count_served(&penstock, crawl), 600);
    let neighbour = (0..130).map(|_| Request::get("/").from("127.0.10.1"));
    assert_eq!(count_served(&penstock, neighbour), 120);
}

#[test]
fn a_named_bot_shares_one_limit_across_its_addresses() {
    let upstream = Upstream::start();
    let penstock =
        Penstock::serve(&recipe("recipes.md#limit-a-named-bot")).upstream(&upstream).start();
    let visits = |agent: &'static str, path: &'static str| {
        let visit = move |n| Request::get(path).from(&format!("127.0.{n}.1"));
        count_served(&penstock, (0..40).map(|n| visit(n).header("User-Agent", agent)))
    };
    assert_eq!(visits("Mozilla/5.0 (compatible; GPTBot/1.2)", "/"), 30);
    assert_eq!(visits("CCBot/2.0", "/"), 0);
    assert_eq!(visits("CCBot/2.0", "/robots.txt"), 40);
    assert_eq!(visits("Mozilla/5.0 Firefox/140.0", "/"), 40);
}

#[test]
#[ignore = "needs gunicorn"]
fn a_python_api_is_limited_as_its_throttles_would() {
    let application = django();
    let upstream = format!("http://{}", application.address);
    let policy = recipe("migrating.md#django-rest-framework-and-slowapi");
    let penstock = Penstock::serve(&policy).args(&["--upstream", &upstream]).start();
    let served =
        |request: Request, times| count_served(&penstock, vec![request; times].into_iter());

    let search = || Request::get("/search/");
    assert_eq!(served(search(), 25), 20);
    assert_eq!(served(search().header("Authorization", "Token ann"), 105), 100);
    assert_eq!(served(search().header("Authorization", "Token bob"), 1), 1);
    assert_eq!(served(Request::post("/auth/login/"), 3), 3);
    assert_eq!(served(Request::post("/auth/login.json").from("127.0.0.2"), 7), 5);
}

with_each_gateway!(a_scanner_is_banned_and_a_pages_visitor_is_not);

fn a_scanner_is_banned_and_a_pages_visitor_is_not(kind: Kind) {
    let deployment = Files::shipped(kind).start(&recipe("events.md#ban_for"));
    let statuses = |probe: Request, address| {
        [probe, Request::get("/")].map(|it| deployment.gateway.send(&it.from(address)).status)
    };
    assert_eq!(statuses(Request::get("/.env"), "127.0.0.5"), [429, 403]);
    assert_eq!(statuses(Request::get("/.git/config"), "127.0.0.6"), [429, 403]);
    let image = Request::get("/.env").header("Sec-Fetch-Site", "cross-site");
    assert_eq!(statuses(image, "127.0.0.7"), [429, 200]);
}

#[test]
fn a_customer_is_told_of_twice_as_their_quota_runs_out() {
    let (upstream, receiver) = (Upstream::start(), Upstream::start());
    let policy = recipe("events.md#notify_at").replace("10_000", "10");
    let penstock = (Penstock::serve(&policy).env("EVENTS_URL", receiver.url()))
        .env("EVENTS_SECRET", "0123456789abcdef0123456789abcdef")
        .upstream(&upstream)
        .start();
    for (times, served, notices) in [(8, 8, 1), (4, 2, 2)] {
        let requests = vec![Request::get("/").header("x-api-key", "ann"); times];
        assert_eq!(count_served(&penstock, requests.into_iter()), served);
        wait_until("the notice", || receiver.count() == notices);
    }
    let event: serde_json::Value = serde_json::from_slice(&receiver.last().body).unwrap();
    assert!(
        event["text"].as_str().unwrap().ends_with("100% of its limit in tier `monthly`: 10 of 10.")
    );
}

fn begin(penstock: &Penstock, request: &Request, times: usize) -> Vec<Connection> {
    let mut clients: Vec<_> = (0..times).map(|_| Connection::open(penstock.address)).collect();
    clients.iter_mut().for_each(|client| client.write_request(request).unwrap());
    clients
}

#[test]
fn a_burst_is_smoothed_and_its_excess_gets_503() {
    let upstream = Upstream::start();
    let penstock =
        Penstock::serve(&recipe("recipes.md#smooth-a-burst")).upstream(&upstream).start();
    let started = Instant::now();
    let clients = begin(&penstock, &Request::get("/"), 60).into_iter();
    let statuses: Vec<_> = clients.map(|mut it| it.read_response().unwrap().status).collect();
    let count = |status| statuses.iter().filter(|&&it| it == status).count();
    // One more gets in for each 100 ms that the burst takes to arrive.
    assert!((21..60).contains(&count(200)) && count(200) + count(503) == 60, "{statuses:?}");
    assert!(started.elapsed() >= Duration::from_millis(99) * (upstream.count() as u32 - 1));
}

#[test]
fn free_traffic_is_shed_while_paying_traffic_still_fits() {
    const SECRET: &str = "0123456789abcdef0123456789abcdef";
    /// Has `"plan": "pro"`, and lasts until 2100.
    const PRO: &str = "eyJhbGciOiJIUzI1NiJ9.eyJwbGFuIjoicHJvIiwiZXhwIjo0MTAyNDQ0ODAwfQ.QfFbwi-D7LH2ka2k8aor83MEcJ1DQZXwQcTlaMVHroY";
    let gate = Arc::new(RwLock::new(()));
    let (closed, passage) = (gate.write().unwrap(), gate.clone());
    let upstream = Upstream::replying(move |_| {
        drop(passage.read());
        Reply::new(200)
    });
    let launch =
        Penstock::serve(&recipe("recipes.md#shed-free-traffic-first")).env("JWT_SECRET", SECRET);
    let penstock = launch.upstream(&upstream).start();
    let (free, pro) = (Request::get("/"), Request::get("/").bearer(PRO));

    let mut running = begin(&penstock, &free, 80);
    wait_until("the free requests", || upstream.count() == 80);
    let shed = penstock.send(&free);
    assert_eq!((shed.status, shed.number("retry-after")), (503, 1));
    assert!(!format!("{:?}{}", shed.headers, shed.text()).contains("\"capacity"));
    running.extend(begin(&penstock, &pro, 20));
    wait_until("the paying requests", || upstream.count() == 100);
    assert_eq!(penstock.send(&pro).status, 503);

    drop(closed);
    assert!(running.iter_mut().all(|client| client.read_response().unwrap().status == 200));
    assert_eq!(penstock.send(&free).status, 200);
}

#[test]
#[ignore = "needs nginx"]
fn behind_nginx_each_client_has_a_counter_and_cannot_choose_it() {
    let (upstream, address) = (Upstream::start(), free_address());
    let policy =
        recipe("recipes.md#run-behind-a-load-balancer").replace("10.0.0.0/24", "127.0.0.1");
    let penstock = Penstock::serve(&policy).upstream(&upstream).start();
    let location = block("recipes.md#behind-nginx", "nginx")
        .replace("127.0.0.1:8080", &penstock.address.to_string());
    let server = format!("server {{ listen {address}; {location} }}");
    let nginx =
        Gateway::nginx(&format!("events {{}}\nhttp {{ access_log off; {server} }}"), &[], address);
    let remaining = |client, claimed| {
        let request = Request::get("/").from(client).header("X-Forwarded-For", claimed);
        nginx.send(&request.header("X-Forwarded-Proto", "https")).number("x-ratelimit-remaining")
    };
    assert_eq!(remaining("127.0.0.2", "192.0.2.1"), 99);
    assert_eq!(remaining("127.0.0.2", "192.0.2.2"), 98);
    assert_eq!(remaining("127.0.0.3", "192.0.2.2"), 99);
    assert_eq!(upstream.last().header("x-forwarded-proto"), Some("http"));
}
