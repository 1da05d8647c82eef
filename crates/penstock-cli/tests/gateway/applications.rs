//! The Express middleware and the NestJS guard under `deploy/`.

use std::process::Command;

use testkit::{Process, Request, Signal, free_address, node, repository, run};

use crate::{CLIPCASH, CLIPCASH_REFUSAL, decision_service};

fn enforces_the_clipcash_preset(mut application: Command) {
    let (mut penstock, address) = (decision_service(CLIPCASH).start(), free_address());
    application.env("PENSTOCK_URL", format!("http://{}", penstock.gateway()));
    let _application = Process::serve(application.env("PORT", address.port().to_string()), address);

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

    penstock.process.signal(Signal::KILL);
    penstock.process.wait();
    assert_eq!(read.send(address).status, 500);
}

#[test]
#[ignore = "needs node"]
fn express_middleware() {
    enforces_the_clipcash_preset(node("deploy/express/app.mjs"));
}

#[test]
#[ignore = "needs node"]
fn nestjs_guard() {
    // The linter checks the types.
    let mut compile = node("node_modules/typescript/bin/tsc");
    run(compile.args(["--noCheck", "-p", "deploy/nestjs"]).current_dir(repository())).success();
    enforces_the_clipcash_preset(node("target/nestjs/app.js"));
}
