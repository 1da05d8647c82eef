//! The engine's public API: resolve, charge, settle, and what an operator does.
#![cfg(test)]

mod bans;
mod billing;
mod bodies;
mod callers;
mod charging;
mod events;
mod headers;
mod history;
mod look_ups;
mod max_wait;
mod operator;
mod parts;
mod reloads;
mod routes;
mod settling;
mod state_file;
mod transfer;
mod usage;
mod waiting;

use std::net::IpAddr;

use http::{HeaderMap, Method};
use penstock::{Allowance, Limiter, ManualClock, Request};

/// 2023-11-14 22:13:20.250 UTC.
const START: u64 = 1_700_000_000_250;
const PEER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(203, 0, 113, 7));

struct Rig {
    limiter: Limiter,
    clock: ManualClock,
}

impl Rig {
    fn new(policy: &str) -> Self {
        let clock = ManualClock::at(START);
        let builder = Limiter::builder(policy.parse().unwrap()).clock(&clock).with_bodies();
        Self { limiter: builder.build().unwrap(), clock }
    }

    async fn get(&self, target: &str) -> Allowance {
        let headers = HeaderMap::new();
        let request = Request::new(&Method::GET, target, &headers, PEER);
        self.limiter.resolve(&request).await.spend().await
    }
}

/// Makes a test on memory, and one on Redis, of each `async fn(impl Start)`.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn memory() {
                super::$case(async |policy: &str| crate::Rig::new(&format!("store.state_file = 'off'\n{policy}"))).await;
            }

            #[cfg(feature = "redis")]
            #[tokio::test]
            #[ignore = "needs redis"]
            async fn redis() {
                let redis = testkit::Redis::single();
                super::$case(async |policy: &str| {
                    redis.server().run("FLUSHALL");
                    let store = format!("url = '{}', timeout = '20s', on_error = 'refuse'", redis.url());
                    let rig = crate::Rig::new(&format!("store = {{ {store} }}\n{policy}"));
                    rig.limiter.started().await;
                    rig
                })
                .await;
            }
        }
    )*};
}
use on_both_stores;

trait Start: AsyncFn(&str) -> Rig {}
impl<F: AsyncFn(&str) -> Rig> Start for F {}
