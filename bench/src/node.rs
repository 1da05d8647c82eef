//! The Node package's Express middleware, beside express-rate-limit.

use std::process::Command;

use testkit::Redis;

use crate::report::{Figure, Target};
use crate::rounds::{Contender, Effort, Series, alternate};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/middleware.mjs");
const PEER: &str = "express-rate-limit";

pub fn in_memory(effort: Effort) -> Vec<Figure> {
    let contenders = ["penstock", "defaults", "timed", "peer", "nothing"].map(|who| {
        let contender: Contender<'_, 1> = (who, Box::new(move || [turn("cpu", who, effort, None)]));
        contender
    });
    let [times] = alternate(effort.rounds, contenders.into());
    let [ours, defaults, timed, peer, harness] = [0, 1, 2, 3, 4].map(|at| &times[at].values);
    let figure = |work: &str, ours: &[f64], peer: &[f64], target| {
        let both = [("Penstock", ours), (PEER, peer)];
        let both = both.map(|(name, values)| Series { name, values: values.to_vec() });
        Figure::new(work, " µs", both.into(), target)
    };
    let net = |times: &[f64]| times.iter().zip(harness).map(|(a, b)| a - b).collect::<Vec<_>>();
    let target = Target::RatioAtMost(0.6);
    vec![
        figure("CPU of the Express middleware, with the harness", ours, peer, target),
        figure("The same, less the harness", &net(ours), &net(peer), target),
        figure("Less the harness, on default headers", &net(defaults), &net(peer), Target::None),
        figure("Less the harness, timing responses", &net(timed), &net(peer), Target::None),
    ]
}

pub fn on_redis(effort: Effort) -> Vec<Figure> {
    let turn = |who: &str| turn("cpu", who, effort, Some(&Redis::single()));
    let times = compare(effort.rounds, "Two rate-limit-redis limiters", turn);
    let work = "CPU of two tiers in Express, with Redis's own";
    vec![Figure::new(work, " µs", times, Target::RatioAtMost(1.0))]
}

pub fn memory(effort: Effort) -> Vec<Figure> {
    let bytes = compare(effort.few_rounds(), PEER, |who| turn("memory", who, effort, None));
    let work = "Memory for each of 1 million addresses in Express";
    vec![Figure::new(work, " B", bytes, Target::RatioAtMost(0.33))]
}

fn compare(rounds: usize, peer: &'static str, turn: impl Fn(&str) -> f64) -> Vec<Series> {
    let contenders: Vec<Contender<'_, 1>> =
        vec![("Penstock", Box::new(|| [turn("penstock")])), (peer, Box::new(|| [turn("peer")]))];
    let [series] = alternate(rounds, contenders);
    series
}

fn turn(work: &str, contender: &str, effort: Effort, redis: Option<&Redis>) -> f64 {
    let output = Command::new("node")
        .args(["--expose-gc", SCRIPT, work, contender, &effort.span.as_millis().to_string()])
        .args(redis.map(Redis::url))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
}
