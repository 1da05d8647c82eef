//! What only the Redis store does: share calls, repeat refusals, and lease slots.

use futures_util::future::join_all;

use super::*;
use crate::policy::Count;

fn calls(store: &Store) -> u64 {
    store.shared.as_ref().unwrap().stats().calls
}

#[tokio::test]
#[ignore = "needs redis"]
async fn requests_that_wait_together_share_a_call() {
    let redis = Redis::single();
    let store = Store::new(Some(&redis), "p").await;
    let account = store.open(tier("a", Algorithm::SlidingWindow, 1));
    redis.server().run("CLIENT PAUSE 300");
    let outcomes = join_all((0..200).map(|client| store.one(charge(&account, client)))).await;
    assert!(outcomes.iter().all(|outcome| outcome.verdict == Verdict::Fits));
    assert!(calls(&store) < 20, "{} calls", calls(&store));
}

#[tokio::test]
#[ignore = "needs redis"]
async fn a_refusal_is_repeated_locally_for_a_second_unless_a_repeat_could_differ() {
    let redis = Redis::single();
    let store = Store::new(Some(&redis), "p").await;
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
        (Store::new(Some(&redis), "p").await, Store::new(Some(&redis), "p").await);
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
            (Store::new(Some(&redis), "p").await, Store::new(Some(&redis), "p").await);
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
