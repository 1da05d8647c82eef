//! Resident memory: for each key, past the cap, and at rest.

use std::ops::Range;
use std::process::Command;
use std::thread::sleep;
use std::time::Instant;

use clap::ValueEnum;
use governor::RateLimiter;
use testkit::Penstock;

use crate::report::{Figure, Target};
use crate::rounds::{Effort, Series, alternate};
use crate::workload::{self, MILLION, address, ample_quota, one_tier, runtime};

const MEGABYTE: f64 = 1e6;

/// What a fresh process fills, so that no memory freed by an earlier row is used again unseen.
#[derive(Clone, Copy, ValueEnum)]
pub enum Fill {
    Penstock,
    Governor,
    /// A store with the default cap, once and then nine times more.
    PastTheCap,
}

pub fn per_key(effort: Effort) -> Vec<Figure> {
    let bytes_each = |fill| [growth(fill)[0] / f64::from(MILLION)];
    let [sizes] = alternate(
        effort.few_rounds(),
        vec![
            ("Penstock", Box::new(|| bytes_each(Fill::Penstock))),
            ("governor", Box::new(|| bytes_each(Fill::Governor))),
        ],
    );
    vec![Figure::new(
        "Memory for each of 1 million address keys",
        " B",
        sizes,
        Target::AtMost(64.0),
    )]
}

pub fn past_the_cap(effort: Effort) -> Vec<Figure> {
    let runs: Vec<Vec<f64>> = (0..effort.few_rounds()).map(|_| growth(Fill::PastTheCap)).collect();
    let stage = |name, index: usize| Series {
        name,
        values: runs.iter().map(|run| run[index] / MEGABYTE).collect(),
    };
    let sizes = vec![stage("Penstock", 1), stage("After 1 million", 0)];
    vec![Figure::new(
        "Memory after 10 million clients, capped at 1 million",
        " MB",
        sizes,
        Target::RatioAtMost(1.1),
    )]
}

pub fn idle(effort: Effort) -> Vec<Figure> {
    let penstock = Penstock::demo("clipcash").start();
    assert_eq!(penstock.get("/clips").status, 200);
    let rest = || {
        let (started, cpu_before) = (Instant::now(), penstock.process.cpu_time());
        sleep(effort.span * 4);
        let share = (penstock.process.cpu_time() - cpu_before).div_duration_f64(started.elapsed());
        [penstock.process.memory() as f64 / MEGABYTE, share * 100.0]
    };
    let [memory, cpu] = alternate(effort.few_rounds(), vec![("Penstock", Box::new(rest))]);
    vec![
        Figure::new("Memory of an idle server", " MB", memory, Target::AtMost(20.0)),
        Figure::new("CPU of an idle server, as a share of one core", "%", cpu, Target::AtMost(0.1)),
    ]
}

/// Bytes that a fresh process has grown by, after each stage of the fill.
fn growth(fill: Fill) -> Vec<f64> {
    let mut fresh = Command::new(std::env::current_exe().unwrap());
    fresh.args(["--fill", fill.to_possible_value().unwrap().get_name()]);
    serde_json::from_value(testkit::run(&mut fresh).json()).unwrap()
}

/// The other side of [`growth`].
pub fn print_growth(fill: Fill) {
    let before = resident();
    let fill_penstock = |max_keys, stages: &[Range<u32>]| -> Vec<u64> {
        let limiter = workload::limiter(one_tier(max_keys));
        let tier = limiter.tier("api").unwrap();
        let stage = async |clients: Range<u32>| {
            for client in clients.map(address) {
                assert!(tier.check(client).await.is_allowed());
            }
            resident() - before
        };
        stages.iter().map(|clients| runtime().block_on(stage(clients.clone()))).collect()
    };
    let first_million = 0..MILLION;
    let growth = match fill {
        Fill::Penstock => fill_penstock(2 * MILLION, &[first_million]),
        Fill::PastTheCap => fill_penstock(MILLION, &[first_million, MILLION..10 * MILLION]),
        Fill::Governor => {
            let governor = RateLimiter::keyed(ample_quota());
            assert!(first_million.map(address).all(|client| governor.check_key(&client).is_ok()));
            vec![resident() - before]
        }
    };
    println!("{growth:?}");
}

/// Data only: the program's own code is paged in as it runs, and is no cost of a key.
fn resident() -> u64 {
    testkit::memory_of(std::process::id(), "RssAnon")
}
