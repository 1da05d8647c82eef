//! Plans, overrides, costs, refunds, blocks, slots and shadows.

use std::io::{Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use testkit::{Connection, Request, Response, Upstream, wait_until};

use crate::held::Held;
use crate::store::{Proxy, Store, on_every_store, tier};

on_every_store!(
    twenty_parallel_guesses_reach_the_application_three_times,
    correct_logins_at_once_start_no_block,
    a_block_outlasts_its_window,
    only_listed_statuses_count,
    an_override_beats_a_plan_which_beats_the_limit,
    the_highest_cost_is_charged,
    one_user_can_not_drain_a_shared_tier,
    a_dropped_stream_gives_its_slot_back,
    a_calendar_day_ends_at_midnight,
    a_shadow_tier_changes_no_response,
);

pub fn login(email: &str, password: &str) -> Request {
    Request::post("/auth/login").json(json!({ "email": email, "password": password }))
}

fn twenty_parallel_guesses_reach_the_application_three_times(store: &Store) {
    let policy = tier("account", 3, "key = 'body:email|lower'\ncount = 'failures'");
    let held = Held::start(store.launch(&policy));
    assert_eq!(held.proxy.statuses(&login("a@x.org", "right"), 10), [200; 10]);

    let guess = |host| login("a@x.org", "wrong").from(&format!("127.0.1.{host}"));
    let statuses = held.at_once(&(1..=20).map(guess).collect::<Vec<_>>());
    assert_eq!(statuses, [&[401; 3][..], &[429; 17]].concat());
    assert_eq!(held.proxy.application.count(), 10 + 3);
    assert_eq!(held.proxy.statuses(&login("b@x.org", "right"), 1), [200]);
}

fn correct_logins_at_once_start_no_block(store: &Store) {
    let policy = tier("login", 3, "count = 'failures'\nblock_for = '2h'");
    let held = Held::start(store.launch(&policy));
    assert_eq!(held.at_once(&vec![login("a@x.org", "right"); 4]), [200, 200, 200, 429]);
    assert_eq!(held.proxy.allowance(&login("a@x.org", "wrong")), 3);
    // The block starts once the last failure is known to be one.
    wait_until("a block", || held.proxy.get("/").number("retry-after") > 3600);
}

fn a_block_outlasts_its_window(store: &Store) {
    let proxy = store.proxy(&tier("blocking", 2, "block_for = '1d'"));
    assert_eq!(proxy.allowance(&Request::get("/")), 2);
    assert!((86_300..=86_400).contains(&proxy.get("/").number("retry-after")));
    assert_eq!(proxy.allowance(&Request::get("/").from("127.0.0.2")), 2);
}

fn only_listed_statuses_count(store: &Store) {
    let proxy = store.proxy(&tier("listed", 10, "count = [401, '5xx']"));
    for status in [200, 401, 403, 404, 500, 302, 503] {
        assert_eq!(proxy.send(&Request::get("/").header("X-Reply-Status", status)).status, status);
    }
    assert_eq!(proxy.allowance(&Request::get("/").header("X-Reply-Status", 401)), 7);
}

fn an_override_beats_a_plan_which_beats_the_limit(store: &Store) {
    let rest = "key = 'query:user'
        plan_from = 'query:plan'
        plans = { pro = 4, staff = 'unlimited', suspended = 0 }
        overrides = { 'query:user=vip' = 6, '127.0.2.0/24' = 3, '127.0.2.8/29' = 5 }";
    let proxy = store.proxy(&tier("api", 2, rest));
    for (query, address, allowance) in [
        ("user=a", "127.0.0.1", 2),
        ("user=a&plan=pro", "127.0.0.1", 4 - 2),
        ("user=b&plan=unheard-of", "127.0.0.1", 2),
        ("user=c&plan=suspended", "127.0.0.1", 0),
        ("user=d&plan=staff", "127.0.0.1", 100),
        ("user=vip&plan=pro", "127.0.0.1", 6),
        ("user=e&plan=pro", "127.0.2.1", 3),
        ("user=f", "127.0.2.9", 5),
    ] {
        let request = Request::get(&format!("/?{query}")).from(address);
        assert_eq!(proxy.allowance(&request), allowance, "{query}");
    }
}

fn the_highest_cost_is_charged(store: &Store) {
    let rest = "costs = { '/reports/*' = 2, 'POST /reports/export' = 7 }
        overrides = { '127.0.0.2' = 7 }";
    let proxy = store.proxy(&tier("units", 12, rest));
    let export = Request::post("/reports/export");
    assert_eq!(proxy.send(&export).number("x-ratelimit-remaining"), 5);
    assert_eq!(proxy.send(&export).status, 429);
    assert_eq!(proxy.allowance(&Request::get("/reports/1")), 2);
    assert_eq!(proxy.allowance(&Request::get("/")), 1);
    assert_eq!(proxy.allowance(&export.from("127.0.0.2")), 1);
}

fn one_user_can_not_drain_a_shared_tier(store: &Store) {
    let proxy =
        store.proxy(&(tier("shared", 10, "key = 'all'") + &tier("user", 5, "key = 'bearer'")));
    let by = |user| Request::get("/").bearer(user);
    assert_eq!(proxy.statuses(&by("a"), 8), [200, 200, 200, 200, 200, 429, 429, 429]);
    assert_eq!(proxy.allowance(&by("b")), 5);
    assert_eq!(proxy.allowance(&by("c").from("127.0.0.2")), 0);
}

fn a_dropped_stream_gives_its_slot_back(store: &Store) {
    let endless = Upstream::raw(|_, mut stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")?;
        stream.read_exact(&mut [0])
    });
    let policy = "[[tier]]\nname = 'streams'\nalgorithm = 'concurrency'\nlimit = 2";
    let proxy = Proxy::start(store.launch(policy), endless);
    let open = || {
        let mut connection = Connection::open(proxy.address);
        connection.write_request(&Request::get("/events")).unwrap();
        (connection.read_head().unwrap(), connection)
    };
    let (first, second, third) = (open(), open(), open());
    assert_eq!([first.0.status, second.0.status, third.0.status], [200, 200, 429]);
    assert_eq!(third.0.number("retry-after"), 1);
    drop(first);
    wait_until("the slot", || open().0.status == 200);
}

fn a_calendar_day_ends_at_midnight(store: &Store) {
    let proxy = store.proxy(&tier("daily", 5, "").replace("'1h'", "'calendar-day'"));
    let before = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let reset = proxy.get("/").number("x-ratelimit-reset");
    assert_eq!(reset % 86_400, 0);
    assert!((before..before + 86_460).contains(&reset));
}

fn a_shadow_tier_changes_no_response(store: &Store) {
    let enforced = tier("default", 4, "fallback = true");
    let shadow = tier("trial", 1, "shadow = true\nroutes = '/*'\nblock_for = '1d'")
        + &tier("keyed", 1, "shadow = true\nkey = 'body:email'\non_missing_key = 'refuse'");
    let requests = [
        login("a@x.org", "right"),
        Request::post("/").json(r#"{"email":"a","email":"b"}"#),
        Request::post("/").json(" ".repeat(100_000)),
        Request::get("/"),
        Request::get("/"),
    ];
    let [plain, shadowed] = [enforced.clone(), enforced + &shadow].map(|policy| {
        let proxy = store.proxy(&policy);
        let responses = requests.each_ref().map(|request| timeless(&proxy.send(request)));
        let bodies: Vec<_> =
            proxy.application.received().into_iter().map(|seen| seen.body).collect();
        let labels = [("tier", "trial"), ("outcome", "shadow_refused")];
        (responses, bodies, proxy.metric("penstock_decisions_total", &labels))
    });
    assert_eq!(plain.0.each_ref().map(|(status, _)| *status), [200, 200, 200, 200, 429]);
    assert_eq!(plain.0, shadowed.0);
    assert!(plain.1 == shadowed.1, "the application got other bodies");
    assert!((3.0..=4.0).contains(&shadowed.2), "{} would-be refusals", shadowed.2);
}

#[test]
fn a_shadow_tier_lends_its_routes_to_no_other_key() {
    let by_route = tier("routes", 1, "key = ['ip', 'route']");
    let shadow = "shadow = true\nroutes = '/a, /b/*'\nexcept = '/b/c'\ncosts.'/b/d' = 2";
    let proxy = Store::Memory.proxy(&(by_route + &tier("trial", 9, shadow)));
    assert_eq!(
        ["/", "/a", "/b/c", "/b/d"].map(|path| proxy.get(path).status),
        [200, 429, 429, 429]
    );
}

/// A response's status and headers, less what depends on the time.
fn timeless(response: &Response) -> (u16, Vec<String>) {
    let lines = response.headers.iter().map(|(name, value)| match name.as_str() {
        "date" | "retry-after" | "x-ratelimit-reset" => name.to_string(),
        _ => format!("{name}: {}", value.to_str().unwrap().split(";t=").next().unwrap()),
    });
    (response.status, lines.collect())
}
