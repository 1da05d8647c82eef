//! A bad policy exits with 1, and names the place, the cause and a fix.

use testkit::run;

use crate::{Folder, TIER, assert_shows, check};

/// Each policy has exactly one mistake.
#[track_caller]
fn assert_refused(before: &str, cases: &[(&str, &str)]) {
    for (keys, expected) in cases {
        let report = check(&format!("{before}{keys}\n")).failure(1);
        assert_shows(&report, &["has a problem", "penstock.toml:", expected]);
    }
}

#[test]
fn every_problem_comes_at_once_in_file_order_with_line_column_and_fix() {
    let policy = "[[tier]]\nname = \"auth\"\nlimit = -1\nwindow = 60000\nrutes = [\"/a\"]\n\n\
                  [store]\ntimeout = \"soon\"\n";
    let report = check(policy).failure(1);
    let places: Vec<_> =
        report.lines().filter_map(|line| line.trim().strip_prefix("--> ")).collect();
    let expected = ["3:9", "4:10", "5:1", "8:11"].map(|place| format!("penstock.toml:{place}"));
    assert_eq!(places, expected, "{report}");
    assert_eq!(report.matches("help: ").count(), 4, "{report}");
    assert_shows(
        &report,
        &["4 problems", "tier `auth`, window", "ambiguous", "\"60s\"", "`routes`?"],
    );
}

#[test]
fn an_unknown_key_gets_the_likeliest_name_or_its_home() {
    assert_refused(
        TIER,
        &[
            ("algoritm = 'x'", "did you mean `algorithm`?"),
            ("blockFor = '1s'", "did you mean `block_for`?"),
            ("windowMs = 60000", "did you mean `window`?"),
            ("max = 5", "did you mean `limit`?"),
            ("stacking = 'in-order'", "at the top of the file"),
            ("trusted_proxies = '::1'", "it belongs under [clients]"),
            ("zzz = 1", "the keys here are name, limit"),
            ("[sever]", "did you mean `server`?"),
            ("[[tiers]]", "did you mean `tier`?"),
        ],
    );
}

#[test]
fn a_tier_needs_a_name_a_limit_and_a_window() {
    assert_refused(
        "[[tier]]\n",
        &[
            ("limit = 1\nwindow = '1s'", "tier 1, name: it is missing"),
            ("name = 'a'\nwindow = '1s'", "limit: it is missing"),
            ("name = 'a'\nlimit = 1", "window: it is missing"),
            ("name = 'a b'\nlimit = 1\nwindow = '1s'", "not a valid name"),
            ("name = 'a'\nlimit = '100/min'\nwindow = '1s'", "write the two apart"),
            ("name = 'a'\nlimit = 4294967296\nwindow = '1s'", "from 0 to 4294967295"),
            ("name = 'a'\nlimit = 1.5\nwindow = '1s'", "whole number"),
            ("name = 'a'\nlimit = 1\nwindow = '0s'", "from \"1ms\" to \"366d\""),
            ("name = 'a'\nlimit = 1\nwindow = '367d'", "out of range"),
            ("name = 'a'\nlimit = 1\nwindow = '1 month'", "calendar-month"),
        ],
    );
}

#[test]
fn a_bad_value_in_a_tier_is_explained() {
    assert_refused(
        TIER,
        &[
            ("algorithm = 'sliding'", "did you mean \"sliding-window\"?"),
            ("routes = ['/ok', 'login']", "starts with `/`"),
            ("routes = [['/a']]", "a list can't stand here"),
            ("hosts = 'https://example.com'", "no scheme or path"),
            ("key = 'user'", "a key part is"),
            ("key = []", "from 1 to 8 parts"),
            ("count = [600]", "names no responses"),
            ("count = []", "no response would ever count"),
            ("shadow = 'maybe'", "true or false"),
            ("costs = 5", "must be a table"),
            ("costs = { '/a' = 0 }", "from 1 to"),
            ("overrides = { 10.0.0.1 = 5 }", "put the whole key in quotes"),
            ("overrides = { '${VIP}' = 5 }", "never in keys"),
            ("refusal_body = '{{retryAfter}}'", "did you mean {{retry_after}}?"),
        ],
    );
}

#[test]
fn keys_of_a_tier_that_cannot_work_together_are_refused() {
    assert_refused(
        TIER,
        &[
            (TIER, "an earlier tier has this name"),
            ("burst = 5", "only a token bucket has a burst"),
            ("algorithm = 'concurrency'", "have no window"),
            ("costs = { '/a' = 11 }", "a cost of 11 can never fit a limit of 10"),
            (
                "algorithm = 'token-bucket'\nburst = 2\ncosts = { '/a' = 3 }",
                "never fit a burst of 2",
            ),
            ("key = 'jwt:sub'", "nothing verifies tokens"),
            ("plan_from = 'jwt:plan'", "nothing verifies tokens"),
            ("key = 'param:id'\nroutes = '/users/:user'", "has the parameter `id`"),
            ("key = 'attr:user'\noverrides = { 'attr:org=1' = 5 }", "write \"attr:user=VALUE\""),
            ("overrides = { '::ffff:10.0.0.1' = 5, '10.0.0.1/32' = 6 }", "names the same client"),
        ],
    );
    assert_refused(
        "[[tier]]\nname = 'a'\nlimit = 1\n",
        &[
            ("algorithm = 'sliding-window'\nwindow = 'calendar-day'", "only fixed-window"),
            ("algorithm = 'concurrency'\ncount = 'failures'", "whatever the response"),
            ("algorithm = 'concurrency'\nblock_for = '1s'", "never start a block"),
        ],
    );
}

#[test]
fn a_token_bucket_must_count_exactly_under_every_limit() {
    let bucket = "[[tier]]\nname = 'a'\nalgorithm = 'token-bucket'\nwindow = '366d'\n";
    check(&format!("{bucket}limit = 142418")).success();
    assert_refused(
        bucket,
        &[
            ("limit = 142419", "limit: a bucket of 142419 units is too large"),
            ("limit = 1\nburst = 142419", "burst: a bucket"),
            ("limit = 10\nburst = 20\nplans = { pro = 100000 }", "plans: a bucket of 200000"),
            ("limit = 1\noverrides = { '10.0.0.0/8' = 142419 }", "overrides: a bucket"),
        ],
    );
}

#[test]
fn the_other_tables_are_checked_too() {
    assert_refused(
        "",
        &[
            ("[tier]\nname = 'a'", "start each with `[[tier]]`"),
            ("store = 'memory'", "under a line `[store]`"),
            ("store.nodes = 2", "each of 2 nodes would allow the whole limit"),
            ("store = { url = 'localhost:6379', nodes = 2 }", "this is not a store"),
            ("store.prefix = 'a{b}'", "not a valid name"),
            ("store.ca_file = 'missing.pem'", "can't read `missing.pem`"),
            ("response.headers = ['draft-8', 'draft-6']", "draft-6 and draft-8 each write"),
            ("response.cors_origins = 'app.example.com'", "not an origin"),
            ("response.cors_origins = 'https://*.example.com'", "not an origin"),
            ("response.refusal_content_type = 'json'", "not a media type"),
            ("exempt.addresses = '10.0.0.1, 10.0.0.256'", "an address or a CIDR"),
            ("clients = { trusted_hops = 1, trusted_proxies = '::1' }", "keep one"),
            ("clients.ipv6_prefix = 129", "from 1 to 128"),
            ("jwt = { secret = 's', jwks_url = 'https://a.test' }", "secret is set too"),
            ("jwt = { secret = 's', algorithms = 'RS256' }", "RS256 doesn't go with secret"),
            ("jwt = { secret = 's', algorithms = 'none' }", "not one of its values"),
            ("jwt.public_key = '-----BEGIN PRIVATE KEY-----'", "this is a private key"),
            ("server.listen = 3000", "write \"127.0.0.1:3000\""),
            ("server.upstream = 'localhost:4000'", "not an http or https URL"),
            ("server.upstream = 'http://app:4000/api'", "no path or query"),
            ("server.upstream = 'http://app:70000'", "write a scheme, a host and a port"),
            ("server.upstream = 'http://localhost:8080'", "requests would loop"),
            ("server.proxy_protocol = true", "needs clients.trusted_proxies"),
            ("server.tls_cert = 'penstock.toml'", "set tls_key too"),
            ("admin.listen = '0.0.0.0:9'\ngateway.listen = '127.0.0.1:9'", "has port 9 too"),
            ("metrics.prefix = 'my-app'", "not a valid name"),
        ],
    );
}

#[test]
fn check_finds_what_would_stop_serve() {
    let pem = "jwt.public_key = '''\n-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----'''";
    assert_shows(&check(pem).failure(1), &["public_key"]);
    let unseen = format!("gateway.listen = '127.0.0.1:9'\n{TIER}count = 'failures'");
    assert_shows(&check(&unseen).failure(1), &["tier `a`", "gateway"]);
}

#[test]
fn a_syntax_error_has_a_place_and_a_fix() {
    assert_refused(
        "[[tier]]\n",
        &[
            ("window = 60s", "2 | window = 60s"),
            ("routes = [\n'GET /a'\n'GET /b']", "4 | 'GET /b']"),
            ("routes = ['/a' '/b']", "put a comma"),
            ("name = “a”", "quotes are curly"),
            ("limit = 1\nlimit = 2", "give each key and [table] once"),
            ("description = \"C:\\certs\"", "'single quotes'"),
        ],
    );
}

#[test]
fn a_variable_is_named_where_it_is_unset_or_wrong() {
    let folder = Folder::with_policy("[[tier]]\nname = 'a'\nwindow = '1s'\nlimit = '${RATE}'");
    let with = |value| run(folder.command(&["check"]).env("RATE", value)).failure(1);
    assert_shows(&with(""), &["has a problem", "RATE is not set", "${RATE:-default}"]);
    assert_shows(&with("lots"), &["the value `lots` came from RATE"]);
    assert_shows(
        &with("1'\nshadow = true\n\x1b[2J"),
        &["not a limit", "\\nshadow = true\\n\\u{1b}"],
    );
    assert_refused(
        TIER,
        &[
            ("description = '${A'", "not closed"),
            ("description = '${A-b}'", "${NAME:-default}"),
            ("description = '${A:-${B}}'", "another variable"),
        ],
    );
}

#[test]
fn no_message_shows_a_secret() {
    let override_tier = format!("{TIER}key = 'bearer'\n");
    let policies = [
        "admin.token = 'hunter2'".to_owned(),
        "admin.token = 'hunter2 x'".to_owned(),
        "[admin]\ntoken = hunter2".to_owned(),
        "[admin]\ntoken = \"hunter2".to_owned(),
        "[admin]\ntoken: hunter2".to_owned(),
        "[admin]\ntokn = 'hunter2'".to_owned(),
        "[admin]\nlisten = 1 # was hunter2".to_owned(),
        "admin = { token = 'hunter2', listen = 1 }".to_owned(),
        "[[admin]]\ntoken = 'hunter2'".to_owned(),
        "jwt.secret = ['hunter2']".to_owned(),
        "jwt.secret = 'hunter2${'".to_owned(),
        "jwt.jwks_url = 'http://a.test/?hunter2'".to_owned(),
        "server.tls_key = '-----BEGIN PRIVATE KEY----- hunter2'".to_owned(),
        "store.url = 'http://:hunter2@host'".to_owned(),
        "server.upstream = 'http://user:hunter2@host'".to_owned(),
        "server.listen = '${REDIS_URL}'".to_owned(),
        "server.workers = '${API_TOKEN}'".to_owned(),
        "store.timeout = '${API_TOKEN}'".to_owned(),
        "store.ca_file = '${API_TOKEN}'".to_owned(),
        format!("{override_tier}overrides = {{ 'bearer=hunter2' = 'lots' }}"),
        format!("{override_tier}overrides = {{ hunter2 = 5 }}"),
        format!("{override_tier}overrides = {{ 'header:x=hunter2' = 5 }}"),
        format!("{override_tier}'bearer=hunter2' = 5"),
        format!("{override_tier}[tier.overrides]\n'bearer=hunter2' = lots"),
    ];
    for policy in policies {
        let folder = Folder::with_policy(&policy);
        let variables = [("REDIS_URL", "redis://:hunter2@host"), ("API_TOKEN", "hunter2")];
        let shown = run(folder.command(&["check", "--strict"]).envs(variables)).failure(1);
        assert_shows(&shown, &["penstock.toml:"]);
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn each_size_limit_is_stated_when_it_is_passed() {
    let tiers =
        |count| (0..count).map(|n| TIER.replace("\"a\"", &format!("'t{n}'"))).collect::<String>();
    check(&tiers(1_000)).success();
    let routes: Vec<_> = (0..5_001).map(|n| format!("/{n}")).collect();
    let cases = [
        (tiers(1_001), "at most 1000"),
        (format!("{TIER}routes = '{}'", routes.join(",")), "at most 5000"),
        (format!("#{}", " ".repeat(4 << 20)), "limit of 4 MiB"),
        (format!("a = {}", "[".repeat(100_000)), "four levels"),
        (
            format!("a = {}1{}", format!("{{{}a=", "a.".repeat(78)).repeat(79), "}".repeat(79)),
            "deeper than 16",
        ),
        (format!("{TIER}description = '{}'", "x".repeat(70_000)), "longer than 64 KiB"),
        ((0..500).map(|n| format!("k{n} = 1\n")).collect(), "500 problems, of which 50 follow"),
    ];
    for (policy, expected) in cases {
        assert_shows(&check(&policy).failure(1), &[expected]);
    }
    let folder = Folder::with_policy(format!("{TIER}description = '{}'", "${X}".repeat(1_000)));
    let report = run(folder.command(&["check"]).env("X", "x".repeat(20_000))).failure(1);
    assert_shows(&report, &["more than 16 MiB"]);
}
