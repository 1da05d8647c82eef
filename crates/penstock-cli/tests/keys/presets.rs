//! The `login` and `saas` presets do what their comments promise.

use serde_json::json;
use testkit::{Request, wait_until};

use crate::counting::login;
use crate::held::Held;
use crate::store::{Proxy, Store, TOKEN, on_every_store};

const LOGIN: &str = include_str!("../../presets/login.toml");
const SAAS: &str = include_str!("../../presets/saas.toml");

on_every_store!(
    login_blocks_a_guesser_and_not_the_owner,
    login_blocks_an_address_that_tries_many_accounts,
    login_slows_a_botnet,
    saas_charges_by_route_and_plan,
    saas_caps_requests_in_flight,
);

fn login_blocks_a_guesser_and_not_the_owner(store: &Store) {
    let Held { proxy, .. } = Held::start(store.launch(LOGIN));
    let owner = login("a@x.org", "right").from("127.0.0.2");
    assert_eq!(proxy.statuses(&owner, 40), [200; 40]);
    assert_eq!(proxy.allowance(&login("A@x.org", "wrong")), 5);
    assert_eq!(proxy.allowance(&login("a@x.org", "right")), 0);
    assert_eq!(proxy.statuses(&owner, 1), [200]);
    assert_eq!(proxy.statuses(&login("b@x.org", "right"), 1), [200]);
}

fn login_blocks_an_address_that_tries_many_accounts(store: &Store) {
    let Held { proxy, .. } = Held::start(store.launch(LOGIN));
    let guess = |account| proxy.send(&login(&format!("{account}@x.org"), "wrong"));
    assert!((0..20).all(|account| guess(account).status == 401));
    assert_eq!(guess(20).json()["violated-policies"], json!(["address"]));
    assert_eq!(proxy.get("/pricing").status, 200);
}

fn login_slows_a_botnet(store: &Store) {
    let held = Held::start(store.launch(LOGIN));
    let guess = |host| login("a@x.org", "wrong").from(&format!("127.0.1.{host}"));
    let statuses = held.at_once(&(1..=40).map(guess).collect::<Vec<_>>());
    assert_eq!(statuses, [&[401; 30][..], &[429; 10]].concat());
    assert_eq!(held.proxy.send(&guess(41)).json()["violated-policies"], json!(["account"]));
}

fn by(key: &str, request: Request) -> Request {
    request.header("X-API-Key", key)
}

fn give_plan(proxy: &Proxy, key: &str, plan: &str) {
    let order = Request::new("PUT", &format!("/api/v1/plans/header:x-api-key={key}")).bearer(TOKEN);
    assert!(order.json(json!({ "plan": plan })).send(proxy.admin()).status < 300);
}

fn saas_charges_by_route_and_plan(store: &Store) {
    // A slow refill keeps the figures exact on a slow machine.
    let preset = SAAS
        .replace("\"60s\"\nalgorithm = \"token-bucket\"", "\"60h\"\nalgorithm = \"token-bucket\"");
    let Held { proxy, .. } = Held::start(store.launch(&preset));
    let export = || Request::post("/v1/exports");
    assert_eq!(proxy.allowance(&by("one", export())), 2);
    assert_eq!(proxy.allowance(&by("two", Request::get("/v1/search"))), 10);
    give_plan(&proxy, "three", "pro");
    assert_eq!(proxy.allowance(&by("three", export())), 20);
    assert_eq!(proxy.send(&by("one", Request::get("/health"))).status, 200);

    assert_eq!(proxy.send(&by("four", export().body("wrong"))).status, 401);
    assert_eq!(proxy.send(&by("four", export())).status, 200);
    let standing = Request::get("/api/v1/clients/header:x-api-key=four").bearer(TOKEN);
    wait_until("the failure's refund", || {
        let tiers = standing.send(proxy.admin()).json()["tiers"].as_array().unwrap().clone();
        tiers.iter().any(|tier| tier["name"] == "monthly" && tier["remaining"] == 10_000 - 10)
    });
}

fn saas_caps_requests_in_flight(store: &Store) {
    let held = Held::start(store.launch(SAAS));
    give_plan(&held.proxy, "paying", "pro");
    for (key, cap) in [("free", 5), ("paying", 25)] {
        let statuses = held.at_once(&vec![by(key, Request::get("/v1/items")); cap + 2]);
        assert_eq!(statuses, [vec![200; cap], vec![429; 2]].concat());
    }
}
