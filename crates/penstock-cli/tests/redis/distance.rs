//! Redis is some milliseconds away, and the store's settings are the defaults.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testkit::{
    Connection, HOST_PASSWORD, HostRules, Penstock, Redis, RedisHost, Relay, Reply, Request,
    Shards, Upstream, wait_until,
};

use crate::{Node, PATIENT, STRICT, TIER, count, keyed};

const TOKEN: &str = "a-token-of-enough-length";

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn wait_until_ready(node: &Penstock) {
    wait_until("a node to be ready", || Request::get("/readyz").send(node.admin()).status == 200);
}

fn three_nodes(relay: &Relay, tiers: &str, application: &Upstream) -> [Penstock; 3] {
    let start = |()| {
        let launch = Node::launch(&relay.redis_url(), "", tiers).upstream(application);
        launch.admin().args(&["--workers", "2"]).start()
    };
    let nodes = [(); 3].map(start);
    nodes.iter().for_each(wait_until_ready);
    nodes
}

fn decided_without_redis(nodes: &[Penstock]) -> f64 {
    nodes.iter().map(|node| node.metric("penstock_store_errors_total", &[])).sum()
}

#[test]
#[ignore = "needs redis"]
fn three_nodes_at_100_requests_a_second_admit_exactly_the_limit_at_any_distance() {
    let (redis, application) = (Redis::single(), Upstream::start());
    for millis in [1, 30, 60, 150] {
        let relay = Relay::start(redis.server().address(), ms(millis));
        let nodes = three_nodes(&relay, &TIER.replace("40", "100"), &application);
        let (request, started) = (&keyed(&millis.to_string()), Instant::now());
        let statuses: Vec<u16> = thread::scope(|scope| {
            let send = |index: usize| {
                sleep(
                    (started + ms(10) * index as u32 / 3).saturating_duration_since(Instant::now()),
                );
                let address = nodes[index % 3].address;
                scope.spawn(move || request.send(address).status)
            };
            let threads: Vec<_> = (0..240).map(send).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let outcome = (count(&statuses, 200), count(&statuses, 429), decided_without_redis(&nodes));
        assert_eq!(outcome, (100, 140, 0.0), "{millis} ms away: {}", nodes[0].process.stderr());
        let timeout = nodes[0].metric("penstock_store_timeout_seconds", &[]);
        assert!((0.1 + 0.004 * millis as f64..=1.0).contains(&timeout), "{timeout}");
    }
}

/// Sends requests 10 ms apart, each without waiting for the last, and calls `midway` after half.
fn overlapping(node: &Node, times: usize, midway: impl Fn()) -> Vec<u16> {
    let (address, request) = (node.address, &keyed("a"));
    thread::scope(|scope| {
        let send = |index| {
            sleep(ms(10));
            if index == times / 2 {
                midway();
            }
            scope.spawn(move || request.send(address).status)
        };
        Vec::from_iter((0..times).map(send)).into_iter().map(|it| it.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs redis"]
fn no_request_waits_for_the_round_trip_of_the_one_before() {
    let redis = Redis::single();
    let relay = Relay::start(redis.server().address(), ms(0));
    let node = Node::new(&relay.redis_url(), &format!("{STRICT}\ntimeout = '3s'"), TIER);
    assert_eq!(node.spend("a"), 39);
    relay.set_round_trip(ms(1700));
    assert_eq!(overlapping(&node, 20, || {}), [200; 20]);
}

#[test]
#[ignore = "needs redis"]
fn calls_in_flight_run_once_when_the_script_or_the_connection_is_lost() {
    let redis = Redis::single();
    let relay = Relay::start(redis.server().address(), ms(60));
    let tiers = format!("[admin]\ntoken = '{TOKEN}'\n{TIER}");
    let [node, near] = [relay.redis_url(), redis.url()].map(|url| Node::new(&url, PATIENT, &tiers));
    wait_until_ready(&node);
    assert_eq!(overlapping(&node, 20, || redis.server().run("SCRIPT FLUSH")), [200; 20]);
    assert_eq!(node.spend("a"), 19);

    // Each of these has run, and none has been answered, when the connection is cut.
    relay.lose_replies();
    let ask = |_| {
        let mut client = Connection::open(node.address);
        client.write_request(&keyed("a")).unwrap();
        client
    };
    let clients = Vec::from_iter((0..10).map(ask));
    let look_up = Request::get("/api/v1/clients/header:x-key=a").bearer(TOKEN);
    wait_until("the calls to run", || look_up.send(near.admin()).json()["tiers"][0]["used"] == 31);
    redis.server().run("CLIENT KILL TYPE normal");
    for mut client in clients {
        assert_eq!(client.read_response().unwrap().status, 503);
    }
    wait_until("a new connection", || node.send(&keyed("b")).status == 200);
    assert_eq!(node.spend("a"), 8);
}

#[test]
#[ignore = "needs redis"]
fn a_redis_that_moves_far_away_is_used_again() {
    let redis = Redis::single();
    let relay = Relay::start(redis.server().address(), ms(0));
    let node = Node::new(&relay.redis_url(), STRICT, TIER);
    wait_until_ready(&node);
    relay.set_round_trip(ms(200));
    wait_until("an answer from afar", || node.send(&keyed("a")).status == 200);
    assert_eq!([(); 3].map(|()| node.spend("b")), [39, 38, 37]);
}

#[test]
#[ignore = "needs redis"]
fn a_request_that_a_healthy_redis_answers_too_late_shows_everywhere() {
    // A request across slots takes two round trips, and each of them is within the timeout.
    let rules = HostRules { shards: Shards::BehindProxy, delay: ms(300), ..Default::default() };
    let host = RedisHost::start(&rules, None);
    let url = format!("redis://:{HOST_PASSWORD}@127.0.0.1:{}", host.port);
    let tiers = format!(
        "[admin]\ntoken = '{TOKEN}'\n{TIER}block_for = '1m'\n\
         [[tier]]\nname = 'all'\nlimit = 9\nwindow = '1m'\nkey = 'all'"
    );
    let node = Node::new(&url, "timeout = '550ms'", &tiers);
    wait_until_ready(&node);
    let ask = |path| Request::get(path).bearer(TOKEN).send(node.admin());
    assert_eq!(ask("/healthz").text(), "ok\n");

    assert_eq!(node.send(&keyed("a")).status, 200);
    assert_eq!(ask("/healthz").text(), "ok, but requests are decided without Redis\n");
    assert_eq!(ask("/readyz").json()["store"]["up"], false);
    assert_eq!(ask("/api/v1/status").json()["store"]["up"], false);
    let metrics = ["up", "errors_total", "outages_total"];
    let metrics = metrics.map(|name| node.metric(&format!("penstock_store_{name}"), &[]));
    assert_eq!(metrics, [0.0, 1.0, 0.0]);
    node.wait_for_store(true);
    wait_until("the log", || node.process.stderr().contains("Redis is back"));
    assert_eq!(node.process.stderr().matches("being decided without Redis").count(), 1);
}

#[test]
#[ignore = "needs redis"]
fn a_clients_next_request_finds_its_slot_and_its_refund_on_any_node() {
    let redis = Redis::single();
    let relay = Relay::start(redis.server().address(), ms(20));
    let application = Upstream::replying(|request| match request.target.ends_with("empty") {
        true => Reply::new(200),
        false => Reply::new(200).body("some text"),
    });
    let tiers = "[[tier]]\nname = 'slots'\nlimit = 5\nalgorithm = 'concurrency'\nroutes = ['/slots/*']\n\
                 [[tier]]\nname = 'failures'\nlimit = 5\nwindow = '1m'\ncount = ['4xx']\nroutes = ['/count/*']";
    let nodes = three_nodes(&relay, tiers, &application);
    // The next request takes a shorter way to Redis than the release before it.
    let near = Node::new(&redis.url(), "", tiers);
    let addresses = [nodes[0].address, near.address, nodes[1].address, nodes[2].address];
    for path in ["/slots/text", "/slots/empty", "/count/text"] {
        let work = || {
            let mut connections = addresses.map(Connection::open);
            Vec::from_iter(
                (0..12).map(|turn| connections[turn % 4].send(&Request::get(path)).status),
            )
        };
        let statuses: Vec<u16> = thread::scope(|scope| {
            [(); 5]
                .map(|()| scope.spawn(work))
                .into_iter()
                .flat_map(|it| it.join().unwrap())
                .collect()
        });
        assert_eq!(count(&statuses, 200), 60, "{path}");
    }
}
