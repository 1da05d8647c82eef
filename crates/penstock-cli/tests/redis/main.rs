//! The binary on real Redis servers: several nodes, outages, and each topology.
#![cfg(test)]

mod checkup;
mod connecting;
mod distance;
mod failover;
mod hosts;
mod nodes;
mod outages;
mod slots;
mod topologies;

use std::ops::Deref;
use std::thread;

use testkit::{Launch, Penstock, Request, Upstream, wait_until};

/// Forty an hour for each value of `X-Key`.
const TIER: &str = "[[tier]]\nname = 'api'\nlimit = 40\nwindow = '1h'\nkey = 'header:x-key'\n";
/// An outage gives 503, so that no test passes on the local counts by accident.
const STRICT: &str = "on_error = 'refuse'";
/// For a Redis that a test holds up, and for bursts, which starve a debug build on a busy machine.
const PATIENT: &str = "timeout = '5s'\non_error = 'refuse'";

struct Node {
    penstock: Penstock,
    _application: Upstream,
}

impl Node {
    fn launch(url: &str, store_keys: &str, tiers: &str) -> Launch {
        Penstock::serve(&format!("[store]\nurl = '{url}'\n{store_keys}\n{tiers}"))
    }

    fn new(url: &str, store_keys: &str, tiers: &str) -> Self {
        Self::start(Self::launch(url, store_keys, tiers))
    }

    fn start(launch: Launch) -> Self {
        let application = Upstream::start();
        let penstock = launch.upstream(&application).admin().args(&["--workers", "2"]).start();
        Self { penstock, _application: application }
    }

    /// What a key has left after one more request.
    #[track_caller]
    fn spend(&self, key: &str) -> u64 {
        let response = self.send(&keyed(key));
        assert_eq!(response.status, 200);
        response.number("x-ratelimit-remaining")
    }

    fn wait_for_store(&self, up: bool) {
        let is_up = || self.metric("penstock_store_up", &[]) == 1.0;
        wait_until("the store's health to change", || is_up() == up);
    }
}

impl Deref for Node {
    type Target = Penstock;

    fn deref(&self) -> &Penstock {
        &self.penstock
    }
}

/// The very rule that the docs give, with the password `hunter2`.
fn documented_user() -> String {
    let command = testkit::manual::block("stores.md#redis", "text");
    command.trim().strip_prefix("ACL SETUSER ").unwrap().replace("PASSWORD", "hunter2")
}

fn keyed(key: &str) -> Request {
    Request::get("/").header("x-key", key)
}

/// Sends `times` requests at once, spread over the nodes, and gives their statuses.
fn at_once(nodes: &[Node], request: &Request, times: usize) -> Vec<u16> {
    thread::scope(|scope| {
        let send = |index: usize| {
            let address = nodes[index % nodes.len()].address;
            scope.spawn(move || request.send(address).status)
        };
        let threads: Vec<_> = (0..times).map(send).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn count(statuses: &[u16], status: u16) -> usize {
    statuses.iter().filter(|&&each| each == status).count()
}
