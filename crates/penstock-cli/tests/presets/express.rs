//! One sequence of requests goes to express-rate-limit, and to the policy that the manual gives for it.

use std::collections::BTreeMap;

use testkit::{Penstock, Process, Response, Upstream, free_address, node};

use crate::{request, unix_now};

const GLOBAL_LIMIT: u64 = 40;

/// Three clients, each in the spellings that both sides should take as one.
const CLIENTS: [&[&str]; 3] = [
    &["203.0.113.7", "::ffff:203.0.113.7", "198.51.100.1, 203.0.113.7"],
    &["2001:db8:0:100::1", "2001:db8:0:1ff::2"],
    &["2001:db8:0:200::1"],
];
const ROUTES: [&str; 9] = [
    "GET /health",
    "GET /items",
    "GET /login",
    "GET /searches",
    "GET /search?q=1",
    "POST /SEARCH/deep/",
    "POST /login",
    "POST /login",
    "POST /Login/",
];

/// Every number in a response's limit headers, by field, list item and parameter.
type Numbers = BTreeMap<String, u64>;

fn numbers(response: &Response) -> Numbers {
    let mut numbers = Numbers::new();
    let fields =
        response.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    for (field, value) in
        fields.filter(|(name, _)| name.contains("ratelimit") || *name == "retry-after")
    {
        for item in value.split(',') {
            let tier = item.split('"').nth(1).unwrap_or_default();
            for part in item.split(';').map(str::trim).filter(|part| !part.starts_with('"')) {
                let (parameter, number) = part.split_once('=').unwrap_or(("", part));
                // The manual: Penstock sends no partition key.
                if parameter != "pk" {
                    numbers.insert(format!("{field}/{tier}/{parameter}"), number.parse().unwrap());
                }
            }
        }
    }
    numbers
}

/// Times may differ by `slack` seconds, since the two sides are not asked at the same instant.
fn agree(ours: &Numbers, theirs: &Numbers, slack: u64) -> bool {
    let is_time =
        |name: &str| name.contains("reset") || name.contains("retry") || name.ends_with("/t");
    ours.keys().eq(theirs.keys())
        && ours.iter().all(|(name, number)| {
            number.abs_diff(theirs[name]) <= if is_time(name) { slack } else { 0 }
        })
}

/// Checks the differences that the manual states, and takes them out of the comparison.
fn set_aside_stated_differences(
    ours: &mut Numbers,
    theirs: &mut Numbers,
    is_refunded: bool,
    global_left: u64,
) {
    // What remains is shown after a refund, not before.
    if is_refunded {
        let is_remaining = |name: &str| name.contains("remaining") || name.ends_with("/login/r");
        theirs.iter_mut().filter(|(name, _)| is_remaining(name)).for_each(|(_, left)| *left += 1);
    }

    // Draft 8 also lists the tiers behind the one that refused.
    let is_refused = theirs.contains_key("retry-after//");
    let their_limit = theirs.get("x-ratelimit-limit//").copied();
    if is_refused && their_limit == Some(GLOBAL_LIMIT) {
        ours.retain(|name, _| name.contains("//") || name.contains("/global/"));
    }

    // The wait covers every tier, such as the global one whose last unit this request took.
    if is_refused && global_left == 0 && their_limit != Some(GLOBAL_LIMIT) {
        assert!(ours["retry-after//"] > 3_000 && theirs["retry-after//"] <= 900);
        for side in [&mut *ours, &mut *theirs] {
            side.retain(|name, _| !name.contains("retry") && !name.contains("reset"));
        }
    }

    // One-tier headers show the tightest tier, not the last, and a tier of failures only on one.
    if ours.get("x-ratelimit-limit//").copied() != their_limit {
        assert_eq!(
            (ours["x-ratelimit-limit//"], ours["x-ratelimit-remaining//"]),
            (GLOBAL_LIMIT, global_left)
        );
        assert!(is_refunded || global_left <= theirs["x-ratelimit-remaining//"]);
        for side in [ours, theirs] {
            side.retain(|name, _| !name.contains("//"));
        }
    }
}

fn compare(dialect: &str, seed: u64) {
    let address = free_address();
    let mut app = node("crates/penstock-cli/tests/presets/express-app.mjs");
    let _express = Process::serve(app.args([&address.port().to_string(), dialect]), address);
    let upstream = Upstream::start();
    let policy = testkit::manual::block("migrating.md#express-rate-limit", "toml")
        .replace("draft-8", dialect);
    let penstock = Penstock::serve(&policy).upstream(&upstream).start();

    let mut random = fastrand::Rng::with_seed(seed);
    let mut global_left = [GLOBAL_LIMIT; CLIENTS.len()];
    let (started, mut refusals) = (unix_now(), 0);
    for _ in 0..170 {
        let (client, route) = (random.usize(..CLIENTS.len()), random.choice(ROUTES).unwrap());
        let request = request(route)
            .header("X-Forwarded-For", random.choice(CLIENTS[client]).unwrap())
            .header("X-Reply-Status", random.choice([200, 200, 200, 302, 401, 500]).unwrap());
        let (theirs, ours) = (request.send(address), penstock.send(&request));
        assert_eq!((ours.status, ours.text()), (theirs.status, theirs.text()), "{request:?}");
        if ours.status == 429 {
            refusals += 1;
            assert_eq!(ours.header("content-type"), theirs.header("content-type"));
        }
        if route != "GET /health" {
            global_left[client] = global_left[client].saturating_sub(1);
        }

        let is_refunded = route.to_lowercase().starts_with("post /login") && ours.status < 400;
        let (mut ours, mut theirs) = (numbers(&ours), numbers(&theirs));
        set_aside_stated_differences(&mut ours, &mut theirs, is_refunded, global_left[client]);
        let slack = unix_now() - started + 1;
        assert!(agree(&ours, &theirs, slack), "{request:?}\n  ours {ours:?}\ntheirs {theirs:?}");
    }
    assert!(global_left == [0; 3] && refusals > 40, "the sequence should spend every tier");
}

#[test]
#[ignore = "needs node"]
fn agrees_in_draft_6() {
    compare("draft-6", 6);
}

#[test]
#[ignore = "needs node"]
fn agrees_in_draft_7() {
    compare("draft-7", 7);
}

#[test]
#[ignore = "needs node"]
fn agrees_in_draft_8() {
    compare("draft-8", 8);
}
