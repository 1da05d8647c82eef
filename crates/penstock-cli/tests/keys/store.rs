//! Runs one scenario on each store.

use std::ops::Deref;

use testkit::{Launch, Penstock, Redis, Request, Upstream};

/// Makes a test of each scenario in memory, and one test of them all on Redis and on a cluster.
macro_rules! on_every_store {
    ($($scenario:ident),* $(,)?) => {
        mod memory {
            $(#[test]
            fn $scenario() {
                super::$scenario(&crate::store::Store::Memory);
            })*
        }

        #[test]
        #[ignore = "needs redis"]
        fn redis() {
            let store = crate::store::Store::Shared(testkit::Redis::single());
            $($scenario(&store);)*
        }

        #[test]
        #[ignore = "needs redis"]
        fn cluster() {
            let store = crate::store::Store::Shared(testkit::Redis::cluster());
            $($scenario(&store);)*
        }
    };
}
pub(crate) use on_every_store;

/// What a policy finds in `${ADMIN_TOKEN}`.
pub const TOKEN: &str = "an-admin-token-for-these-tests";

pub enum Store {
    Memory,
    Shared(Redis),
}

impl Store {
    /// Empties the store. An outage gives 503, so that no test can pass on the local fallback.
    pub fn launch(&self, policy: &str) -> Launch {
        let url = match self {
            Self::Memory => "memory".to_owned(),
            Self::Shared(redis) => {
                redis.servers.iter().for_each(|server| server.run("FLUSHALL"));
                redis.url()
            }
        };
        let table = "\n[store]\ntimeout = '5s'\non_error = 'refuse'\n";
        let policy = match policy.split_once("\n[store]\n") {
            Some((before, after)) => format!("{before}{table}{after}"),
            None => format!("{policy}{table}"),
        };
        let launch = Penstock::serve(&policy).admin().env("ADMIN_TOKEN", TOKEN);
        launch.args(&["--store", &url, "--workers", "2"])
    }

    pub fn proxy(&self, policy: &str) -> Proxy {
        Proxy::start(self.launch(policy), Upstream::start())
    }
}

/// Penstock and the application behind it.
pub struct Proxy {
    penstock: Penstock,
    pub application: Upstream,
}

impl Proxy {
    pub fn start(launch: Launch, application: Upstream) -> Self {
        Self { penstock: launch.upstream(&application).start(), application }
    }

    /// How often a request reaches the application before the first 429, up to 100.
    #[track_caller]
    pub fn allowance(&self, request: &Request) -> usize {
        let before = self.application.count();
        for sent in 0..100 {
            let response = self.send(request);
            if self.application.count() - before == sent {
                assert_eq!(response.status, 429, "{}", response.text());
                return sent;
            }
        }
        100
    }
}

impl Deref for Proxy {
    type Target = Penstock;

    fn deref(&self) -> &Penstock {
        &self.penstock
    }
}

/// A tier of `limit` an hour, with further lines of its own.
pub fn tier(name: &str, limit: u32, rest: &str) -> String {
    format!("[[tier]]\nname = '{name}'\nlimit = {limit}\nwindow = '1h'\n{rest}\n")
}
