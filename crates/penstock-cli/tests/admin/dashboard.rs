//! The dashboard, in Chromium.

use serde_json::json;
use testkit::{Request, node, run, tool_path};

use crate::{Node, TOKEN};

#[test]
#[ignore = "needs node and chromium"]
fn an_operator_finds_a_refused_client_and_resets_it_and_its_key_stays_text() {
    let proxy = Node::new();
    let request = Request::get("/users/%3Cimg%20src=x%20onerror=alert(1)%3E");
    assert_eq!(proxy.passes(&request), 2);
    let mut browser = node("crates/penstock-cli/tests/admin/dashboard.mjs");
    let seen = run(browser
        .arg(tool_path("chromium"))
        .arg(format!("http://{}/", proxy.admin()))
        .arg(TOKEN))
    .json();
    let expected = json!({
        "wrongToken": "This node does not accept that token.",
        "key": "param:name=<img src=x onerror=alert(1)>",
        "images": 0,
        "before": "Being refused",
        "after": "Within its limits",
        "explained": "This request from 203.0.113.7 pays in 1 counter. Its path is also read as /login.",
        "overflowsAPhone": false,
        "problems": [],
    });
    assert_eq!(seen, expected);
    assert_eq!(proxy.passes(&request), 2);
}
