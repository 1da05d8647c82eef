//! Counters as version 1 stores them. Every later release has to read `counters-v1.txt` as it is.

use super::*;

const FIXTURE: &str = include_str!("counters-v1.txt");

/// Each tier, with what a client has left and how long it must wait after three requests.
fn cases() -> [(TierSettings, u32, Millis); 7] {
    use Algorithm::*;
    let month = TierSettings { window: Window::CalendarMonth, ..tier("month", FixedWindow, 5) };
    let blocking =
        |algorithm| TierSettings { block_for: Some(15 * MINUTE), ..tier("block", algorithm, 2) };
    [
        (tier("plain", FixedWindow, 5), 2, MINUTE),
        (month, 2, 86_409_877),
        (tier("plain", SlidingWindow, 5), 2, MINUTE),
        (tier("plain", TokenBucket, 5), 2, MINUTE / 5),
        (tier("plain", Concurrency, 5), 2, 1000),
        (blocking(FixedWindow), 0, 15 * MINUTE),
        (blocking(SlidingWindow), 0, 15 * MINUTE),
    ]
}

#[tokio::test]
#[ignore = "needs redis"]
async fn stored_counters_open_whole() {
    let redis = Redis::single();
    let mut connection = redis.server().connect().unwrap();
    for (name, value) in FIXTURE.lines().map(|line| line.split_once(' ').unwrap()) {
        let value = hex::decode(value).unwrap();
        ::redis::cmd("SET").arg(name).arg(value).exec(&mut connection).unwrap();
    }
    let store = Store::new(Some(&redis), "penstock").await;
    for (tier, remaining, wait) in cases() {
        let account = store.open(tier);
        let outcome = store.inspect(charge(&account, 7)).await;
        let name = &account.tier.name;
        assert_eq!((outcome.remaining, outcome.resets_at), (remaining, START + wait), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs redis"]
async fn counters_are_still_written_as_version_1() {
    let redis = Redis::single();
    let store = Store::new(Some(&redis), "penstock").await;
    for (tier, ..) in cases() {
        store.passes(&[charge(&store.open(tier), 7)], Stacking::AllOrNothing, 3).await;
    }
    let line = |name: String| {
        let value: Vec<u8> = redis.server().query(&format!("GET {name}"));
        format!("{name} {}\n", hex::encode(value))
    };
    let written: String = redis.keys().into_iter().map(line).collect();
    // A lease's id is random.
    let fixed = |text: &str| {
        text.lines().filter(|l| !l.contains("concurrency")).collect::<Vec<_>>().join("\n")
    };
    assert!(fixed(&written) == fixed(FIXTURE), "the format has changed:\n{written}");
}
