//! The Node package's Express middleware, beside express-rate-limit.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use testkit::Redis;

use crate::report::{Figure, Target};
use crate::rounds::{Contender, Effort, Series, alternate, alternate_warm};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/middleware.mjs");
const PEER: &str = "express-rate-limit";
/// Short, so that the contenders of a round meet the machine at the same speed.
const TURN_MILLIS: u128 = 50;

pub fn in_memory(effort: Effort) -> Vec<Figure> {
    let contenders = ["penstock", "defaults", "timed", "peer", "nothing"];
    let [ours, defaults, timed, peer, harness] = cpu(contenders, effort, || None);
    let figure =
        |work, ours, peer, target| Figure::new(work, " µs", beside(PEER, ours, peer), target);
    let net = |times: &[f64]| times.iter().zip(&harness).map(|(a, b)| a - b).collect();
    let target = Target::RatioAtMost(0.6);
    vec![
        figure(
            "CPU of the Express middleware, with the harness",
            ours.clone(),
            peer.clone(),
            target,
        ),
        figure("The same, less the harness", net(&ours), net(&peer), target),
        figure("Less the harness, on default headers", net(&defaults), net(&peer), Target::None),
        figure("Less the harness, timing responses", net(&timed), net(&peer), Target::None),
    ]
}

pub fn on_redis(effort: Effort) -> Vec<Figure> {
    let [ours, peer] = cpu(["penstock", "peer"], effort, || Some(Redis::single()));
    let times = beside("Two rate-limit-redis limiters", ours, peer);
    let work = "CPU of two tiers in Express, with Redis's own";
    vec![Figure::new(work, " µs", times, Target::RatioAtMost(1.0))]
}

pub fn memory(effort: Effort) -> Vec<Figure> {
    let contenders =
        [("Penstock", "penstock"), (PEER, "peer")].map(|(name, who)| -> Contender<'_, 1> {
            (name, Box::new(move || [Middleware::start(who, None).ask("memory")]))
        });
    let [bytes] = alternate(effort.few_rounds(), contenders.into());
    let work = "Memory for each of 1 million addresses in Express";
    vec![Figure::new(work, " B", bytes, Target::RatioAtMost(0.33))]
}

fn beside(name: &'static str, ours: Vec<f64>, peer: Vec<f64>) -> Vec<Series> {
    vec![Series { name: "Penstock", values: ours }, Series { name, values: peer }]
}

/// Each round has fresh processes, since V8 compiles no two alike.
fn cpu<const N: usize>(
    names: [&'static str; N],
    effort: Effort,
    redis: impl Fn() -> Option<Redis>,
) -> [Vec<f64>; N] {
    let turns = (effort.span.as_millis() / TURN_MILLIS) as usize;
    let mut rounds = names.map(|_| Vec::new());
    for _ in 0..effort.rounds {
        let contenders = names.map(|who| -> Contender<'_, 1> {
            let mut middleware = Middleware::start(who, redis());
            (who, Box::new(move || [middleware.ask(TURN_MILLIS)]))
        });
        let [times] = alternate_warm(turns, contenders.into());
        for (means, Series { values, .. }) in rounds.iter_mut().zip(times) {
            means.push(values.iter().sum::<f64>() / turns as f64);
        }
    }
    rounds
}

struct Middleware {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    _redis: Option<Redis>,
}

impl Middleware {
    fn start(contender: &str, redis: Option<Redis>) -> Self {
        let mut process = Command::new("node")
            .args(["--expose-gc", SCRIPT, contender])
            .args(redis.as_ref().map(Redis::url))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, answers, _redis: redis }
    }

    fn ask(&mut self, line: impl Display) -> f64 {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.answers.next().expect("the middleware's process failed").unwrap().parse().unwrap()
    }
}

impl Drop for Middleware {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}
