//! Old and new nodes obey each other's bans, overrides, plans and resets.

use testkit::{Redis, Request, wait_until};

use super::{BOTH_ORDERS, Node, Site, Version, from};

const TIERS: [(&str, &str); 4] = [
    ("api", "limit = 2, window = '1h'"),
    ("keys", "limit = 2, window = '1h', key = 'header:x-key', plans = { pro = 5, top = 7 }"),
    ("login", "limit = 2, window = '1h', algorithm = 'sliding-window', block_for = '2h'"),
    ("quota", "limit = 2, window = 'calendar-month'"),
];

/// Each call, a client that it concerns, and how many of its requests then pass: `None` for a ban.
const CHANGES: [(&str, &str, Option<usize>); 10] = [
    ("PUT bans/203.0.113.1", "203.0.113.1", None),
    (r#"PUT bans/198.51.100.0/24 {"for": "1h"}"#, "198.51.100.9", None),
    ("PUT bans/2001:db8::/56", "2001:db8::9", None),
    ("PUT bans/header:x-key=banned", "banned", None),
    (r#"PUT overrides/api/203.0.113.2 {"limit": 4}"#, "203.0.113.2", Some(4)),
    (r#"PUT overrides/api/192.0.2.0/24 {"limit": 0, "for": "1d"}"#, "192.0.2.9", Some(0)),
    (r#"PUT overrides/api/203.0.113.3 {"limit": "unlimited"}"#, "203.0.113.3", Some(50)),
    (r#"PUT overrides/keys/header:x-key=raised {"limit": 3}"#, "raised", Some(3)),
    (r#"PUT plans/header:x-key=lasting {"plan": "pro"}"#, "lasting", Some(5)),
    (r#"PUT plans/header:x-key=trial {"plan": "top", "for": "1h"}"#, "trial", Some(7)),
];
const LISTS: [&str; 3] = ["bans", "overrides", "plans"];

fn request_of(client: &str) -> Request {
    match client.parse::<std::net::IpAddr>() {
        Ok(_) => from(client, "api"),
        Err(_) => Request::get("/keys").header("x-key", client),
    }
}

fn entries(node: &Node) -> u64 {
    let total = |list| node.call(&format!("GET {list}"))["total"].as_u64().unwrap();
    LISTS.into_iter().map(total).sum()
}

/// The fields that 0.1.0 lists, in an order that doesn't depend on the node.
pub(super) fn listed(node: &Node, list: &str) -> Vec<String> {
    let fields = ["key", "label", "since", "until", "tier", "limit", "plan"];
    let reply = node.call(&format!("GET {list}"));
    let entries = reply[list].as_array().unwrap().iter();
    let mut lines: Vec<_> =
        entries.map(|entry| fields.map(|field| entry[field].to_string()).join(" ")).collect();
    lines.sort();
    lines
}

fn make_changes(node: &Node) {
    for (call, ..) in CHANGES {
        node.call(call);
    }
}

fn assert_obeys(node: &Node) {
    for (call, client, expected) in CHANGES {
        let (request, context) = (request_of(client), format!("{:?} after {call}", node.version));
        match expected {
            None => assert_eq!(node.status(&request), 403, "{context}"),
            Some(passes) => assert_eq!(node.passes(&request), passes, "{context}"),
        }
    }
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn changes_and_their_removal_reach_a_running_node() {
    for order in BOTH_ORDERS {
        let site = Site::new(Redis::single(), &TIERS);
        let [first, second] = order.map(|version| site.start(version));
        make_changes(&first);
        wait_until("the changes to arrive", || entries(&second) == 10);
        assert_obeys(&second);
        for list in LISTS {
            assert_eq!(listed(&first, list), listed(&second, list));
        }

        // Each version removes what the other one stored.
        for (call, ..) in CHANGES {
            second.call(&format!("DELETE {}", call.split(' ').nth(1).unwrap()));
        }
        wait_until("the removals to arrive", || entries(&first) == 0);
        for (client, passes) in [("203.0.113.1", 2), ("banned", 2), ("192.0.2.9", 2), ("trial", 0)]
        {
            assert_eq!(first.passes(&request_of(client)), passes, "{client}, {order:?}");
        }
        assert_eq!(first.standing("header:x-key=lasting", "keys", "limit"), 2);
    }
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn changes_are_loaded_by_a_node_that_starts_later() {
    for [writer, reader] in BOTH_ORDERS {
        let site = Site::new(Redis::single(), &TIERS);
        make_changes(&site.start(writer));
        assert_obeys(&site.start(reader));
    }
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn a_reset_on_one_frees_the_client_on_the_other() {
    let client = "203.0.113.7";
    for order in BOTH_ORDERS {
        let site = Site::new(Redis::single(), &TIERS);
        let [first, second] = order.map(|version| site.start(version));
        let tiers = ["api", "login", "quota"];
        assert_eq!(tiers.map(|tier| second.passes(&from(client, tier))), [2; 3]);
        for (query, freed) in [("?tier=quota", &tiers[2..]), ("", &tiers[..2])] {
            assert_eq!(second.status(&from(client, "api")), 429);
            first.call(&format!("DELETE clients/{client}{query}"));
            for tier in freed {
                wait_until("the reset to arrive", || second.status(&from(client, tier)) == 200);
                assert_eq!(first.passes(&from(client, tier)), 1, "{tier}, {order:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn both_obey_a_timed_entry_and_then_the_lasting_one_whichever_of_them_set_it() {
    let site = Site::new(Redis::single(), &TIERS);
    let nodes = BOTH_ORDERS[0].map(|version| site.start(version));
    let (clients, new) = (["header:x-key=0", "header:x-key=1"], &nodes[1]);
    let await_limit = |limit: u32| {
        let all =
            || nodes.iter().flat_map(|node| clients.map(|it| node.standing(it, "keys", "limit")));
        wait_until("every node to have the limit", || all().all(|it| it == limit));
    };
    for (node, client) in nodes.iter().zip(clients) {
        node.call(&format!(r#"PUT plans/{client} {{"plan": "pro"}}"#));
        node.call(&format!(r#"PUT plans/{client} {{"plan": "top", "for": "1h"}}"#));
    }
    await_limit(7);
    let fields = || site.redis.server().query::<usize>("HLEN penstock:{controls}:v1:entries");
    wait_until("both lasting plans to be stored", || fields() == 4);
    let later = site.start(Version::New);
    for client in clients {
        let plan = &later.call(&format!("GET clients/{client}"))["plan"];
        assert_eq!([&plan["plan"], &plan["beneath"]["plan"]], ["top", "pro"]);
    }

    for (node, client) in nodes.iter().zip(clients) {
        node.call(&format!(r#"PUT plans/{client} {{"plan": "top", "for": "2s"}}"#));
    }
    await_limit(5);
    assert_eq!((listed(&nodes[0], "plans").len(), fields()), (2, 2));
    wait_until("the lists to agree", || listed(&nodes[0], "plans") == listed(new, "plans"));
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn an_old_node_removes_what_lies_beneath_too() {
    let site = Site::new(Redis::single(), &TIERS);
    let new = site.start(Version::New);
    new.call("PUT bans/203.0.113.1");
    new.call(r#"PUT bans/203.0.113.1 {"for": "1h"}"#);
    drop(new);
    let old = site.start(Version::Old);
    old.call("DELETE bans/203.0.113.1");
    assert_eq!(entries(&site.start(Version::New)), 0);
    old.call(r#"PUT bans/203.0.113.1 {"for": "2h"}"#);
    assert!(site.start(Version::New).call("GET bans")["bans"][0]["beneath"].is_null());
}

#[test]
#[ignore = "needs redis and penstock-0.1.0"]
fn an_old_node_gets_back_what_a_new_one_restores() {
    let mut site = Site::new(Redis::single(), &TIERS);
    let [old, new] = BOTH_ORDERS[0].map(|version| site.start(version));
    make_changes(&old);
    wait_until("the changes to arrive", || entries(&new) == 10);
    site.redis.servers[0].restart();
    wait_until("the log to tell", || new.penstock.process.stderr().contains("Redis had lost"));
    new.call("PUT bans/203.0.113.9");
    wait_until("the old node to have them all", || entries(&old) == 11);

    // Later releases take part in a restoration through these.
    let mut fields: Vec<String> =
        site.redis.server().query("HKEYS penstock:{controls}:v1:restored");
    fields.sort();
    assert_eq!(fields, ["began", "through"]);
}
