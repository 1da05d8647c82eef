//! An upgrade that rolls: the real 0.1.0 and today's binary on one Redis.

mod controls;
mod counters;
mod permissions;
mod spellings;
mod upgrade;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use testkit::{Connection, Launch, Penstock, Redis, Reply, Request, Upstream, wait_until};

use crate::{ADMIN_TOKEN, JWT_SECRET};

/// What is common to every node. A slow machine must not look like an outage, and a real one must
/// not pass for a decision.
const TABLES: &str = r#"
store = { timeout = "20s", on_error = "refuse" }
admin.token = "${ADMIN_TOKEN}"
clients.trusted_proxies = ["127.0.0.1"]
jwt.secret = "${JWT_SECRET}"
"#;

#[derive(Clone, Copy, Debug)]
enum Version {
    Old,
    New,
}

const BOTH_ORDERS: [[Version; 2]; 2] = [[Version::Old, Version::New], [Version::New, Version::Old]];

/// A Redis, an application and a policy, for any number of nodes.
struct Site {
    redis: Redis,
    /// What the nodes connect to.
    url: String,
    application: Upstream,
    holding: Arc<AtomicBool>,
    policy: String,
}

impl Site {
    /// Each tier is a name and further keys. Its route is `/NAME/*`, unless those give `routes`.
    fn new(redis: Redis, tiers: &[(&str, impl AsRef<str>)]) -> Self {
        let tier = |name: &str, keys: &str| match keys.contains("routes") {
            true => format!("{{ name = '{name}', {keys} }},\n"),
            false => format!("{{ name = '{name}', routes = '/{name}/*', {keys} }},\n"),
        };
        let tiers: String = tiers.iter().map(|(name, keys)| tier(name, keys.as_ref())).collect();
        let holding = Arc::new(AtomicBool::new(false));
        let application = Upstream::replying({
            let holding = holding.clone();
            move |request| {
                if request.header("x-hold").is_some() {
                    wait_until("the test to let go", || !holding.load(Ordering::SeqCst));
                }
                Reply::new(request.header("x-reply-status").map_or(200, |s| s.parse().unwrap()))
            }
        });
        let policy = format!("{TABLES}tier = [\n{tiers}]");
        Self { url: redis.url(), redis, application, holding, policy }
    }

    fn start(&self, version: Version) -> Node {
        let launch: Launch = match version {
            Version::Old => Penstock::serve_first_release(&self.policy),
            Version::New => Penstock::serve(&self.policy),
        };
        let launch = launch.env("ADMIN_TOKEN", ADMIN_TOKEN).env("JWT_SECRET", JWT_SECRET);
        let launch = launch.args(&["--store", &self.url]).upstream(&self.application);
        let penstock = launch.admin().start();
        wait_until("a node to be ready", || {
            Request::get("/readyz").send(penstock.admin()).status == 200
        });
        Node { penstock, version }
    }

    /// Sends a request that the application answers only at [`Self::let_go`].
    fn hold(&self, node: &Node, request: &Request) -> Connection {
        self.holding.store(true, Ordering::SeqCst);
        let (before, mut connection) =
            (self.application.count(), Connection::open(node.penstock.address));
        connection.write_request(&request.clone().header("x-hold", "yes")).unwrap();
        wait_until("the request to reach the application", || self.application.count() > before);
        connection
    }

    fn let_go(&self, held: impl IntoIterator<Item = Connection>) {
        self.holding.store(false, Ordering::SeqCst);
        for mut connection in held {
            assert_eq!(connection.read_response().unwrap().status, 200);
        }
    }
}

struct Node {
    penstock: Penstock,
    version: Version,
}

impl Node {
    fn status(&self, request: &Request) -> u16 {
        self.penstock.send(request).status
    }

    /// How many requests are served before the first 429.
    fn passes(&self, request: &Request) -> usize {
        let statuses = (0..50).map(|_| self.status(request)).take_while(|&status| status != 429);
        statuses.inspect(|status| assert!([200, 401].contains(status), "{status}")).count()
    }

    /// `call` is a method, a route below `/api/v1/` and perhaps a body, with spaces between.
    #[track_caller]
    fn call(&self, call: &str) -> Value {
        let mut words = call.splitn(3, ' ');
        let request =
            Request::new(words.next().unwrap(), &format!("/api/v1/{}", words.next().unwrap()));
        let request = request.bearer(ADMIN_TOKEN).body(words.next().unwrap_or_default());
        let response = request.send(self.penstock.admin());
        assert_eq!(response.status, 200, "{:?}: {call}: {}", self.version, response.text());
        response.json()
    }

    /// One field of what a look-up says about a client in a tier.
    fn standing(&self, client: &str, tier: &str, field: &str) -> Value {
        let found = self.call(&format!("GET clients/{client}"));
        let mut tiers = found["tiers"].as_array().unwrap().iter();
        tiers.find(|found| found["name"] == tier).map_or(Value::Null, |tier| tier[field].clone())
    }

    #[track_caller]
    fn wait_for_remaining(&self, client: &str, tier: &str, units: u32) {
        let what = format!("{:?} to see {units} left for {client} in {tier}", self.version);
        wait_until(&what, || self.standing(client, tier, "remaining") == units);
    }
}

fn from(client: &str, tier: &str) -> Request {
    Request::get(&format!("/{tier}")).header("x-forwarded-for", client)
}
