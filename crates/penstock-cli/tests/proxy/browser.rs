//! CORS, as Chromium enforces it.

use serde_json::json;
use testkit::{Penstock, Request, node, run, tool_path};

use crate::{node_upstream, policy};

#[test]
#[ignore = "needs node and chromium"]
fn a_listed_origin_spends_nothing_on_preflights_and_can_read_its_refusal() {
    let (_node, origin) = node_upstream();
    let policy = policy(40, &format!("[response]\ncors_origins = [\"{origin}\"]"));
    let proxy = Penstock::serve(&policy).args(&["--upstream", &origin]).start();
    let call_from = |origin: &str, times: &str| {
        let mut browser = node("crates/penstock-cli/tests/proxy/browser.mjs");
        browser.arg(tool_path("chromium")).arg(format!("{origin}/page"));
        run(browser.args([&proxy.url("/items"), times])).json()
    };

    let results = call_from(&origin, "41");
    for number in 0..40 {
        assert_eq!(results[number]["status"], 200, "{}", results[number]);
        assert_eq!(results[number]["headers"]["x-ratelimit-remaining"], (39 - number).to_string());
    }
    let refusal = &results[40];
    assert_eq!(refusal["status"], 429, "{refusal}");
    assert_eq!(refusal["body"]["violated-policies"], json!(["all"]));
    assert_eq!(refusal["headers"]["x-ratelimit-limit"], "40");
    assert!(
        refusal["headers"]["retry-after"].is_string()
            && refusal["headers"]["ratelimit"].is_string()
    );
    let api = origin.trim_start_matches("http://").parse().unwrap();
    assert_eq!(Request::get("/seen").send(api).text(), "81", "41 preflights and 40 calls");

    let unlisted = call_from(&origin.replace("127.0.0.1", "localhost"), "1");
    assert_eq!(unlisted[0]["error"], "TypeError: Failed to fetch");
}
