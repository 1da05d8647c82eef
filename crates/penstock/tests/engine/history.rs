//! What was said to whom and when, on both stores.

use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderMap, Method};
use penstock::Request;
use penstock::internal::{History, HistorySeries, RefusedClient};

use crate::{Rig, START, Start, on_both_stores};

const MINUTE: u64 = 60_000;
const FIRST_MINUTE: u64 = START - START % MINUTE;
const POLICY: &str = "
clients.deny = ['192.0.2.66']
exempt.routes = ['/health']
tier = [
  { name = 'users', limit = 1, window = '1h', routes = ['/users/:name'], key = 'param:name|lower' },
  { name = 'keys', limit = 0, window = '1h', routes = ['/data'], key = 'query:key' },
  { name = 'trial', limit = 0, window = '1h', routes = ['/trial'], shadow = true },
]";

on_both_stores!(
    each_outcome_has_its_minute_and_each_client_its_times,
    a_flood_of_keys_is_counted_exactly_and_its_source_is_named,
);

impl Rig {
    async fn repeat_from(&self, from: [u8; 4], target: &str, times: usize) {
        let headers = HeaderMap::new();
        for _ in 0..times {
            let request = Request::new(&Method::GET, target, &headers, IpAddr::from(from));
            drop(self.limiter.resolve(&request).await.spend().await);
        }
    }

    /// Flushes on both sides of the step, so that no request lands in the wrong minute.
    async fn flush_and_advance(&self, seconds: u64) {
        self.limiter.flush().await;
        self.clock.advance(Duration::from_secs(seconds));
        self.limiter.flush().await;
    }

    async fn history(&self, minutes: u64) -> History {
        self.limiter.operator().history(minutes, None).await.unwrap()
    }
}

/// Each count that isn't 0, by its minute's distance from the first.
fn counts(series: &HistorySeries) -> Vec<(u64, &'static str, u64)> {
    let minutes = series.minutes.iter().flat_map(|(at, counts)| {
        counts.iter().map(move |(&outcome, &count)| ((at - FIRST_MINUTE) / MINUTE, outcome, count))
    });
    minutes.filter(|&(_, _, count)| count > 0).collect()
}

/// With the seconds from the start to the first and the last refusal.
fn named(clients: &[RefusedClient]) -> Vec<(&str, u64, u64, u64)> {
    let second = |instant: u64| (instant - START) / 1000;
    clients.iter().map(|it| (&*it.key, it.refused, second(it.first), second(it.last))).collect()
}

async fn each_outcome_has_its_minute_and_each_client_its_times(start: impl Start) {
    let rig = start(POLICY).await;
    rig.repeat_from([192, 0, 2, 1], "/users/Ann%20B", 4).await;
    rig.flush_and_advance(10).await;
    rig.repeat_from([192, 0, 2, 2], "/users/ann%20b", 2).await;
    rig.repeat_from([192, 0, 2, 66], "/", 3).await;
    rig.repeat_from([192, 0, 2, 1], "/health", 1).await;
    rig.flush_and_advance(3590).await;
    rig.repeat_from([192, 0, 2, 3], "/users/bob", 2).await;
    rig.repeat_from([192, 0, 2, 3], "/data?key=hunter2", 1).await;
    rig.repeat_from([192, 0, 2, 3], "/trial", 2).await;

    let history = rig.history(61).await;
    let [users, keys, trial] = &history.tiers[..] else { panic!("{history:?}") };
    assert_eq!((&history.missing, users.is_sampled), (&None, false));
    let expected = [(0, "allowed", 1), (0, "refused", 5), (60, "allowed", 1), (60, "refused", 1)];
    assert_eq!(counts(users), expected);
    assert_eq!(
        named(&users.top_refused),
        [("param:name=ann b", 5, 0, 10), ("param:name=bob", 1, 3600, 3600)]
    );
    assert_eq!(
        named(&users.top_addresses)[..2],
        [("192.0.2.1", 3, 0, 0), ("192.0.2.2", 2, 10, 10)]
    );
    assert!(keys.top_refused[0].key.starts_with("id:"), "{keys:?}");
    assert_eq!(counts(trial), [(60, "shadow_refused", 2)]);
    assert_eq!(counts(&history.screened), [(0, "denied", 3), (0, "exempt", 1)]);
    assert_eq!(named(&history.screened.top_addresses), [("192.0.2.66", 3, 10, 10)]);

    assert_eq!(counts(&rig.history(60).await.tiers[0]), expected[2..]);
    let spike = rig.limiter.operator().history(1, Some(START)).await.unwrap();
    assert_eq!(named(&spike.tiers[0].top_refused), [("param:name=ann b", 5, 0, 10)]);
    rig.flush_and_advance(23 * 3600).await;
    assert_eq!(counts(&rig.history(1440).await.tiers[0]), expected[2..]);
    let ended = rig.limiter.operator().history(1, Some(START)).await.unwrap();
    assert_eq!(counts(&ended.tiers[0]), []);
    for minutes in [0, 1441, u64::MAX] {
        assert!(rig.limiter.operator().history(minutes, Some(u64::MAX)).await.is_err());
    }
}

async fn a_flood_of_keys_is_counted_exactly_and_its_source_is_named(start: impl Start) {
    let rig = start(POLICY).await;
    for round in 0..4 {
        for number in 0..400 {
            rig.repeat_from([192, 0, 2, 9], &format!("/data?key={round}-{number}"), 1).await;
        }
        rig.limiter.flush().await;
    }
    let keys = &rig.history(1).await.tiers[1];
    assert_eq!(counts(keys), [(0, "refused", 1600)]);
    assert_eq!((keys.top_refused.len(), keys.is_sampled), (10, true));
    assert_eq!(keys.top_addresses[0].key, "192.0.2.9");
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs redis"]
async fn rows_that_are_sent_again_count_once_and_stay_small_and_expire() {
    let redis = testkit::Redis::single();
    let rig = Rig::new(&format!("store = {{ url = '{}', timeout = '2s' }}\n{POLICY}", redis.url()));
    rig.limiter.started().await;
    for client in 0..30 {
        let name = format!("/users/{client:0>length$}", length = 85 + usize::from(client % 2) * 90);
        rig.repeat_from([192, 0, 2, client], &name, 2).await;
        rig.limiter.flush().await;
    }
    rig.repeat_from([192, 0, 2, 66], "/", 3).await;
    // Redis runs the call once it thaws, long after its sender has given up.
    redis.server().freeze();
    rig.limiter.flush().await;
    redis.server().thaw();
    let hour = format!("penstock:{{controls}}:v1:history:{}", START / 3_600_000);
    let fields = || redis.server().query::<Vec<String>>(&format!("HVALS {hour}"));
    testkit::wait_until("the call to run", || fields().iter().any(|it| it.contains("denied")));
    for _ in 0..2 {
        assert_eq!(counts(&rig.history(1).await.screened), [(0, "denied", 3)]);
        rig.limiter.flush().await;
    }
    assert_eq!(counts(&rig.history(1).await.tiers[0]), [(0, "allowed", 30), (0, "refused", 30)]);
    assert!(fields().len() == 3 && fields().iter().all(|it| it.len() < 2500), "{:?}", fields());
    let hours_left = redis.server().query::<u64>(&format!("TTL {hour}")) / 3600;
    assert_eq!(hours_left, 24);
}

#[tokio::test]
async fn a_tier_that_a_reload_takes_away_keeps_its_history() {
    let rig = Rig::new(POLICY);
    rig.repeat_from([192, 0, 2, 1], "/trial", 2).await;
    rig.limiter.reload(POLICY.replace("'trial'", "'renamed'").parse().unwrap()).unwrap();
    let history = rig.history(1).await;
    assert_eq!(history.tiers[3].name, "trial");
    assert_eq!(counts(&history.tiers[3]), [(0, "shadow_refused", 2)]);
}
