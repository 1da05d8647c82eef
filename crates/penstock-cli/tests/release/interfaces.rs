//! Commands and flags, the admin and gateway routes, metrics and the access log.

use serde_json::{Value, json};
use testkit::{Launch, Penstock, Request, Upstream, penstock, run, wait_for};

use crate::transcript::{Server, holds, play};
use crate::{ADMIN_TOKEN, read};

#[test]
fn commands_keep_their_flags_exit_codes_and_json() {
    play("commands.txt");
}

#[test]
fn admin_routes_keep_their_fields() {
    play("admin.txt");
}

#[test]
fn gateway_routes_keep_their_headers_and_fields() {
    play("gateway.txt");
}

#[test]
#[ignore = "needs redis"]
fn what_0_2_added_keeps_its_flags_routes_and_fields() {
    play("added-in-0.2.txt");
}

#[test]
fn the_history_and_an_import_keep_their_fields() {
    let server = Server::start(&read("interfaces-0.2.toml"), "");
    server.exchange("GET /.env => 429").unwrap();
    let client = r#"[{"key":"127.0.0.1","refused":1,"first":"<number>","last":"<number>"}]"#;
    let minute = r#"{"at":"<number>","allowed":0,"refused":1,"shadow_refused":0,"unchecked":0,"unavailable":0}"#;
    let trap = format!(
        r#"{{"name":"trap","minutes":[{minute}],"top_refused":{client},"top_addresses":{client}}}"#
    );
    let line =
        format!(r#"admin GET /api/v1/history => 200 | {{"tiers":[{{}},{{}},{{}},{trap},{{}}]}}"#);
    wait_for("the history", || server.exchange(&line).ok());

    server.exchange("admin PUT /api/v1/bans/192.0.2.1 => 200").unwrap();
    let admin = |request: Request| request.bearer(ADMIN_TOKEN).send(server.penstock.admin());
    let export = admin(Request::get("/api/v1/export"));
    assert_eq!(export.header("content-type"), Some("application/jsonl"));
    let report = admin(Request::post("/api/v1/import").body(export.text())).json();
    let fields =
        json!({"entries": 1, "entries_changed": 0, "counters": "<number>", "counters_changed": 0});
    assert!(holds(&fields, &report), "{report}");
}

#[test]
fn serve_keeps_its_flags() {
    let (first, second) = (Upstream::start(), Upstream::start());
    for limit in ["2/min", "2/15m"] {
        let launch =
            Launch::new(&["serve", "--limit", limit, "--workers", "1", "--store", "memory"]);
        let node = launch.upstream(&first).upstream(&second).start();
        assert_eq!(node.statuses(&Request::get("/"), 3), [200, 200, 429]);
    }
    assert_eq!((first.count(), second.count()), (2, 2));

    for config in ["-c", "--config"] {
        let launch = Launch::new(&["serve", config, "other.toml", "--env-file", "other.env"])
            .file("other.toml", read("policies/preset-stellarkraal.toml"))
            .file("other.env", format!("RATE_LIMIT_GLOBAL=7\nUPSTREAM_URL={}", first.url()));
        let node = launch.no_proxy().gateway().admin().start();
        let question = json!({"method": "GET", "path": "/", "ip": "203.0.113.7"});
        let answer = Request::post("/v1/check").json(question).send(node.gateway());
        assert_eq!(answer.json()["tiers"][0]["limit"], 7);
    }
}

#[test]
fn demo_keeps_its_presets_and_flags() {
    let default = Launch::new(&["demo"]).admin();
    let presets = ["clipcash", "stellarkraal", "login", "saas"].map(Penstock::demo);
    for launch in presets.into_iter().chain([default]) {
        let node = launch.start();
        assert_eq!(node.get("/").status, 200);
        assert_eq!(node.send(&Request::post("/").json(r#"{"password": "wrong"}"#)).status, 401);
    }
    let flags = ["--traffic", "--workers", "1", "--env-file", "other.env"];
    let launch =
        Penstock::demo("stellarkraal").args(&flags).file("other.env", "RATE_LIMIT_GLOBAL=7");
    assert_eq!(launch.gateway().start().get("/").number("ratelimit-limit"), 7);
}

#[test]
fn the_admin_token_may_come_from_the_environment() {
    let server = Server::start(&read("interfaces.toml"), "");
    let mut show = penstock();
    let without_a_policy = tempfile::tempdir().unwrap();
    show.current_dir(&without_a_policy);
    show.args(["client", "show", "203.0.113.7", "--json", "--admin-url"]);
    show.arg(format!("http://{}", server.penstock.admin()))
        .env("PENSTOCK_ADMIN_TOKEN", ADMIN_TOKEN);
    assert_eq!(run(&mut show).json()["key"], "203.0.113.7");
}

/// Values aside, every line of `metrics*.txt` is still there. A new label would split a series.
#[test]
#[ignore = "needs redis"]
fn metrics_keep_their_names_types_labels_and_buckets() {
    let server = Server::start(&read("interfaces.toml"), "+redis");
    server.exchange("GET /data/1 => 200").unwrap();
    let in_memory = Server::start(&read("interfaces-0.2.toml"), "+upstream");
    let metrics = server.penstock.metrics() + &in_memory.penstock.metrics();
    let pinned = read("metrics.txt") + &read("metrics-0.2.txt");
    for name in metrics.lines().filter(|line| line.starts_with("# TYPE")) {
        assert!(pinned.contains(name), "{name} is new: pin it");
    }
    for series in pinned.lines() {
        let is_it = |line: &str| match series.strip_suffix('*') {
            Some(start) => line.starts_with(start),
            None => line == series || line.rsplit_once(' ').is_some_and(|(name, _)| name == series),
        };
        assert!(metrics.lines().any(is_it), "{series} is not in:\n{metrics}");
    }
}

#[test]
fn the_access_log_keeps_its_fields() {
    let policy = read("policies/access-log.toml") + &read("policies/readme.toml");
    let server = Server::start(&policy, "");
    server.exchange("POST /auth/login?secret=1 | host: example.com => 200*5 429").unwrap();
    let refusal = json!({
        "target": "access", "time": "2*T*.*Z", "sequence": "<number>", "client": "127.0.0.1",
        "method": "POST", "host": "example.com", "path": "/auth/login", "status": 429,
        "duration_ms": "<number>", "outcome": "refused", "tier": "login",
        "counters": "login",
    });
    wait_for("the refusal's line", || {
        let log = server.penstock.process.stderr();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| holds(&refusal, line))
    });
}
