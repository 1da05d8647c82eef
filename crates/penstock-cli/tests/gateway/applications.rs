//! The Express middleware and the NestJS guard under `deploy/`.

use std::net::SocketAddr;
use std::process::Command;

use testkit::{Penstock, Process, Request, Signal, free_address, node, repository, run};

use crate::{CLIPCASH, CLIPCASH_REFUSAL, decision_service};

fn serve(mut application: Command, penstock: &Penstock) -> (Process, SocketAddr) {
    let address = free_address();
    application.env("PENSTOCK_URL", format!("http://{}", penstock.gateway()));
    (Process::serve(application.env("PORT", address.port().to_string()), address), address)
}

fn enforces_the_clipcash_preset(application: Command, limits_unrouted_paths: bool) {
    let mut penstock = decision_service(CLIPCASH).start();
    let (_application, address) = serve(application, &penstock);

    let login = Request::post("/auth/login");
    for remaining in (0..10).rev() {
        let response = login.send(address);
        assert_eq!((response.status, response.text()), (200, r#"{"token":"example"}"#));
        assert_eq!(response.number("x-ratelimit-remaining"), remaining);
    }
    let refusal =
        Request::post("/AUTH/login/").header("X-Forwarded-For", "198.51.100.1").send(address);
    assert_eq!((refusal.status, refusal.text()), (429, CLIPCASH_REFUSAL));
    assert_eq!(refusal.header("content-type"), Some("application/json; charset=utf-8"));
    assert!((1..=60).contains(&refusal.number("retry-after")));
    assert_eq!(login.from("127.0.0.2").send(address).status, 200);
    let read = Request::get("/clips").header("User-Agent", "café");
    assert_eq!(read.send(address).number("x-ratelimit-limit"), 100);
    let unrouted = Request::get("/unknown").send(address);
    assert_eq!(unrouted.status, 404);
    assert_eq!(unrouted.header("x-ratelimit-limit").is_some(), limits_unrouted_paths);

    penstock.process.signal(Signal::KILL);
    penstock.process.wait();
    assert_eq!(read.send(address).status, 500);
}

#[test]
#[ignore = "needs node"]
fn express_middleware() {
    enforces_the_clipcash_preset(node("deploy/express/app.mjs"), true);
}

#[test]
#[ignore = "needs node"]
fn express_middleware_supplies_attrs() {
    let policy = "[[tier]]\nname = 'user'\nlimit = 1\nwindow = '1h'\nkey = 'attr:user'";
    let penstock = decision_service(policy).start();
    let script = node("crates/penstock-cli/tests/gateway/signed-in.mjs");
    let (_application, address) = serve(script, &penstock);
    let status = |user| Request::get("/").header("X-User", user).send(address).status;
    assert_eq!(["a", "b", "a"].map(status), [200, 200, 429]);
    assert_eq!(Request::get("/").send(address).status, 200);
}

#[test]
#[ignore = "needs node"]
fn nestjs_guard() {
    // The linter checks the types.
    let mut compile = node("node_modules/typescript/bin/tsc");
    run(compile.args(["--noCheck", "-p", "deploy/nestjs"]).current_dir(repository())).success();
    enforces_the_clipcash_preset(node("target/nestjs/app.js"), false);
}
