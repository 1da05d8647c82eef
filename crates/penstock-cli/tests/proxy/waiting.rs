//! Requests that `max_wait` holds: their pace, clients that leave, reloads and the stop.

use std::time::{Duration, Instant};

use testkit::{Connection, Penstock, Redis, Request, Signal, Upstream, wait_until};

use crate::frames::{Client, DATA, cancel, get, post};

const SLOW: &str = "[[tier]]\nname = 'a'\nlimit = 1\nwindow = '10m'\nmax_wait = '1h'\n";

fn serve(policy: &str, upstream: &Upstream) -> Penstock {
    Penstock::serve(policy).upstream(upstream).args(&["--workers", "1"]).admin().start()
}

fn await_line(proxy: &Penstock, length: u32) {
    let what = format!("a line of {length}");
    wait_until(&what, || proxy.metric("penstock_waiting_requests", &[]) == f64::from(length));
}

fn begin(proxy: &Penstock, request: &Request) -> Connection {
    let mut client = Connection::open(proxy.address);
    client.write_request(request).unwrap();
    client
}

fn paces_a_burst(store: &str) {
    let upstream = Upstream::start();
    let tier = "limit = 10\nwindow = '1s'\nalgorithm = 'token-bucket'\nburst = 5\nmax_wait = '20s'";
    let proxy = serve(&format!("{store}\n[[tier]]\nname = 'a'\n{tier}"), &upstream);
    // The streams of one connection arrive in a known order.
    let (mut client, started) = (Client::open(proxy.address), Instant::now());
    client.write((0..25).flat_map(|n| get(2 * n + 1, &format!("/{n}"))).collect::<Vec<_>>());
    wait_until("all 25", || upstream.count() == 25);
    assert!(started.elapsed() >= Duration::from_millis(1990));
    let order = upstream.received().into_iter().map(|it| it.target[1..].parse().unwrap());
    // Those that leave together go by different connections, and may swap on the way.
    for (place, number) in order.enumerate() {
        assert!(place.abs_diff(number) < 5, "request {number} came at place {place}");
    }
    assert_eq!(proxy.metric("penstock_decisions_total", &[("outcome", "allowed")]), 25.0);
    assert_eq!(proxy.metric("penstock_decisions_total", &[]), 25.0);
}

#[test]
fn a_burst_is_paced() {
    paces_a_burst("");
}

#[test]
#[ignore = "needs redis"]
fn a_burst_is_paced_on_redis() {
    let redis = Redis::single();
    paces_a_burst(&format!("store = {{ url = '{}', timeout = '5s' }}", redis.url()));
}

#[test]
fn a_client_that_leaves_spends_nothing() {
    let upstream = Upstream::start();
    let proxy = serve(SLOW, &upstream);
    assert_eq!(proxy.get("/").status, 200);
    let upload = |bytes| Request::post("/").body(vec![b'x'; bytes]);
    let unfinished = Request::post("/").header("Content-Length", 500_000).body(vec![0; 100_000]);
    for request in [Request::get("/"), upload(10), upload(100_000), upload(3_000_000), unfinished] {
        let client = begin(&proxy, &request);
        await_line(&proxy, 1);
        drop(client);
        await_line(&proxy, 0);
    }
    let mut client = Client::open(proxy.address);
    client.write([get(1, "/"), post(3, "/"), get(5, "/")].concat());
    await_line(&proxy, 3);
    client.write([cancel(1), cancel(3)].concat());
    await_line(&proxy, 1);
    drop(client);
    await_line(&proxy, 0);
    assert_eq!((upstream.count(), proxy.metric("penstock_decisions_total", &[])), (1, 1.0));
}

#[test]
fn a_reload_serves_the_line_under_the_new_limit_with_its_bodies_whole() {
    let upstream = Upstream::start();
    let upload: Vec<_> = (0..1_000_000).map(|number| (number % 251) as u8).collect();
    let keyed = format!(r#"{{"user":"ann","text":"{}"}}"#, "x".repeat(20_000));
    for (key, request, body) in [
        ("ip", Request::post("/").body(upload.clone()), &upload[..]),
        ("body:user", Request::post("/").json(&keyed), keyed.as_bytes()),
    ] {
        let policy = format!("silence_warnings = 'mintable-key'\n{SLOW}key = '{key}'");
        let proxy = serve(&policy, &upstream);
        assert_eq!(proxy.send(&request).status, 200);
        let clients = [(); 2].map(|()| begin(&proxy, &request));
        await_line(&proxy, 2);
        proxy.write_policy(&policy.replace("limit = 1", "limit = 3"));
        proxy.process.signal(Signal::HUP);
        for mut client in clients {
            assert_eq!(client.read_response().unwrap().status, 200);
            assert!(upstream.last().body == body);
        }
    }
}

#[test]
fn a_stop_tells_the_line_when_to_come_back() {
    let upstream = Upstream::start();
    let mut proxy = serve(SLOW, &upstream);
    assert_eq!(proxy.get("/").status, 200);
    let clients = [(); 3].map(|()| begin(&proxy, &Request::post("/").body(vec![0; 200_000])));
    let mut http2 = Client::open(proxy.address);
    http2.write(get(1, "/"));
    await_line(&proxy, 4);
    proxy.process.signal(Signal::TERM);
    for mut client in clients {
        let refusal = client.read_response().unwrap();
        assert!(refusal.status == 429 && refusal.number("retry-after") > 500, "{refusal:?}");
    }
    let body = std::iter::repeat_with(|| http2.read()).find(|frame| frame.kind == DATA).unwrap();
    assert!(String::from_utf8_lossy(&body.payload).contains("quota-exceeded"));
    drop(http2);
    let output = proxy.process.wait();
    assert!(output.status.success() && !output.stderr.contains("drain_timeout"), "{output:?}");
}
