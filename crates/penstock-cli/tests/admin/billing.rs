//! `penstock usage`, and the plans and names of a list of customers.

use std::fs;

use tempfile::TempDir;
use testkit::{Output, Penstock, Redis, Signal, penstock, run};

use crate::{Node, TOKEN, with_key};

const POLICY: &str = r#"
admin.token = "an-admin-token-for-these-tests"
tier = [
  { name = "quota", limit = 2, window = "calendar-month", key = "header:x-key", plans = { pro = 5, top = "unlimited" } },
  { name = "minute", limit = 100, window = "1m", key = ["header:x-key", "route"], plans = { pro = 500 } },
]"#;

fn command(node: &Node, arguments: &[&str]) -> Output {
    let mut command = penstock();
    command.args(arguments).args(["--admin-url", &node.admin().to_string()]);
    run(command.env("PENSTOCK_ADMIN_TOKEN", TOKEN))
}

fn assign(node: &Node, sheet: impl AsRef<[u8]>) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sheet).unwrap();
    command(node, &["client", "plan", "--from", file.path().to_str().unwrap()])
}

/// Sorted, and without the ids.
fn rows(csv: &str) -> Vec<&str> {
    assert_eq!(csv.lines().next(), Some("id,label,plan,used,limit"));
    let mut rows: Vec<_> = csv.lines().skip(1).map(|row| row.split_once(',').unwrap().1).collect();
    rows.sort_unstable();
    rows
}

fn usage(node: &Node) -> String {
    command(node, &["usage", "--tier", "quota", "--csv"]).success()
}

/// The recipe's policy, list and commands, as they are printed.
#[test]
#[ignore = "needs faketime"]
fn a_months_invoices_equal_what_was_served_after_a_restart_in_the_next() {
    let block = |language| testkit::manual::block("recipes.md#sell-a-monthly-quota", language);
    let folder = TempDir::new().unwrap();
    let start = |at: &str| {
        let launch = Penstock::serve(&block("toml")).env("STATE_DIRECTORY", folder.path());
        Node::start(launch.env("ADMIN_TOKEN", TOKEN).wall_clock(at))
    };
    let list = folder.path().join("customers.csv");
    fs::write(&list, block("csv")).unwrap();
    let step = |node: &Node, nth: usize| {
        let line =
            block("sh").lines().nth(nth).unwrap().replace("customers.csv", list.to_str().unwrap());
        let words = line.split(' ').skip(1).take_while(|word| *word != ">");
        command(node, &words.collect::<Vec<_>>()).success()
    };
    let call = |key| testkit::Request::get("/").header("x-api-key", key);

    let mut january = start("@2031-01-31 12:00:00");
    step(&january, 0);
    january.statuses(&call("k-7f3a9c"), 120);
    january.statuses(&call("k-1b8e42"), 130);
    january.statuses(&call("k-free"), 110);
    january.statuses(&call("k-free").header("x-reply-status", 500), 3);
    assert_eq!(january.application.count(), 350);
    january.process.signal(Signal::TERM);
    january.penstock.process.wait();

    let february = start("@2031-02-01 12:00:00");
    february.statuses(&call("k-7f3a9c"), 7);
    let expected = ["\"Bolt, Inc.\",enterprise,130,unlimited", ",,100,100", "Acme,pro,120,100000"];
    assert_eq!(rows(&step(&february, 1)), expected);
    let table = command(&february, &["usage", "--tier", "monthly"]).success();
    assert!(
        table.starts_with("From the start of 2031-02-01 to the start of 2031-03-01"),
        "{table}"
    );
    assert!(table.ends_with("  7      100000  pro           Acme\n"), "{table}");
}

#[test]
#[ignore = "needs redis"]
fn every_customer_is_listed_once_from_a_redis_or_a_cluster() {
    for redis in [Redis::single(), Redis::cluster()] {
        let node = Node::start(Penstock::serve(POLICY).args(&["--store", &redis.url()]));
        let sheet: String = (0..600).map(|n| format!("k{n},pro,Customer {n}\n")).collect();
        assert!(assign(&node, format!("key,plan,label\n{sheet}")).success().contains("600"));
        (0..600).for_each(|n| drop(node.send(&with_key(&format!("k{n}")))));
        let mut expected: Vec<_> = (0..600).map(|n| format!("Customer {n},pro,1,5")).collect();
        expected.sort_unstable();
        assert_eq!(rows(&usage(&node)), expected);
        let listed = command(&node, &["usage", "--tier", "quota", "--json"]).json();
        assert_eq!(listed["keys"].as_array().unwrap().len(), 600);
        let before = node.call("GET usage?tier=quota&period=previous");
        assert_eq!((&before["keys"], &before["until"]), (&serde_json::json!([]), &listed["from"]));
    }
}

#[test]
fn a_list_is_read_as_spreadsheets_save_it() {
    let node = Node::start(Penstock::serve(POLICY));
    node.send(&with_key("a"));
    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (sheet, row) in [
        (
            "\u{feff}Key,Plan,Label\r\na,pro,\"Caf\u{e9}, Ltd\"\r\n,,\r\n".into(),
            "\"Caf\u{e9}, Ltd\",pro,1,5",
        ),
        (
            "sep=;\nlabel;notes; plan ;key;\nOne, two;x;top;header:x-key=a;".into(),
            "\"One, two\",top,1,unlimited",
        ),
        (utf_16("\u{feff}key\tplan\tlabel\r\na\tpro\tTabs\r\n"), "Tabs,pro,1,5"),
        ("\nkey,plan\r\ra,top\r".into(), "Tabs,top,1,unlimited"),
        ("Customers,,\n\nid,key,plan\n17,a,pro".into(), "Tabs,pro,1,5"),
        ("key,plan,label\na,top,\u{ff1d}1".into(), "'\u{ff1d}1,top,1,unlimited"),
        ("key,plan,label\na,top,=1+1;@x".into(), "'=1+1;'@x,top,1,unlimited"),
    ] {
        assign(&node, sheet).success();
        assert_eq!(rows(&usage(&node)), [row]);
    }
    node.send(&with_key("b"));
    assign(&node, usage(&node).replace(",top,", ",pro,")).success();
    assert_eq!(rows(&usage(&node)), ["'=1+1;'@x,pro,1,5", ",,1,2"]);
    assert_eq!(node.call("GET plans")["total"], 1);
}

#[test]
fn a_list_with_one_fault_assigns_nothing_and_names_the_line() {
    let node = Node::start(Penstock::serve(POLICY));
    for (fault, cause) in [
        (&b"b,por"[..], "line 4: no tier of the policy has a plan named \"por\""),
        (b"a,top", "lines 2 and 4"),
        (b"b,", "line 4 has no plan"),
        (b"b,pro,Bolt, Inc.", "line 4 has more cells"),
        (b"1.23457E+15,pro", "line 4: a spreadsheet has rounded"),
        (b"b,pro,Caf\xe9", ":4: this line is not UTF-8"),
        (b"b,pro,\"Bolt\nc,pro,Crane", "line 4: a label is one line"),
        (b"203.0.113.7,pro", "line 4: this plan would change nothing"),
        (b"hedaer:x-key=b,pro", "line 4"),
    ] {
        let error = assign(&node, [b"key,plan,label\na,pro\n\n", fault].concat()).failure(1);
        assert!(error.contains(cause), "{error}");
    }
    for (sheet, cause) in [
        ("a,pro\nb,pro", "must name the columns"),
        ("a,pro\nkey,plan\nz,pro", "line 1 lies above the header"),
        ("id,api key,plan\n17,a,pro", "line 2: `id` is for"),
    ] {
        let error = assign(&node, sheet).failure(1);
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(node.call("GET plans")["total"], 0);
}

#[test]
fn a_key_keeps_its_name_through_a_change_of_plan() {
    let node = Node::start(Penstock::serve(POLICY));
    node.send(&with_key("hunter2"));
    let plan = |more: &[&str]| {
        command(&node, &[&["client", "plan", "header:x-key=hunter2"], more].concat())
    };
    plan(&["pro", "--label", "Acme"]).success();
    plan(&["top"]).success();
    assert_eq!(rows(&usage(&node)), ["Acme,top,1,unlimited"]);
    assert!(assign(&node, "key,plan,label\nhunter2,pro,hunter2").failure(1).contains("the key"));
    let error = command(&node, &["usage", "--tier", "minute"]).failure(1);
    assert!(error.contains("calendar-month"), "{error}");
}

#[test]
fn a_customer_is_found_and_changed_by_its_label() {
    let node = Node::start(Penstock::serve(POLICY));
    let client = |words: &[&str]| command(&node, &[&["client"], words].concat());
    node.send(&with_key("hunter2"));
    client(&["plan", "hunter2", "pro", "--label", "Acme Inc"]).success();
    let by_label: serde_json::Value =
        serde_json::from_str(&client(&["show", "acme inc", "--json"]).success()).unwrap();
    assert_eq!(by_label["key"], node.call("GET clients/header:x-key=hunter2")["key"]);
    assert_eq!([&by_label["tiers"][0]["used"], &by_label["tiers"][0]["limit"]], [1, 5]);

    client(&["plan", "Acme Inc", "top"]).success();
    assert_eq!(rows(&usage(&node)), ["Acme Inc,top,1,unlimited"]);
    assert!(client(&["plan", "Acme Inc", "--remove"]).success().contains("Within its limits"));
    assert!(client(&["show", "Acme Inc"]).success().contains("Not seen"));

    // Whoever sends a customer's name as their key gets nothing that is meant for the customer.
    client(&["plan", "hunter2", "pro", "--label", "Acme"]).success();
    node.send(&with_key("Acme"));
    assert!(client(&["plan", "Acme", "top"]).failure(1).contains("give one"));
}

#[test]
fn a_label_and_its_address_name_the_same_ban() {
    let policy = POLICY.replace(r#"key = "header:x-key", "#, "");
    let node = Node::start(Penstock::serve(&policy));
    let client = |words: &[&str]| command(&node, &[&["client"], words].concat()).success();
    for (address, label) in [("203.0.113.9", "Office"), ("2001:db8::9", "Branch")] {
        client(&["plan", address, "pro", "--label", label]);
        for (banned, lifted) in [(label, address), (address, label)] {
            assert!(client(&["ban", banned]).contains("Banned"));
            assert!(client(&["unban", lifted]).contains("Within its limits"), "{lifted}");
        }
        assert!(client(&["plan", label, "top"]).contains("On the plan top"));
    }
}
