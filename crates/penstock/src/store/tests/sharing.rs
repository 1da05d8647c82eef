//! What only the Redis store does: share calls, repeat refusals, and lease slots.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use futures_util::future::join_all;

use super::*;
use crate::controls::{Change, Control, Effect, Subject};

fn calls(store: &TestNode) -> u64 {
    store.store.stats().shared.unwrap().calls
}

#[tokio::test]
#[ignore = "needs redis"]
async fn requests_that_wait_together_share_a_call() {
    let redis = Redis::single();
    let store = TestNode::new(Some(&redis), "p").await;
    let counters = store.open(tier("a", Algorithm::SlidingWindow, 1));
    redis.server().run("CLIENT PAUSE 300");
    let outcomes = join_all((0..200).map(|client| store.one(charge(&counters, client)))).await;
    assert!(outcomes.iter().all(|outcome| outcome.verdict == Verdict::Fits));
    assert!(calls(&store) < 20, "{} calls", calls(&store));
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_refusal_is_repeated_locally_for_a_second_unless_a_repeat_could_differ() {
    let redis = Redis::single();
    let store = TestNode::new(Some(&redis), "p").await;
    let plain = store.open(tier("plain", Algorithm::FixedWindow, 1));
    let calls_for = async |charges: &[Charge<'_>], stacking| {
        let before = calls(&store);
        store.passes(charges, stacking, 20).await;
        calls(&store) - before
    };
    assert_eq!(calls_for(&[charge(&plain, 1)], Stacking::AllOrNothing).await, 2);
    store.clock.advance(1000);
    assert_eq!(calls_for(&[charge(&plain, 1)], Stacking::AllOrNothing).await, 1);

    let wide = store.open(tier("wide", Algorithm::FixedWindow, 100));
    let charging = [charge(&wide, 1), charge(&plain, 1)];
    assert_eq!(calls_for(&charging, Stacking::InOrder).await, 20);
    let count = Count::Statuses(vec![(401, 401)]);
    let refundable = store.open(TierSettings { count, ..tier("pin", Algorithm::FixedWindow, 1) });
    assert_eq!(calls_for(&[charge(&refundable, 1)], Stacking::AllOrNothing).await, 20);
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_dead_nodes_slots_come_back() {
    let redis = Redis::single();
    let (dying, living) =
        (TestNode::new(Some(&redis), "p").await, TestNode::new(Some(&redis), "p").await);
    let [held, wanted] =
        [&dying, &living].map(|node| node.open(tier("a", Algorithm::Concurrency, 3)));
    assert_eq!(dying.drain(charge(&held, 1)).await, 3);
    drop(dying);
    living.wait(9999).await;
    assert_eq!(living.drain(charge(&wanted, 1)).await, 0);
    living.wait(1).await;
    assert_eq!(living.drain(charge(&wanted, 1)).await, 3);
}

/// A node's virtual clock stands in for Redis's, so a node that lags sees it stepped back.
#[tokio::test]
#[ignore = "needs redis"]
async fn a_step_of_the_clock_shifts_windows_and_a_lost_expiry_changes_nothing() {
    let redis = Redis::single();
    for algorithm in RATE_ALGORITHMS {
        let (before, after) =
            (TestNode::new(Some(&redis), "p").await, TestNode::new(Some(&redis), "p").await);
        let [early, late] = [&before, &after].map(|node| node.open(tier("a", algorithm, 1)));
        before.wait(10_000).await;
        assert_eq!(before.drain(charge(&early, 1)).await, 1);
        redis.keys().iter().for_each(|key| redis.server().run(&format!("PERSIST {key}")));
        for (pause, passes) in [(0, 0), (MINUTE + 9999, 0), (1, 1)] {
            after.wait(pause).await;
            assert_eq!(after.drain(charge(&late, 1)).await, passes);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_ruling_that_is_dropped_gives_back_what_it_spent() {
    let redis = Redis::single();
    let node = TestNode::new(Some(&redis), "p").await;
    for algorithm in RATE_ALGORITHMS.into_iter().chain([Algorithm::Concurrency]) {
        let counters = node.open(tier("a", algorithm, 2));
        let charge = charge(&counters, 1);
        let unpolled = node.store.charge(&[charge], Stacking::AllOrNothing);
        assert_eq!(node.drain(charge).await, 1);
        drop(unpolled);
        node.store.flush().await;
        assert_eq!(node.drain(charge).await, 1);
    }
}

/// Polls with no runtime about, as a caller on another executor would.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    loop {
        match future.as_mut().poll(&mut context) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

#[test]
#[ignore = "needs redis"]
fn a_store_needs_no_runtime_and_no_wait_for_its_start() {
    let redis = Redis::single();
    let url = Some(Secret(redis.url()));
    let settings = StoreSettings { url, timeout: Some(PATIENT), ..StoreSettings::default() };
    let [one, other] = [(); 2].map(|()| TestNode::with(settings.clone()));
    let counters = one.open(tier("a", Algorithm::FixedWindow, 2));
    let charge = charge(&counters, 1);
    block_on(async {
        let spent = one.one(charge).await;
        one.settle(charge, spent, 2).await;
        assert_eq!(one.inspect(charge).await.used, 2);
        one.reset(charge).await;
        assert_eq!(one.inspect(charge).await.used, 0);

        let subject = Subject::Key(charge.key);
        let ban = Control {
            subject,
            label: None,
            effect: Effect::Ban,
            since: START,
            until: None,
            beneath: None,
            by_tier: None,
        };
        one.store.change_controls(vec![Change::Put(ban)]).await.unwrap();
        other.store.refresh_controls().await.unwrap();
    });
    for TestNode { store, .. } in [&one, &other] {
        assert!(store.controls().bans_key(charge.key, START) && store.stats().has_current_controls);
    }
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_refused_flood_from_20_000_keys_is_answered_from_memory() {
    let redis = Redis::single();
    let node = TestNode::new(Some(&redis), "penstock").await;
    let counters = node.open(tier("a", Algorithm::FixedWindow, 1));
    let too_costly = |client: u32| {
        let key = KeyId::of_address(Ipv4Addr::from(client).into(), 56);
        node.store
            .charge(&[Charge { key, cost: 2, ..charge(&counters, 0) }], Stacking::AllOrNothing)
    };
    for from_memory in [0, 20_000] {
        for charged in Vec::from_iter((0..20_000).map(too_costly)) {
            assert_eq!(ruling(charged).await.outcomes[0].verdict, Verdict::Refused);
        }
        assert_eq!(node.store.stats().shared.unwrap().local_refusals, from_memory);
    }
}

/// Such a caller may be the one to wake the master for its batch, or to pass on its answers.
#[tokio::test]
#[ignore = "needs redis"]
async fn a_caller_that_stops_polling_holds_up_no_other() {
    let redis = Redis::single();
    let store = TestNode::new(Some(&redis), "p").await;
    let counters = store.open(tier("a", Algorithm::FixedWindow, 1000));
    let mut stalled = Vec::new();
    for round in 1..=50 {
        stalled.push(store.store.charge(&[charge(&counters, 7)], Stacking::AllOrNothing));
        assert_eq!(store.one(charge(&counters, 7)).await.used, 2 * round);
    }
    for (round, charged) in (1..).zip(stalled) {
        assert_eq!(ruling(charged).await.outcomes[0].used, 2 * round - 1);
    }
}
