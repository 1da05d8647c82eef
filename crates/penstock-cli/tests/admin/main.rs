//! The admin API, the `client` commands, the dashboard and the metrics.
#![cfg(test)]

mod api;
mod billing;
mod commands;
mod dashboard;
mod events;
mod finding;
mod health;
mod history;
mod ipv6;
mod manual;
mod metrics;
mod nodes;
mod recovery;
mod secrets;
mod state_file;
mod transfer;

use std::ops::Deref;

use serde_json::Value;
use testkit::{Launch, Penstock, Request, Response, Upstream};

const TOKEN: &str = "an-admin-token-for-these-tests";
const POLICY: &str = r#"
admin.token = "an-admin-token-for-these-tests"
exempt = { addresses = ["127.0.0.9"], routes = ["/health"] }
store = { timeout = "5s" }
tier = [
  { name = "login", limit = 2, window = "1h", routes = ["/login"], block_for = "2h" },
  { name = "keys", limit = 2, window = "1h", routes = ["/data"], key = "header:x-key", plans = { pro = 5 } },
  { name = "users", limit = 2, window = "1h", routes = ["/users/:name"], key = "param:name|lower" },
  { name = "each", limit = 1, window = "1h", routes = ["/a", "/b"], key = ["ip", "route"], hidden = true },
]"#;

/// Tiers that know one client by different ids, two of them only together with a place.
const SPELLINGS: &str = r#"
admin.token = "an-admin-token-for-these-tests"
tier = [
  { name = "lower", limit = 1, window = "1h", routes = ["/lower"], key = "header:x-key|lower" },
  { name = "exact", limit = 1, window = "1h", routes = ["/data"], key = ["header:x-key", "route"], plans = { pro = 5 } },
  { name = "items", limit = 1, window = "1h", routes = ["/items/:id"], key = ["bearer", "param:id"] },
]"#;

struct Node {
    penstock: Penstock,
    application: Upstream,
}

impl Node {
    fn new() -> Self {
        Self::start(Penstock::serve(POLICY))
    }

    fn start(launch: Launch) -> Self {
        let application = Upstream::start();
        Self { penstock: launch.upstream(&application).admin().start(), application }
    }

    /// `call` is a method, a route below `/api/v1/` and perhaps a body, with spaces between.
    fn try_call(&self, call: &str) -> Response {
        let mut words = call.splitn(3, ' ');
        let request =
            Request::new(words.next().unwrap(), &format!("/api/v1/{}", words.next().unwrap()));
        request.bearer(TOKEN).body(words.next().unwrap_or_default()).send(self.admin())
    }

    #[track_caller]
    fn call(&self, call: &str) -> Value {
        let response = self.try_call(call);
        assert_eq!(response.status, 200, "{call}: {}", response.text());
        response.json()
    }

    fn passes(&self, request: &Request) -> usize {
        self.statuses(request, 8).iter().filter(|&&status| status == 200).count()
    }
}

impl Deref for Node {
    type Target = Penstock;

    fn deref(&self) -> &Penstock {
        &self.penstock
    }
}

fn with_key(key: &str) -> Request {
    Request::get("/data").header("x-key", key)
}
