//! Keeps load on three nodes while Redis fails, and holds the outcome to `docs/redis.md`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testkit::{Connection, Penstock, Redis, Request, Upstream, wait_until};

const NODES: u32 = 3;
const LIMIT: u32 = 300;
const SHARES: u32 = NODES * LIMIT.div_ceil(NODES);
/// Keys join one by one, so that some are half spent whenever the fault strikes.
const KEYS: usize = 40;
const JOINING_INTERVAL: Duration = Duration::from_millis(200);
/// The load before and after the fault, and the length of an outage.
const PHASE: Duration = Duration::from_secs(2);
/// A request that takes this long has hung.
const HUNG: Duration = Duration::from_secs(1);
const LONGEST_RECOVERY: Duration = Duration::from_secs(2);

struct Fault {
    name: &'static str,
    start: fn() -> Redis,
    /// Returns once Redis serves again.
    strike: fn(&mut Redis),
    bound: u32,
}

const FAULTS: [Fault; 5] = [
    Fault { name: "Frozen", start: Redis::single, strike: freeze, bound: LIMIT + SHARES },
    Fault { name: "Killed", start: Redis::single, strike: kill, bound: 2 * LIMIT + SHARES },
    Fault { name: "Flushed", start: Redis::single, strike: flush, bound: 2 * LIMIT },
    Fault {
        name: "Failed over",
        start: Redis::sentinel,
        strike: fail_over,
        bound: 2 * LIMIT + SHARES,
    },
    Fault { name: "Resharded", start: Redis::cluster, strike: reshard, bound: LIMIT },
];

fn freeze(redis: &mut Redis) {
    redis.server().freeze();
    sleep(PHASE);
    redis.server().thaw();
}

fn kill(redis: &mut Redis) {
    redis.servers[0].kill();
    sleep(PHASE);
    redis.servers[0].restart();
}

fn flush(redis: &mut Redis) {
    redis.server().run("FLUSHALL");
    redis.server().run("SCRIPT FLUSH");
}

fn fail_over(redis: &mut Redis) {
    redis.servers[0].kill();
    wait_until("the replica to be promoted", || redis.servers[1].is_master());
}

fn reshard(redis: &mut Redis) {
    for key in redis.keys().iter().filter(|key| key.contains(":api:")) {
        let (slot, from) = redis.locate(key);
        let to = (from + 1) % redis.servers.len();
        redis.begin_migration(slot, from, to);
        sleep(JOINING_INTERVAL);
        redis.finish_migration(slot, from, to);
    }
}

/// What the clients saw.
struct Load {
    started: Instant,
    is_over: AtomicBool,
    admitted: [AtomicU32; KEYS],
    requests: AtomicU32,
    errors: AtomicU32,
    slowest_micros: AtomicU32,
}

impl Load {
    fn send_to(&self, node: SocketAddr) {
        let mut connection = Connection::open(node);
        // The second condition ends the load even if the fault's own thread has failed.
        while !self.is_over.load(Relaxed) && self.started.elapsed() < 15 * PHASE {
            let joined = self.started.elapsed().div_duration_f64(JOINING_INTERVAL) as usize;
            let key = fastrand::usize(..=joined.min(KEYS - 1));
            let sent = Instant::now();
            let response = connection.send(&Request::get(&format!("/?key={key}")));
            self.slowest_micros.fetch_max(sent.elapsed().as_micros() as u32, Relaxed);
            self.requests.fetch_add(1, Relaxed);
            match response.status {
                200 => drop(self.admitted[key].fetch_add(1, Relaxed)),
                429 => {}
                _ => drop(self.errors.fetch_add(1, Relaxed)),
            }
        }
    }
}

/// Prints a row, and returns whether every promise held.
fn run(fault: &Fault) -> bool {
    let (mut redis, application) = ((fault.start)(), Upstream::start());
    let policy = format!(
        "[store]\nurl = '{}'\nnodes = {NODES}\n\
         [[tier]]\nname = 'api'\nlimit = {LIMIT}\nwindow = '1h'\nkey = 'query:key'",
        redis.url()
    );
    let start = |_| Penstock::serve(&policy).upstream(&application).admin().start();
    let nodes: Vec<Penstock> = (0..NODES).map(start).collect();
    let load = &Load {
        started: Instant::now(),
        is_over: false.into(),
        admitted: [const { AtomicU32::new(0) }; KEYS],
        requests: 0.into(),
        errors: 0.into(),
        slowest_micros: 0.into(),
    };
    let recovery = thread::scope(|scope| {
        for address in nodes.iter().chain(&nodes).map(|node| node.address) {
            scope.spawn(move || load.send_to(address));
        }
        sleep(PHASE);
        (fault.strike)(&mut redis);
        let (returned, is_up) =
            (Instant::now(), |node: &Penstock| node.metric("penstock_store_up", &[]) == 1.0);
        wait_until("every node to use Redis again", || nodes.iter().all(is_up));
        let recovery = returned.elapsed();
        sleep(PHASE);
        load.is_over.store(true, Relaxed);
        recovery
    });
    let most = load.admitted.iter().map(|count| count.load(Relaxed)).max().unwrap_or(0);
    let (requests, errors) = (load.requests.load(Relaxed), load.errors.load(Relaxed));
    let slowest = Duration::from_micros(load.slowest_micros.load(Relaxed).into());
    println!(
        "| {} | {requests} | {errors} | {} ms | {most} | {} | {} ms |",
        fault.name,
        slowest.as_millis(),
        fault.bound,
        recovery.as_millis()
    );
    errors == 0
        && slowest < HUNG
        && (LIMIT..=fault.bound).contains(&most)
        && recovery < LONGEST_RECOVERY
}

fn main() -> ExitCode {
    println!(
        "| Fault | Requests | 5xx | Slowest | Most admitted for a key | Bound | Back on Redis after |"
    );
    println!("|---|---|---|---|---|---|---|");
    let broken: Vec<&str> =
        FAULTS.iter().filter(|fault| !run(fault)).map(|fault| fault.name).collect();
    if broken.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("A promise did not hold: {}", broken.join(", "));
    ExitCode::FAILURE
}
