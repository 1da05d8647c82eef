use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use tokio::time::{Instant, advance};

use super::{Availability, HEAD_START, PAUSE, UpstreamHealth};

const TIMEOUT: Duration = Duration::from_secs(60);
const ANN: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const BOB: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));
const EVE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 3));

async fn wait_in_vain(health: &UpstreamHealth, clients: &[IpAddr], time: Duration) {
    let start = Instant::now();
    let _waits: Vec<_> =
        clients.iter().map(|&client| health.begin_wait(client, TIMEOUT, move || start)).collect();
    advance(time).await;
}

fn is_good(health: &UpstreamHealth, client: IpAddr) -> bool {
    matches!(health.availability(client, None), Availability::Good)
}

fn probe(health: &UpstreamHealth, client: IpAddr) -> Option<Availability<'_>> {
    Some(health.availability(client, Some(TIMEOUT)))
        .filter(|found| matches!(found, Availability::Probe(_)))
}

#[tokio::test(start_paused = true)]
async fn one_client_s_failures_set_it_aside_for_that_client_alone() {
    let health = UpstreamHealth::of("one");
    wait_in_vain(&health, &[EVE; 100], TIMEOUT).await;
    (0..100).for_each(|_| health.bad_response(EVE));
    wait_in_vain(&health, &[ANN], Duration::from_millis(100)).await;
    assert!(!is_good(&health, EVE) && is_good(&health, ANN));
    wait_in_vain(&health, &[ANN], TIMEOUT).await;
    assert!(!is_good(&health, BOB));
    health.answered();
    assert!(is_good(&health, EVE));
}

#[tokio::test(start_paused = true)]
async fn timeouts_count_for_nothing_while_others_are_answered() {
    let health = UpstreamHealth::of("busy");
    let start = Instant::now();
    let waits = [ANN, BOB].map(|client| health.begin_wait(client, TIMEOUT, move || start));
    health.answered();
    advance(TIMEOUT).await;
    drop(waits);
    assert!(is_good(&health, ANN));
}

#[tokio::test(start_paused = true)]
async fn impatient_clients_waits_add_up_by_the_clock() {
    let health = UpstreamHealth::of("impatient");
    for _ in 0..20 {
        assert!(is_good(&health, ANN));
        wait_in_vain(&health, &[ANN, BOB, ANN, BOB], TIMEOUT / 20).await;
    }
    assert!(!is_good(&health, EVE));
}

#[tokio::test(start_paused = true)]
async fn one_request_probes_at_a_time_and_no_client_can_keep_the_right() {
    let health = UpstreamHealth::of("probed");
    wait_in_vain(&health, &[ANN, BOB], TIMEOUT).await;
    assert!(probe(&health, EVE).is_none());
    advance(PAUSE).await;
    let first = probe(&health, EVE).unwrap();
    advance(TIMEOUT).await;
    assert!(probe(&health, ANN).is_none());
    drop(first);

    advance(PAUSE).await;
    assert!(probe(&health, EVE).is_none());
    advance(HEAD_START).await;
    let _endless_upload = probe(&health, EVE).unwrap();
    advance(TIMEOUT + PAUSE + HEAD_START).await;
    assert!(probe(&health, ANN).is_some());
}

#[tokio::test(start_paused = true)]
async fn only_a_connection_brings_back_one_that_was_unreachable_even_after_a_reload() {
    let health = UpstreamHealth::of("draining");
    health.unreachable();
    health.answered();
    assert!(!is_good(&UpstreamHealth::of("draining"), ANN));
    health.connected();
    assert!(is_good(&health, ANN));
}
