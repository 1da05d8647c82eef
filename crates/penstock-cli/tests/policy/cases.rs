//! `penstock test`.

use penstock::internal::{self, TierSettings, format_duration};
use penstock::{Algorithm, Policy};
use testkit::Output;

use crate::{Folder, TIER, assert_shows};

const CASES: &str = "penstock.test.toml";

/// One case, whose first step is on line 4.
fn case(steps: &str) -> String {
    format!("[[case]]\nname = 'it'\nsteps = [\n{}\n]\n", steps.trim())
}

fn test(policy: &str, steps: &str) -> Output {
    Folder::with_policy(policy).file(CASES, case(steps)).run(&["test"])
}

fn preset(name: &str) -> Folder {
    let folder = Folder::empty();
    folder.run(&["init", "--preset", name]).success();
    folder
}

#[test]
fn init_writes_cases_that_pass_and_overwrites_none() {
    for name in ["clipcash", "stellarkraal", "login", "saas", "llm"] {
        let folder = preset(name);
        assert_shows(&folder.run(&["test"]).success(), &["penstock.toml passes the"]);
        assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 3, "no state file is made");
    }
    let folder = Folder::empty().file("b.test.toml", "mine");
    folder.run(&["init", "-c", "a.toml"]).success();
    assert_shows(&folder.run(&["test", "-c", "a.toml"]).success(), &["3 cases in a.test.toml"]);
    assert_shows(&folder.run(&["init", "-c", "b.toml"]).success(), &["Left b.test.toml"]);
    assert_eq!(folder.read("b.test.toml"), "mine");
    folder.run(&["test", "a.test.toml", "-c", "b.toml"]).success();
}

/// The tier's text, loosened a little in each way that it can be.
fn loosenings(text: &str, tier: &TierSettings) -> Vec<String> {
    let with = |key: &str, value: String| {
        let others = text.lines().filter(|line| !line.starts_with(&format!("{key} =")));
        format!("{}\n{key} = {value}\n", others.collect::<Vec<_>>().join("\n"))
    };
    let shorter = |length: u64| format!("'{}'", format_duration(length - 1000));
    let mut all = vec![
        with("limit", (tier.limit.units().unwrap() + 1).to_string()),
        with("window", shorter(tier.window.nominal())),
        with("algorithm", "'token-bucket'".into()),
        with("shadow", "true".into()),
    ];
    all.extend(tier.block_for.map(|length| with("block_for", shorter(length))));
    if tier.algorithm == Algorithm::SlidingWindow {
        all.push(with("algorithm", "'fixed-window'".into()));
    }
    if tier.routes.is_empty() {
        all.push(with("routes", "['/somewhere']".into()));
    }
    if tier.routes.len() > 1 && tier.key.is_address() {
        all.push(with("key", "['ip', 'route']".into()));
    }
    all.extend(tier.routes.iter().map(|it| text.replace(&format!("\"{it}\""), "'/somewhere'")));
    all
}

#[test]
fn loosening_any_one_tier_of_a_preset_fails_its_cases() {
    for name in ["clipcash", "stellarkraal", "login"] {
        let mut folder = preset(name);
        let policy = folder.read("penstock.toml");
        let parsed: Policy = policy.parse().unwrap();
        let texts = policy.split("[[tier]]").skip(1);
        for (text, tier) in texts.zip(&internal::settings(&parsed).tiers) {
            for looser in loosenings(text, tier) {
                folder = folder.file("penstock.toml", policy.replace(text, &looser));
                let output = folder.run(&["test"]);
                assert!(output.stdout.contains("FAILED"), "{name}:{looser}\n{}", output.stderr);
                assert_eq!(output.status.code(), Some(1));
            }
        }
    }
}

#[test]
fn a_failure_shows_its_line_and_what_explain_would() {
    let cases = [
        case("{ wait = '1s' },\n{ request = 'POST /x', times = 12, expect = 'allowed' },"),
        case("{ request = 'POST /x', times = 10, expect = 'allowed' },"),
        "[[case]]\nname = 'long'\n[[case.steps]]\nrequest = 'GET /'\nexpect = 'refused'\nby = 'a'"
            .into(),
    ];
    let folder = Folder::with_policy(TIER).file(CASES, cases.concat());
    let output = folder.run(&["test"]);
    assert_shows(
        &output.stdout,
        &[
            "FAILED it penstock.test.toml:5: expected allowed, but request 11 of 12 was refused by \
             a, retry after 60s { request = 'POST /x', times = 12",
            &folder.run(&["explain", "POST", "/x"]).success(),
            "Units left: a 0 of 10 ok it",
            "penstock.test.toml:14: expected refused by a, but it was allowed",
        ],
    );
    assert_shows(&output.failure(1), &["fails 2 of the 3 cases"]);
}

#[test]
fn each_outcome_is_told_from_the_others() {
    let policy = format!(
        "clients.deny = ['198.51.100.0/24']\nexempt.routes = ['/health']\n{TIER}
        [[tier]]\nname = 'shut'\nlimit = 0\nwindow = '1m'\nroutes = ['/shut']
        [[tier]]\nname = 'trial'\nlimit = 0\nwindow = '1m'\nroutes = ['/trial']\nshadow = true
        [[tier]]\nname = 'keyed'\nlimit = 1\nwindow = '1m'\nroutes = ['/keyed']\nkey = 'bearer'
        on_missing_key = 'refuse'"
    );
    let steps = [
        ("request = 'GET /'", "allowed"),
        ("request = 'GET /health'", "exempt"),
        ("request = 'GET /trial'", "shadow-refused"),
        ("request = 'GET /shut'", "refused"),
        ("request = 'GET /', ip = '198.51.100.1'", "denied"),
        ("request = 'GET /keyed'", "bad-key"),
    ];
    let (mut cases, mut wanted) = (String::new(), Vec::new());
    for (step, outcome) in steps {
        for expected in steps.map(|(_, outcome)| outcome).into_iter().chain(["banned"]) {
            cases += &case(&format!("{{ {step}, expect = '{expected}' }}"));
            let passes = ["exempt", "shadow-refused"].contains(&outcome) && expected == "allowed";
            wanted.push(passes || outcome == expected);
        }
    }
    cases += &case("{ request = 'GET /shut', expect = 'refused', by = 'a' }");
    wanted.push(false);
    let output = Folder::with_policy(policy).file(CASES, cases).run(&["test"]);
    let verdicts = output.stdout.lines().filter(|line| line.starts_with(['o', 'F']));
    let verdicts: Vec<_> = verdicts.map(|line| line.starts_with("ok")).collect();
    assert_eq!(verdicts, wanted, "{}{}", output.stdout, output.stderr);
}

#[test]
fn it_needs_no_secret_file_or_server_and_claims_need_no_key() {
    let deployment = "
        store = { url = '${REDIS_URL}', password = '${PASSWORD}', ca_file = 'no.pem', nodes = 3 }
        admin = { listen = '${ADMIN}', token = '${ADMIN_TOKEN}' }
        server = { upstream = '${UPSTREAM}', tls_cert = 'no.pem', tls_key = 'no.key' }";
    let tier = "[[tier]]\nname = 'a'\nlimit = 1\nwindow = '1d'\nkey = 'jwt:org.id'
        on_missing_key = 'refuse'\nplan_from = 'jwt:plan'\nplans = { pro = 2 }";
    let steps = "
        { request = 'GET /', claims = { 'org.id' = 7 }, expect = 'allowed' },
        { request = 'GET /', claims = { 'org.id' = 7 }, expect = 'refused' },
        { request = 'GET /', claims = { 'org.id' = 7, plan = 'pro' }, expect = 'allowed' },
        { request = 'GET /', claims = { 'org.id' = 8, exp = 4000000000 }, expect = 'allowed' },
        { request = 'GET /', claims = { 'org.id' = 9, exp = 1 }, expect = 'bad-key' },
        { request = 'GET /', claims = { 'org.id' = 9, aud = 'other' }, expect = 'bad-key' },
        { request = 'GET /', expect = 'bad-key' },";
    for key in [
        "secret = '${JWT_SECRET}'",
        "public_key = 'no.pem', algorithms = ['RS256'], from = ['cookie:session']",
        "jwks_url = '${JWKS}', issuer = 'us', from = ['header:x-token']",
    ] {
        test(&format!("{deployment}\njwt = {{ {key}, audience = 'api' }}\n{tier}"), steps)
            .success();
    }
    assert_shows(&test(tier, steps).failure(1), &["nothing verifies tokens"]);
}

#[test]
fn a_step_can_give_all_that_a_tier_reads() {
    let policy = "
        server.max_keyed_body = 20\nclients.trusted_proxies = ['10.0.0.1']
        [[tier]]\nname = 'code'\nlimit = 1\nwindow = '1m'\nmanual = true\nkey = 'attr:user'
        [[tier]]\nname = 'body'\nlimit = 1\nwindow = '1m'\nroutes = ['/body']\nkey = ['ip', 'body:a']
        [[tier]]\nname = 'plan'\nlimit = 'unlimited'\nwindow = '1m'\nhosts = ['a.example']
        plans = { free = 1 }";
    let steps = r#"
        { request = 'GET /', tier = 'code', attrs = { user = 1 } },
        { request = 'GET /', tier = 'code', attrs = { user = 2 }, expect = 'allowed' },
        { request = 'GET /', tier = 'code', attrs = { user = 1 }, expect = 'refused' },
        { request = 'POST /body', body = '{"a":"1"}', ip = '203.0.113.7' },
        { request = 'POST /body', body = 'a=1', expect = 'allowed' },
        { request = 'POST /body', body = 'a=1', ip = '10.0.0.1', headers = { X-Forwarded-For = '203.0.113.7' }, expect = 'refused' },
        { request = 'POST /body', body = 'a=a-body-that-is-too-long', expect = 'bad-key' },
        { request = 'GET https://a.example/', plan = 'free', times = 3, every = '1m', expect = 'allowed' },
        { request = 'GET /', headers = { host = 'a.example' }, plan = 'free', expect = 'refused' },
        { request = 'GET https://a.example/', expect = 'allowed' },"#;
    test(policy, steps).success();
}

#[test]
fn what_could_pass_without_testing_anything_is_an_error_with_its_line() {
    for (step, line, cause) in [
        ("", 3, "none expects anything"),
        ("{ request = 'GET /' }", 3, "none expects anything"),
        ("'GET /'", 3, "write `steps = [{"),
        ("{ request = 'GET /', expects = 'refused' }", 4, "did you mean `expect`?"),
        ("{ request = 'GET /', expect = 'refuse' }", 4, "did you mean \"refused\"?"),
        ("{ request = 'GET /', expect = '' }", 4, "checks nothing"),
        ("{ request = 'GET /', expect = 'refused', by = 'b' }", 4, "no such tier"),
        ("{ request = 'GET /', expect = 'allowed', by = 'a' }", 4, "describes a refusal"),
        ("{ request = 'GET /', expect = 'allowed', times = 0 }", 4, "from 1 to 1000000"),
        ("{ request = 'GET /', expect = 'allowed', plan = 'pro' }", 4, "has no plans"),
        ("{ request = 'GET /', expect = 'allowed', attrs = { a = 1 } }", 4, "has no attrs"),
        ("{ request = 'GET /', expect = 'allowed', claims = { a = 1 } }", 4, "no [jwt] table"),
        ("{ request = 'GET /', expect = 'allowed', body = '{a:1}' }", 4, "not JSON"),
        ("{ request = 'GET /', expect = 'allowed', ip = 'me' }", 4, "write an address"),
        ("{ request = '/', expect = 'allowed' }", 4, "one method, then a path"),
        ("{ expect = 'allowed' }", 4, "request: it is missing"),
        ("{ wait = '1m', expect = 'allowed' }", 4, "can't stand beside `wait`"),
        ("{ wait = 60 }", 4, "no unit"),
        ("{ request = 'GET /', expect = 'allowed', times = 200, every = '366d' }", 3, "100 years"),
        ("{ request = 'GET /' expect = 'allowed' }", 4, "{ request = 'GET /' expect"),
    ] {
        assert_shows(&test(TIER, step).failure(1), &[&format!("{CASES}:{line}:"), cause]);
    }
    let folder = Folder::with_policy(TIER);
    assert_shows(&folder.run(&["test"]).failure(1), &["can't read penstock.test.toml"]);
    assert_shows(&folder.run(&["test", "penstock.toml"]).failure(1), &["is the policy"]);
    assert_shows(&folder.file(CASES, "# Later.").run(&["test"]).failure(1), &["has no cases"]);
}

#[test]
fn a_case_can_expect_a_ban_and_needs_no_webhook() {
    let policy = format!(
        "events = {{ url = '${{EVENTS_URL}}', secret = '${{EVENTS_SECRET}}' }}\n{TIER}
        [[tier]]\nname = 'trap'\nlimit = 0\nwindow = '1m'\nroutes = ['/.env']\nban_for = '1h'"
    );
    let steps = "
        { request = 'GET /.env', expect = 'refused', by = 'trap' },
        { wait = '59m' },
        { request = 'GET /', expect = 'banned', by = 'trap' },
        { wait = '1m' },
        { request = 'GET /', expect = 'allowed' },";
    test(&policy, steps).success();
    let shorter = test(&policy.replace("1h", "58m"), steps);
    assert_shows(&shorter.stdout, &["expected banned by trap, but it was allowed"]);
}

#[test]
fn a_step_settles_at_its_usage_or_keeps_its_reservation() {
    let policy = format!(
        "usage.tokens = {{ from = 'openai', reserve = 400, unit = 100 }}\n{TIER}spends = 'tokens'"
    );
    let steps = "
        { request = 'POST /', usage = { tokens = 100 }, times = 7, expect = 'allowed' },
        { request = 'POST /', expect = 'refused' },
        { wait = '1m' },
        { request = 'POST /', upstream = 500, times = 9, expect = 'allowed' },
        { request = 'POST /', times = 2, expect = 'allowed' },
        { request = 'POST /', expect = 'refused' },";
    test(&policy, steps).success();
    assert_shows(&test(&policy, &steps.replace("tokens", "token")).failure(1), &["it has tokens"]);
}

#[test]
fn a_case_can_expect_a_wait_for_units_or_for_a_slot() {
    let rate = format!("{TIER}algorithm = 'token-bucket'\nmax_wait = '20s'");
    let steps = "
        { request = 'GET /', times = 10, expect = 'allowed', waited = '0s' },
        { request = 'GET /', expect = 'waited', waited = '6s' },
        { request = 'GET /', times = 2, expect = 'waited' },
        { request = 'GET /', expect = 'refused', by = 'a' },";
    test(&rate, steps.trim()).success();
    let late = test(&rate, &steps.replace("'6s'", "'5s'"));
    assert_shows(
        &late.stdout,
        &[":5: expected waited, having waited 5s, but it was allowed, having waited 6s"],
    );

    let slot = "[[tier]]\nname = 'a'\nlimit = 1\nalgorithm = 'concurrency'\nmax_wait = '10s'";
    let steps = "
        { request = 'GET /', lasts = '4s', expect = 'allowed' },
        { request = 'GET /', lasts = '1m', expect = 'waited', waited = '4s' },
        { request = 'GET /', expect = 'refused', waited = '10s' },";
    test(slot, steps).success();
}
