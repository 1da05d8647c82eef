//! The longest that one decision takes while the store's tables grow, and while they are cleaned.
//!
//! It includes whatever the operating system takes from the thread. While cleaning, most of it is
//! glibc handing the emptied tables back; the binary uses mimalloc, which this doesn't measure.

use std::time::{Duration, Instant};

use penstock::Limiter;

use crate::report::{Figure, Target};
use crate::rounds::{Effort, alternate};
use crate::workload::{self, AMPLE, MILLION, address, runtime};

/// The window outlasts the growth, so that all the keys are there before any is cleaned.
const WINDOW: Duration = Duration::from_secs(2);
const FEW: u32 = 10_000;

pub fn longest(effort: Effort) -> Vec<Figure> {
    let [growing, cleaning] =
        alternate(effort.rounds, vec![("Penstock", Box::new(grow_then_clean))]);
    vec![
        Figure::new(
            "Longest decision while growing to 1 million keys",
            " ms",
            growing,
            Target::AtMost(5.0),
        ),
        Figure::new(
            "Longest decision while 1 million keys are cleaned",
            " ms",
            cleaning,
            Target::AtMost(5.0),
        ),
    ]
}

fn grow_then_clean() -> [f64; 2] {
    let policy = format!(
        "[store]\nmax_keys = {}\n[[tier]]\nname = 'api'\nlimit = {AMPLE}\nwindow = '{}s'",
        2 * MILLION,
        WINDOW.as_secs()
    );
    let limiter = workload::limiter(policy.parse().unwrap());
    let keys = || limiter.operator().status().keys;
    let growing = longest_decision(&limiter, 0..MILLION);
    assert_eq!(keys(), MILLION as usize, "the machine is too slow for this row");

    // Enough clients to meet every shard, so that whichever is being cleaned makes one wait.
    let clients = (0..FEW).cycle().take_while(|&client| client > 0 || keys() > FEW as usize);
    let cleaning = longest_decision(&limiter, clients);
    [growing, cleaning].map(|pause| pause.as_secs_f64() * 1e3)
}

fn longest_decision(limiter: &Limiter, clients: impl Iterator<Item = u32>) -> Duration {
    let tier = limiter.tier("api").unwrap();
    runtime().block_on(async {
        let mut longest = Duration::ZERO;
        for client in clients.map(address) {
            let started = Instant::now();
            assert!(tier.check(client).await.is_allowed());
            longest = longest.max(started.elapsed());
        }
        longest
    })
}
