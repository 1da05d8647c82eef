//! The longest that one decision takes while the store's tables grow, and while they are cleaned.

use std::thread;
use std::time::{Duration, Instant};

use penstock::Limiter;
use penstock::internal::{Clock, limiter_on, sweep};

use crate::report::{Figure, Target};
use crate::rounds::{Effort, alternate};
use crate::workload::{MILLION, address, one_tier, runtime};

const TWO_WINDOWS: u64 = 2 * 3_600_000;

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
    let clock = Clock::starting_at(1_800_000_000_000);
    let limiter = runtime().block_on(limiter_on(one_tier(2 * MILLION), clock.clone())).unwrap();
    let growing = longest_decision(&limiter, 0..MILLION);

    clock.advance(TWO_WINDOWS);
    let cleaning = thread::scope(|scope| {
        let cleaner = scope.spawn(|| sweep(&limiter));
        // Enough clients to meet every shard, so that whichever is being cleaned makes one wait.
        longest_decision(&limiter, (0..10_000).cycle().take_while(|_| !cleaner.is_finished()))
    });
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
