//! Taking up changes while running.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use testkit::{
    Authority, Connection, Penstock, Request, Signal, Upstream, free_address, penstock, repository,
    run, tool, wait_until,
};

use crate::{Latch, policy};

pub fn reloads(proxy: &Penstock, result: &str) -> f64 {
    proxy.metric("penstock_reloads_total", &[("result", result)])
}

/// Writes a policy, sends SIGHUP and waits until it is in force.
pub fn reload(proxy: &Penstock, policy: &str) {
    let before = reloads(proxy, "success");
    proxy.write_policy(policy);
    proxy.process.signal(Signal::HUP);
    wait_until("the reload", || reloads(proxy, "success") > before);
}

#[test]
fn a_raised_limit_keeps_what_was_spent_with_each_algorithm() {
    let upstream = Upstream::start();
    for algorithm in ["fixed-window", "sliding-window", "token-bucket"] {
        let policy = |limit| policy(limit, "") + &format!("algorithm = \"{algorithm}\"");
        let proxy = Penstock::serve(&policy(3)).upstream(&upstream).admin().start();
        let mut client = Connection::open(proxy.address);
        let mut next = |_| client.send(&Request::get("/")).status;
        assert_eq!([(); 4].map(&mut next), [200, 200, 200, 429], "{algorithm}");
        reload(&proxy, &policy(5));
        assert_eq!([(); 3].map(&mut next), [200, 200, 429], "{algorithm}");
    }
}

#[test]
fn a_broken_file_leaves_the_old_policy_running_until_it_is_mended() {
    let upstream = Upstream::start();
    let proxy = Penstock::serve(&policy(7, "")).upstream(&upstream).admin().start();
    proxy.write_policy(&policy(8, "").replace("window", "widow"));
    wait_until("the failure", || reloads(&proxy, "failure") == 1.0);
    assert_eq!(proxy.metric("penstock_last_reload_successful", &[]), 0.0);
    let log = proxy.process.stderr();
    assert!(log.contains("the old policy stays") && log.contains("widow"), "{log}");
    assert_eq!(proxy.get("/").number("x-ratelimit-limit"), 7);

    proxy.write_policy(&policy(9, ""));
    wait_until("the reload", || reloads(&proxy, "success") == 1.0);
    assert_eq!(proxy.get("/").number("x-ratelimit-remaining"), 7);
    assert_eq!(reloads(&proxy, "failure"), 1.0);
}

#[test]
fn an_emptied_file_lifts_no_limit() {
    let upstream = Upstream::start();
    let proxy = Penstock::serve(&policy(0, "")).upstream(&upstream).start();
    proxy.write_policy("");
    proxy.process.wait_for_output("as if half written");
    assert_eq!(proxy.get("/").status, 429);
}

#[test]
fn a_changed_env_file_is_followed() {
    let upstream = Upstream::start();
    let launch = Penstock::serve(&policy(1, "").replace("= 1", "= \"${LIMIT}\""));
    let proxy =
        launch.file("env", "LIMIT=3").args(&["--env-file", "env"]).upstream(&upstream).start();
    assert_eq!(proxy.get("/").number("x-ratelimit-limit"), 3);
    fs::write(proxy.folder().join("env"), "LIMIT=4").unwrap();
    wait_until("the new limit", || proxy.get("/").number("x-ratelimit-limit") == 4);
}

#[test]
fn open_connections_move_to_a_new_upstream_and_requests_in_flight_finish() {
    let (latch, new) = (Latch::default(), Upstream::start());
    let old = latch.upstream();
    let policy =
        |upstream: &Upstream| policy(9, &format!("[server]\nupstream = \"{}\"", upstream.url()));
    let proxy = Penstock::serve(&policy(&old)).admin().start();
    let mut client = Connection::open(proxy.address);
    client.write_request(&Request::get("/held")).unwrap();
    wait_until("the request", || old.count() == 1);
    reload(&proxy, &policy(&new));
    latch.open();
    assert_eq!(client.read_response().unwrap().text(), "/held");
    assert_eq!(client.send(&Request::get("/")).text(), "ok");
}

#[test]
fn a_setting_that_needs_a_restart_is_named_and_the_rest_is_applied() {
    let upstream = Upstream::start();
    let proxy = Penstock::serve(&policy(1, "")).upstream(&upstream).admin().start();
    let tables = format!("[server]\nworkers = 3\n[gateway]\nlisten = \"{}\"", free_address());
    reload(&proxy, &policy(2, &tables));
    let log = proxy.process.stderr();
    assert_eq!(log.matches("only after a restart").count(), 2, "{log}");
    assert!(log.contains("server.workers") && log.contains("gateway.listen"), "{log}");
    assert_eq!(proxy.get("/").number("x-ratelimit-limit"), 2);
}

#[test]
#[ignore = "needs curl and openssl"]
fn a_renewed_certificate_is_served_once_its_key_is_there_too() {
    let (upstream, authority) = (Upstream::start(), Authority::create());
    let (live, renewed) = (authority.issue("first"), authority.issue("second"));
    let tables = format!("[server]\ntls_cert = {:?}\ntls_key = {:?}", live.cert, live.key);
    let proxy = Penstock::serve(&policy(9, &tables)).upstream(&upstream).admin().start();
    let handshake = || {
        let mut curl = tool("curl");
        run(curl
            .args(["-v", "--cacert"])
            .arg(&authority.root)
            .arg(format!("https://{}/", proxy.address)))
        .stderr
    };

    fs::copy(&renewed.cert, &live.cert).unwrap();
    proxy.process.wait_for_output("server.tls_key does not go with");
    assert!(handshake().contains("CN=first"));

    // As a Windows editor would save it.
    let key = fs::read_to_string(&renewed.key).unwrap().replace('\n', "\r\n");
    fs::write(&live.key, format!("\u{feff}{key}")).unwrap();
    wait_until("the reload", || reloads(&proxy, "success") > 0.0);
    assert!(handshake().contains("CN=second"));
}

#[test]
fn a_file_that_hangs_holds_up_neither_requests_nor_probes_nor_a_stop() {
    let upstream = Upstream::start();
    let mut proxy = Penstock::serve(&policy(7, "")).upstream(&upstream).admin().start();
    let pipe = proxy.folder().join("pipe");
    run(Command::new("mkfifo").arg(&pipe)).success();
    fs::rename(pipe, proxy.folder().join("penstock.toml")).unwrap();
    wait_until("the failure", || reloads(&proxy, "failure") == 1.0);
    proxy.process.wait_for_output("is still being read");
    assert_eq!(Request::get("/readyz").send(proxy.admin()).status, 200);
    assert_eq!(proxy.get("/").number("x-ratelimit-limit"), 7);
    proxy.process.signal(Signal::TERM);
    proxy.process.wait().success();
}

/// The arguments of a command in the shipped unit, with its runtime folder as the current one.
fn unit_command(key: &str) -> Vec<String> {
    let unit = fs::read_to_string(repository().join("deploy/systemd/penstock.service")).unwrap();
    let lines: Vec<_> = unit.lines().filter_map(|line| line.strip_prefix(key)).collect();
    let [line] = lines[..] else { panic!("{lines:?}") };
    line.split(' ').skip(1).map(|word| word.replace("%t/%N/", "")).collect()
}

#[test]
fn systemd_hears_of_a_start_only_if_it_succeeds() {
    let (upstream, folder) = (Upstream::start(), tempfile::tempdir().unwrap());
    let socket = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    let serve =
        || Penstock::serve(&policy(1, "")).env("NOTIFY_SOCKET", &socket).upstream(&upstream);
    let mut message = [0; 64];

    let proxy = serve().start();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");

    serve().listen(proxy.address).run().failure(1);
    systemd.set_nonblocking(true).unwrap();
    assert!(systemd.recv(&mut message).is_err());
}

/// systemd gives each command of a unit the env file as it is then.
#[test]
fn the_unit_s_reload_succeeds_only_if_everything_is_then_in_force() {
    let upstream = Upstream::start();
    let policy = |tables: &str| policy(1, tables).replace("limit = 1", "limit = \"${LIMIT}\"");
    let start = unit_command("ExecStart=");
    let launch = testkit::Launch::new(&start.iter().map(String::as_str).collect::<Vec<_>>());
    let proxy =
        launch.file("penstock.toml", policy("")).env("LIMIT", "3").upstream(&upstream).start();
    let reload = |limit: &str| {
        let mut command = penstock();
        command.args(unit_command("ExecReload=")).current_dir(proxy.folder());
        run(command.env("LIMIT", limit).env("MAINPID", proxy.process.id().to_string()))
    };

    proxy.write_policy(&policy("[[tier]]\nname = 'tight'\nlimit = 2\nwindow = '1h'"));
    reload("3").success();
    assert_eq!(proxy.get("/").number("x-ratelimit-remaining"), 1);

    let error = reload("4").failure(1);
    assert!(error.contains("takes a restart: LIMIT"), "{error}");
    // `penstock check` passes the first three.
    for (policy, cause) in [
        (String::new(), "no tiers"),
        (policy("[server]\nworkers = 3"), "takes a restart: server.workers"),
        (policy("[store]\nmax_keys = 5000"), "takes a restart: store.max_keys"),
        (policy("").replace("window", "widow"), "widow"),
    ] {
        proxy.write_policy(&policy);
        let error = reload("3").failure(1);
        assert!(error.contains(cause), "{error}");
    }
}
