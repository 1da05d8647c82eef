//! Each likely mistake has a coded warning, its fix ends it, and the manual has an entry for it.

use std::collections::BTreeSet;

use testkit::manual::section;

use crate::{Folder, TIER, assert_shows, check};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn codes(policy: &str) -> Vec<String> {
    let output = check(policy);
    assert!(output.status.success(), "{}", output.stderr);
    let code = |line: &str| Some(line.strip_prefix("warning[")?.split_once(']')?.0.to_owned());
    output.stderr.lines().filter_map(code).collect()
}

/// A code, a policy with that mistake, and the policy with it fixed.
fn cases() -> Vec<(&'static str, String, String)> {
    let top = |keys: &str| format!("{keys}\n{TIER}");
    let own = |keys: &str| format!("{TIER}{keys}");
    let two = |first: &str, second: &str| {
        format!("{TIER}{first}\n[[tier]]\nname = 'b'\nlimit = 20\nwindow = '60s'\n{second}")
    };
    let three = |plan: &str| {
        let third = TIER.replace("\"a\"", "'c'");
        two("plans.pro = 99", &format!("plans.pro = 99\n{third}plans.{plan} = 99"))
    };
    let by_header = "key = 'header:x-key'\nroutes = '/a'";
    let jwks = |url: &str, more: &str| top(&format!("jwt.jwks_url = '{url}'\n{more}"));
    let audience = "jwt.audience = 'a'";
    vec![
        ("mintable-key", own(by_header), own("key = 'attr:user'")),
        ("mintable-key", two("when.'query:a' = '*'", by_header), two("", by_header)),
        ("mintable-key", two("routes = '/b'", by_header), two("routes = '/*'", by_header)),
        ("mintable-key", two("except = 'GET /a'", by_header), two("except = '/b'", by_header)),
        ("mintable-key", two("shadow = true", by_header), two("count = 401", by_header)),
        (
            "client-chosen-plan",
            own("plan_from = 'header:x-plan'\nplans.pro = 99"),
            own("plan_from = 'attr:plan'\nplans.pro = 99"),
        ),
        (
            "victim-lockout",
            two("", "key = 'body:email'\nblock_for = '1h'"),
            two("", "key = ['body:email', 'ip']\nblock_for = '1h'"),
        ),
        ("misspelled-plan", three("por"), three("pro")),
        ("misspelled-plan", three("Pro"), three("pro2")),
        ("no-tiers", String::new(), own("")),
        (
            "unreachable-route",
            own("routes = '/a'\nexcept = '/*'"),
            own("routes = '/*'\nexcept = '/a'"),
        ),
        ("unreachable-route", top("exempt.routes = '/*'"), top("exempt.routes = '/a/*'")),
        (
            "unreachable-route",
            two("fallback = true", "routes = '/*'"),
            two("fallback = true", "routes = '/a'"),
        ),
        (
            "unreachable-route",
            own("routes = '/a'\ncosts.'/b' = 2"),
            own("routes = '/*'\ncosts.'/b' = 2"),
        ),
        ("looser-than-general", two("", "routes = '/a'"), two("except = '/a'", "routes = '/a'")),
        (
            "missing-param",
            own("key = 'param:id'\nroutes = '/a/:id, /b/:name'"),
            own("key = 'param:id'\nroutes = '/a/:id, /b/{id}'"),
        ),
        (
            "cost-exceeds-plan",
            own("costs.'/a' = 5\nplans.free = 4"),
            own("costs.'/a' = 5\nplans.free = 5"),
        ),
        ("unused-setting", own("plan_from = 'attr:plan'"), own("plans.pro = 99")),
        (
            "unused-setting",
            own("on_missing_key = 'skip'"),
            own("on_missing_key = 'skip'\nkey = 'attr:a'"),
        ),
        (
            "unused-setting",
            top("clients.address_header = 'x-real-ip'"),
            top("clients = { address_header = 'x-real-ip', trusted_hops = 1 }"),
        ),
        (
            "unused-setting",
            top("response = { reset = 'unix', headers = 'draft-8' }"),
            top("response.reset = 'unix'"),
        ),
        (
            "every-address",
            top("clients.trusted_proxies = '0.0.0.0/0'"),
            top("clients.trusted_proxies = '10.0.0.0/8'"),
        ),
        ("weak-secret", top("admin.token = 'admin'"), top(&format!("admin.token = '{SECRET}'"))),
        ("weak-secret", top("jwt.secret = 'secret'"), top(&format!("jwt.secret = '{SECRET}'"))),
        ("plain-jwks", jwks("http://a.test/k", audience), jwks("http://127.0.0.1:1/k", audience)),
        (
            "body-not-json",
            own("refusal_body = '{a:{{limit}}}'"),
            own("refusal_body = '{\"a\":{{limit}}}'"),
        ),
        (
            "body-not-json",
            top(
                "response = { refusal_body = 'Slow down', refusal_content_type = 'application/json' }",
            ),
            top("response.refusal_body = 'Slow down'"),
        ),
    ]
}

#[test]
fn each_mistake_warns_until_it_is_fixed_or_silenced() {
    for (code, mistaken, fixed) in cases() {
        assert_eq!(codes(&mistaken), [code], "{mistaken}");
        assert_shows(&check(&mistaken).stderr, &["help:"]);
        assert_eq!(codes(&fixed), [""; 0], "{fixed}");
        assert_eq!(codes(&format!("silence_warnings = '{code}'\n{mistaken}")), [""; 0]);
    }
}

#[test]
fn every_code_is_tested_and_has_an_entry() {
    let schema = Folder::empty().run(&["schema"]).json();
    let known = schema.pointer("/properties/silence_warnings/anyOf/1/anyOf/0/enum").unwrap();
    let known: BTreeSet<_> =
        known.as_array().unwrap().iter().map(|c| c.as_str().unwrap()).collect();
    let table = section("testing.md#warnings").prose;
    let listed = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    assert_eq!(known, listed.collect());
    assert_eq!(known, cases().into_iter().map(|(code, ..)| code).collect());
}

#[test]
fn a_warning_shows_its_line_and_fails_only_a_strict_check() {
    let folder = Folder::with_policy(format!("{TIER}key = 'bearer'"));
    assert_shows(&folder.run(&["check"]).success(), &["is valid: 1 tier, 1 warning"]);
    let report = folder.run(&["check", "--strict"]).failure(1);
    assert_shows(&report, &["penstock.toml:5:1", "help: add a tier keyed on `ip`"]);
}
