use std::time::Duration;

use http::{Method, StatusCode};

use super::leaders::PLACES;
use super::sampler::Sampler;
use super::top_keys::{PERIOD, Ranking};
use super::*;
use crate::request::KeyId;
use crate::time::Clock;

fn key(number: u64) -> KeyId {
    format!("{number:024x}").parse().unwrap()
}

fn rendered(metrics: &Metrics) -> String {
    metrics.render("app", &StoreStats { keys: 0, max_keys: 9, ..StoreStats::default() })
}

#[test]
fn counts_from_many_short_lived_threads_add_up() {
    let metrics = Metrics::default();
    let (tier, route) = (metrics.tier("auth"), metrics.route("/a"));
    for _ in 0..3 {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..1000 {
                        tier.count(Tally::Refused);
                        route.observe(&Method::GET, StatusCode::OK, Duration::ZERO);
                        metrics.count(Occurrence::Banned);
                    }
                });
            }
        });
    }
    let text = rendered(&metrics);
    assert!(text.contains("app_decisions_total{tier=\"auth\",outcome=\"refused\"} 12000\n"));
    assert!(text.contains("app_decisions_total{tier=\"auth\",outcome=\"allowed\"} 0\n"));
    assert!(text.contains("_count{method=\"GET\",route=\"/a\",status_code=\"200\"} 12000\n"));
    assert!(text.contains("app_screened_requests_total{reason=\"banned\"} 12000\n"));
}

#[test]
fn buckets_are_cumulative_and_include_their_bound() {
    let metrics = Metrics::default();
    let route = metrics.route("/a");
    for micros in [1000, 1001, 250_000, 99_000_000] {
        route.observe(&Method::POST, StatusCode::CREATED, Duration::from_micros(micros));
    }
    route.observe(&Method::POST, StatusCode::TOO_MANY_REQUESTS, Duration::ZERO);
    let text = rendered(&metrics);
    let labels = r#"method="POST",route="/a",status_code="201""#;
    for (bound, count) in [("0.001", 1), ("0.005", 2), ("0.25", 3), ("30", 3), ("+Inf", 4)] {
        assert!(text.contains(&format!("_bucket{{{labels},le=\"{bound}\"}} {count}\n")), "{text}");
    }
    assert!(text.contains(&format!("_sum{{{labels}}} 99.252001\n")), "{text}");
    assert!(text.contains("status_code=\"429\"} 1\n"));
}

#[test]
fn invented_methods_share_a_label_and_labels_are_escaped() {
    let metrics = Metrics::default();
    let route = metrics.route("/a\"b\\c\n");
    for method in ["PURGE", "get"] {
        route.observe(&method.parse().unwrap(), StatusCode::OK, Duration::ZERO);
    }
    let series = r#"_count{method="other",route="/a\"b\\c\n",status_code="200"} 2"#;
    assert!(rendered(&metrics).contains(series));
}

#[test]
fn quiet_traffic_is_ranked_exactly() {
    let (tier, clock) = (TierMetrics::default(), &Clock::system());
    let sender = || Sender { address: [192, 0, 2, 1].into(), ipv6_prefix: 56, clock };
    for (number, requests, refused) in [(1, 20, false), (2, 5, false), (2, 7, true)] {
        (0..requests)
            .for_each(|_| tier.sample(key(number), refused, || format!("client {number}"), sender));
    }
    let top = tier.top_keys(10);
    let row = |n, requests| TopKey { id: key(n), label: format!("client {n}"), requests };
    assert_eq!(top.busiest, [row(1, 20), row(2, 12)]);
    assert_eq!(top.most_refused, [row(2, 7)]);
}

#[test]
fn heavy_keys_stand_out_of_a_flood_that_is_mostly_skipped() {
    fastrand::seed(7);
    let (sampler, mut ranking, mut samples) = (Sampler::default(), Ranking::default(), 0);
    // Two million requests in ten seconds: a fifth from one key, a tenth from another.
    for request in 0..2_000_000 {
        let number = match request % 10 {
            0 | 5 => 1,
            3 => 2,
            _ => 100 + request,
        };
        if !sampler.skips() {
            samples += 1;
            ranking.add(key(number), sampler.take(request / 200), request / 200, Arc::default);
        }
    }
    let leaders = ranking.leaders(usize::MAX, 10_000);
    assert!(leaders.len() <= PLACES);
    assert_eq!([leaders[0].id, leaders[1].id], [key(1), key(2)]);
    assert!(leaders[0].requests.abs_diff(400_000) < 40_000, "{:?}", leaders[0]);
    assert!(leaders[2].requests < 2000, "a newcomer is not credited with others' requests");
    assert!(samples < 30_000, "{samples}");
}

#[test]
fn after_a_burst_the_next_request_counts_once() {
    let sampler = Sampler::default();
    for _ in 0..5000 {
        sampler.take(0);
    }
    sampler.wake(1000);
    assert!(!sampler.skips());
    assert_eq!(sampler.take(1000), 1);
    assert!(!sampler.skips());
}

#[test]
fn a_key_is_forgotten_after_two_periods() {
    let mut ranking = Ranking::default();
    ranking.add(key(1), 3, 0, Arc::default);
    ranking.add(key(1), 4, PERIOD, Arc::default);
    assert_eq!(ranking.leaders(1, PERIOD)[0].requests, 7);
    assert_eq!(ranking.leaders(1, 2 * PERIOD)[0].requests, 4);
    assert_eq!(ranking.leaders(1, 3 * PERIOD), []);
}
