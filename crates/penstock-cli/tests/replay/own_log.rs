//! A node's own log gives the refusals that the node gave.

use std::thread;
use std::time::Duration;

use testkit::{Connection, Penstock, Reply, Request, Upstream, wait_for, wait_until};

use crate::{THREE_A_MINUTE, counts, replay, tier};

const RATE_TIERS: [&str; 5] = ["fixed", "sliding", "bucket", "failures", "watch"];
const CLIENTS: u64 = 4;
const REQUESTS_EACH: usize = 150;

/// The short windows turn many times during the traffic. `keyed` refuses requests that the other
/// tiers then must not count, though a replay can't judge it.
fn policy(stacking: &str) -> String {
    format!(
        "stacking = '{stacking}'
        log = {{ format = 'json', access = 'all' }}
        server.workers = 2
        exempt.routes = ['/health']
        [[tier]]\nname = 'fixed'\nlimit = 6\nwindow = '100ms'
        [[tier]]\nname = 'keyed'\nlimit = 5\nwindow = '1h'\nkey = 'bearer'\nroutes = ['/keyed']
        [[tier]]\nname = 'sliding'\nlimit = 2\nwindow = '150ms'\nalgorithm = 'sliding-window'\nroutes = ['/slide/*']
        [[tier]]\nname = 'bucket'\nlimit = 10\nwindow = '1s'\nburst = 3\nalgorithm = 'token-bucket'\nroutes = ['/bucket']
        [[tier]]\nname = 'failures'\nlimit = 1\nwindow = '300ms'\ncount = [401]\nblock_for = '200ms'\nroutes = ['/login/*']
        [[tier]]\nname = 'watch'\nlimit = 3\nwindow = '200ms'\nshadow = true"
    )
}

fn send_traffic(penstock: &Penstock, client: u64) {
    let mut random = fastrand::Rng::with_seed(client);
    let source = format!("127.0.0.{}", client + 2).parse().ok();
    let mut connection = Connection::connect(penstock.address, source).unwrap();
    let paths = [
        "/",
        "/health",
        "/keyed",
        "/slide/a",
        "/x/../SLIDE/b?c",
        "/bucket",
        "/bucket",
        "/login/good",
        "/login/bad",
    ];
    for _ in 0..REQUESTS_EACH {
        connection.send(&Request::get(paths[random.usize(..paths.len())]).bearer("token"));
        // The pauses are the traffic's shape: nothing waits on them.
        thread::sleep(Duration::from_millis(random.u64(..8)));
    }
}

#[test]
fn replaying_a_nodes_own_log_gives_its_refusals() {
    for stacking in ["all-or-nothing", "in-order"] {
        let upstream = Upstream::replying(|request| {
            Reply::new(if request.target == "/login/bad" { 401 } else { 200 })
        });
        let penstock = Penstock::serve(&policy(stacking)).upstream(&upstream).admin().start();
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let penstock = &penstock;
                scope.spawn(move || send_traffic(penstock, client));
            }
        });
        let requests = CLIENTS as usize * REQUESTS_EACH;
        let is_whole =
            |log: &String| log.ends_with('\n') && log.matches("\"outcome\"").count() == requests;
        let report = replay(
            &policy(stacking),
            wait_for("every access line", || Some(penstock.process.stderr()).filter(is_whole)),
        );

        let live = RATE_TIERS.map(|name| {
            let outcome = if name == "watch" { "shadow_refused" } else { "refused" };
            penstock.metric("penstock_decisions_total", &[("tier", name), ("outcome", outcome)])
                as u64
        });
        assert_eq!(RATE_TIERS.map(|name| counts(&report, name)[1]), live, "{stacking}");
        assert!(live.iter().filter(|&&refused| refused > 0).count() >= 3, "{live:?}");
        assert_eq!([&report["requests"], &report["skipped"]], [requests, 0]);
        assert_eq!(tier(&report, "keyed")["judged"], false);
        assert!(!report["notes"].to_string().contains("sampled"));
    }
}

#[test]
fn a_sampled_log_is_called_so() {
    let policy = format!("log = {{ format = 'json', access = 'sampled' }}\n{THREE_A_MINUTE}");
    let upstream = Upstream::start();
    let penstock = Penstock::serve(&policy).upstream(&upstream).start();
    wait_until("a line that follows a gap", || {
        penstock.statuses(&Request::get("/"), 20);
        penstock.process.stderr().contains("\"skipped\"")
    });
    let notes = replay(&policy, penstock.process.stderr())["notes"].to_string();
    assert!(notes.contains("The log is sampled"), "{notes}");
}
