//! What each key has used of a calendar tier, in the open period and in finished ones.

use std::time::Duration;

use penstock::operator::KeyUsage;
use penstock::{Caller, Effect, Limit, Limiter, ManualClock, OperationError, Settlement};

use crate::{Rig, START, Start, on_both_stores};

const POLICY: &str = r#"tier = [
  { name = "month", key = "attr:user", manual = true, limit = 5, window = "calendar-month", plans = { pro = 9, top = "unlimited" } },
  { name = "day", key = "attr:user", manual = true, limit = 5, window = "calendar-day" },
  { name = "hour", key = "attr:user", manual = true, limit = 5, window = "1h" },
]"#;
const DAY: Duration = Duration::from_secs(86_400);
/// 2023-12-01 00:00:00 UTC.
const DECEMBER: u64 = 1_701_388_800_000;

on_both_stores!(
    a_finished_month_is_billed_whether_or_not_its_customer_comes_back,
    a_request_that_outlasts_its_month_is_billed_at_what_it_cost,
    each_day_is_kept_for_35_days_and_refuses_nobody_later,
    finished_periods_outlive_a_reset_and_move_with_an_export,
);

/// Returns how many passed.
async fn spend(limiter: &Limiter, tier: &str, user: &str, times: u32) -> u32 {
    let mut passed = 0;
    for _ in 0..times {
        passed += u32::from(limiter.tier(tier).unwrap().check(user).await.is_allowed());
    }
    passed
}

async fn keys(
    limiter: &Limiter,
    tier: &str,
    period: &str,
) -> Result<Vec<KeyUsage>, OperationError> {
    let (mut listing, mut keys) = (limiter.operator().usage(tier, period).await?, Vec::new());
    while let Some(page) = listing.next_page().await? {
        keys.extend(page);
    }
    keys.sort_by_key(|key| key.used);
    Ok(keys)
}

async fn used(limiter: &Limiter, tier: &str, period: &str) -> Vec<u32> {
    keys(limiter, tier, period).await.unwrap().iter().map(|key| key.used).collect()
}

async fn a_finished_month_is_billed_whether_or_not_its_customer_comes_back(start: impl Start) {
    let Rig { limiter, clock } = start(POLICY).await;
    for (user, plan) in [("attr:user=bob", "pro"), ("attr:user=cy", "top")] {
        limiter.operator().put(user, Effect::Plan(plan.into()), None).await.unwrap();
    }
    for user in ["ann", "bob", "cy"] {
        spend(&limiter, "month", user, 12).await;
    }
    assert_eq!(used(&limiter, "month", "previous").await, [0; 0]);
    let november = keys(&limiter, "month", "current").await.unwrap();
    let lines: Vec<_> = november.iter().map(|it| (it.plan.as_deref(), it.used, it.limit)).collect();
    let [free, pro] = [5, 9].map(|units| Some(Limit::Units(units)));
    assert_eq!(
        lines,
        [(None, 5, free), (Some("pro"), 9, pro), (Some("top"), 12, Some(Limit::Unlimited))]
    );

    clock.advance_to(DECEMBER);
    assert_eq!(spend(&limiter, "month", "bob", 2).await, 2);
    assert_eq!(keys(&limiter, "month", "previous").await.unwrap(), november);
    assert_eq!(used(&limiter, "month", "current").await, [2]);

    clock.advance(34 * DAY);
    assert_eq!(keys(&limiter, "month", "2023-11").await.unwrap(), november);
    assert_eq!(used(&limiter, "month", "previous").await, [2]);
    clock.advance(DAY);
    for (tier, period, cause) in [
        ("month", "2023-11", "no longer kept"),
        ("month", "2024-02", "not begun"),
        ("month", "2023-12-05", "a month such as"),
        ("day", "2024-01", "a day such as"),
        ("hour", "current", "calendar-month"),
    ] {
        let error = keys(&limiter, tier, period).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

async fn a_request_that_outlasts_its_month_is_billed_at_what_it_cost(start: impl Start) {
    let Rig { limiter, clock } = start(POLICY).await;
    let tier = limiter.tier("month").unwrap();
    clock.advance_to(DECEMBER - 1);
    let (mut under, mut over) =
        (tier.check(Caller::from("ann").cost(3)).await, tier.check("ann").await);
    clock.advance_to(DECEMBER);
    under.settle(Settlement::new().units(1)).await.unwrap();
    over.settle(Settlement::new().units(5)).await.unwrap();
    assert_eq!(used(&limiter, "month", "previous").await, [2]);
    assert_eq!(used(&limiter, "month", "current").await, [4]);
}

async fn each_day_is_kept_for_35_days_and_refuses_nobody_later(start: impl Start) {
    let Rig { limiter, clock } = start(POLICY).await;
    assert_eq!(spend(&limiter, "day", "gone", 5).await, 5);
    for day in 0..35 {
        spend(&limiter, "day", "ann", 1 + day % 4).await;
        assert_eq!(used(&limiter, "day", "current").await.len(), if day == 0 { 2 } else { 1 });
        clock.advance(DAY);
        assert_eq!(used(&limiter, "day", "previous").await[0], 1 + day % 4);
    }
    assert_eq!(used(&limiter, "day", "2023-11-14").await, [1, 5]);
    assert_eq!(used(&limiter, "day", "2023-11-16").await, [3]);
    assert_eq!(spend(&limiter, "day", "gone", 9).await, 5);
}

async fn finished_periods_outlive_a_reset_and_move_with_an_export(start: impl Start) {
    let source = Rig::new(&format!("store.state_file = 'off'\n{POLICY}"));
    spend(&source.limiter, "month", "ann", 4).await;
    spend(&source.limiter, "month", "bob", 1).await;
    source.clock.advance_to(DECEMBER);
    spend(&source.limiter, "month", "ann", 2).await;

    let Rig { limiter, clock } = start(POLICY).await;
    spend(&limiter, "month", "bob", 3).await;
    clock.advance_to(DECEMBER);
    let (mut export, mut import) =
        (source.limiter.operator().export().await.unwrap(), limiter.operator().import());
    while let Some(lines) = export.next_lines().await.unwrap() {
        import.read(&lines).unwrap();
    }
    assert_eq!(import.apply().await.unwrap().counters_changed, 1);
    assert_eq!(used(&limiter, "month", "current").await, [2]);
    limiter.tier("month").unwrap().resolve("ann").reset().await.unwrap();
    assert_eq!(used(&limiter, "month", "previous").await, [3, 4]);
    assert_eq!(used(&limiter, "month", "current").await, [0; 0]);
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs redis"]
async fn a_month_is_billed_after_its_node_and_its_redis_have_restarted() {
    let (mut single, cluster) = (testkit::Redis::single(), testkit::Redis::cluster());
    let folder = tempfile::TempDir::new().unwrap();
    let stores = [
        format!("state_file = {:?}", folder.path().join("kept.state")),
        format!("url = '{}', timeout = '20s'", single.url()),
        format!("url = '{}', timeout = '20s'", cluster.url()),
    ];
    let node = async |store: &str, at| {
        let policy = format!("store = {{ {store} }}\n{POLICY}").parse().unwrap();
        let limiter = Limiter::builder(policy).clock(&ManualClock::at(at)).build().unwrap();
        limiter.started().await;
        limiter
    };
    for at in [START, DECEMBER] {
        for store in &stores {
            let limiter = node(store, at).await;
            for user in 0..if at == START { 300 } else { 100 } {
                spend(&limiter, "month", &user.to_string(), 1 + user % 3).await;
            }
            limiter.close().await;
        }
        single.server().run("SAVE");
        single.servers[0].restart();
    }
    for store in &stores {
        let limiter = node(store, DECEMBER + 1).await;
        assert_eq!(
            used(&limiter, "month", "previous").await,
            [[1; 100], [2; 100], [3; 100]].concat()
        );
    }
}
