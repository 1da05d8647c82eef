//! Several processes, one limit.

use testkit::{Penstock, Redis, Request};

use crate::{Node, PATIENT, STRICT, TIER, at_once, count, keyed};

#[test]
#[ignore = "needs redis"]
fn two_processes_enforce_clipcash_as_one_and_a_restarted_one_knows_the_counts() {
    let redis = Redis::single();
    let preset = include_str!("../../presets/clipcash.toml");
    let start =
        || Node::start(Penstock::serve(preset).env("REDIS_URL", redis.url()).env("REPLICAS", "2"));
    let (first, second, login) = (start(), start(), Request::post("/auth/login"));
    let responses: Vec<_> = (0..8).map(|turn| [&first, &second][turn % 2].send(&login)).collect();
    let numbers = |name| responses.iter().map(|response| response.number(name)).collect::<Vec<_>>();
    assert_eq!(numbers("x-ratelimit-remaining"), [9, 8, 7, 6, 5, 4, 3, 2]);
    assert!(numbers("x-ratelimit-reset").windows(2).all(|pair| pair[0] == pair[1]));
    drop((first, second));
    assert_eq!(start().statuses(&login, 3), [200, 200, 429]);
}

#[test]
#[ignore = "needs redis"]
fn of_200_requests_at_once_over_two_nodes_exactly_40_pass() {
    for redis in [Redis::single(), Redis::cluster()] {
        for algorithm in ["fixed-window", "sliding-window", "token-bucket"] {
            let tier = format!("{TIER}algorithm = '{algorithm}'");
            let nodes = [(); 2].map(|()| Node::new(&redis.url(), PATIENT, &tier));
            let statuses = at_once(&nodes, &keyed("a"), 200);
            assert_eq!((count(&statuses, 200), count(&statuses, 429)), (40, 160), "{algorithm}");
        }
    }
}

#[test]
#[ignore = "needs redis and faketime"]
fn a_nodes_wall_clock_plays_no_part() {
    let redis = Redis::single();
    let tier = TIER.replace("1h", "5m");
    let nodes = ["+0", "+10", "-10", "+2h"]
        .map(|offset| Node::start(Node::launch(&redis.url(), PATIENT, &tier).wall_clock(offset)));
    let responses = nodes.each_ref().map(|node| node.send(&keyed("a")));
    let hour = |index: usize| responses[index].header("date").unwrap()[17..19].to_owned();
    assert_ne!(hour(0), hour(3), "the clocks don't differ");
    let reset = responses[0].number("x-ratelimit-reset");
    assert!(responses.iter().all(|response| response.number("x-ratelimit-reset") == reset));
    assert_eq!(count(&at_once(&nodes, &keyed("a"), 100), 200), 36);
}

#[test]
#[ignore = "needs redis"]
fn every_counter_expires_when_its_units_are_back_and_holds_no_secret() {
    let redis = Redis::single();
    let algorithms = ["fixed-window", "sliding-window", "token-bucket"];
    let tier =
        |name| format!("{}algorithm = '{name}'\n", TIER.replace("api", name).replace("40", "2"));
    // A lone fixed window takes the script's short path.
    for tiers in [TIER.to_owned(), algorithms.map(tier).concat()] {
        Node::new(&redis.url(), STRICT, &tiers).statuses(&keyed("hunter2"), 3);
    }
    let counters: Vec<_> = redis.keys().into_iter().filter(|key| key.contains(":v1:{")).collect();
    assert_eq!(counters.len(), 4);
    for key in counters {
        let left: i64 = redis.server().query(&format!("PTTL {key}"));
        assert!(
            (3_500_000..=3_600_000).contains(&left) && !key.contains("hunter2"),
            "{key}: {left}"
        );
    }
}
