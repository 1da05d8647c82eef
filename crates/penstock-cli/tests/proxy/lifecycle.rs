//! Stopping.

use std::net::TcpStream;

use testkit::{Connection, Penstock, Request, Signal, Upstream, wait_until};

use crate::{Latch, is_closed, proxy_to};

fn readiness(proxy: &Penstock) -> u16 {
    Request::get("/readyz").send(proxy.admin()).status
}

fn hold_request(proxy: &Penstock, upstream: &Upstream) -> Connection {
    let mut client = Connection::open(proxy.address);
    client.write_request(&Request::get("/held")).unwrap();
    wait_until("the request", || upstream.count() == 1);
    client
}

#[test]
fn during_the_delay_it_is_unready_but_accepts() {
    let upstream = Upstream::start();
    let mut proxy = proxy_to(&upstream.url(), "[server]\nshutdown_delay = \"1m\"");
    assert_eq!(readiness(&proxy), 200);
    proxy.process.signal(Signal::TERM);
    wait_until("unreadiness", || readiness(&proxy) == 503);
    assert_eq!(proxy.get("/").status, 200);

    proxy.process.signal(Signal::INT);
    proxy.process.wait().success();
}

#[test]
fn requests_in_flight_finish_while_idle_and_new_connections_end() {
    let latch = Latch::default();
    let upstream = latch.upstream();
    let mut proxy =
        proxy_to(&upstream.url(), "[server]\nshutdown_delay = \"100ms\"\ndrain_timeout = \"1m\"");
    let mut waiting = hold_request(&proxy, &upstream);
    let mut idle = Connection::open(proxy.address);
    idle.send(&Request::get("/"));
    let _silent = Connection::open(proxy.address);

    proxy.process.signal(Signal::TERM);
    assert!(is_closed(&mut idle));
    wait_until("the listener to close", || TcpStream::connect(proxy.address).is_err());
    assert_eq!(readiness(&proxy), 503);
    latch.open();
    let response = waiting.read_response().unwrap();
    assert_eq!((response.text(), response.header("connection")), ("/held", Some("close")));
    let output = proxy.process.wait();
    assert!(output.status.success() && !output.stderr.contains("drain_timeout"), "{output:?}");
}

#[test]
fn what_outlasts_the_drain_timeout_is_cut_off() {
    let upstream = Latch::default().upstream();
    let mut proxy = proxy_to(&upstream.url(), "[server]\ndrain_timeout = \"200ms\"");
    let mut waiting = hold_request(&proxy, &upstream);
    proxy.process.signal(Signal::TERM);
    let output = proxy.process.wait();
    assert!(
        output.status.success() && output.stderr.contains("drain_timeout has passed"),
        "{output:?}"
    );
    assert!(is_closed(&mut waiting));
}
