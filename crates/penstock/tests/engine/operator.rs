//! Looking up, resetting, banning, overriding and assigning plans from code.

use std::time::Duration;

use penstock::operator::ControlPage;
use penstock::{ControlKind, Effect, Limit, OperationError, Reason};

use crate::{Start, on_both_stores};

on_both_stores!(an_application_does_what_the_admin_api_does, a_timed_entry_lies_over_a_lasting_one);

async fn an_application_does_what_the_admin_api_does(start: impl Start) {
    const KEY: &str = "203.0.113.7";
    let rig =
        start(r#"tier = [{ name = "a", limit = 1, window = "1m", plans = { pro = 3 } }]"#).await;
    let operator = rig.limiter.operator();
    assert!(rig.get("/").await.is_allowed());
    let counter = &operator.look_up(KEY).await.unwrap().counters[0];
    assert_eq!((counter.remaining, counter.retry_after), (Some(0), Some(Duration::from_secs(60))));
    operator.reset(KEY, None).await.unwrap();
    assert!(rig.get("/").await.is_allowed());

    operator.put(KEY, Effect::Plan("pro".into()), None).await.unwrap();
    assert_eq!(rig.get("/").await.remaining(), Some(1));
    let raised = Effect::Override { tier: "a".into(), limit: Limit::Units(10) };
    operator.put(KEY, raised, None).await.unwrap();
    assert_eq!(rig.get("/").await.remaining(), Some(7));

    operator.put("203.0.113.0/24", Effect::Ban, Some(Duration::from_secs(5))).await.unwrap();
    assert_eq!(rig.get("/").await.reason(), Reason::Banned);
    rig.clock.advance(Duration::from_secs(5));
    operator.remove(KEY, ControlKind::Override { tier: "a".into() }).await.unwrap();
    assert_eq!(rig.get("/").await.reason(), Reason::Refused);
    assert!(matches!(operator.look_up("bearer=nobody").await, Err(OperationError::Invalid(_))));
}

async fn a_timed_entry_lies_over_a_lasting_one(start: impl Start) {
    const KEY: &str = "203.0.113.7";
    const TERM: Duration = Duration::from_secs(2);
    let tier = "name = 'a', limit = 1, window = '1h', plans = { pro = 30, enterprise = 90 }";
    let rig = start(&format!("tier = [{{ {tier} }}]")).await;
    let operator = rig.limiter.operator();
    let limit = async || operator.look_up(KEY).await.unwrap().counters[0].limit.units().unwrap();
    let plan = |name: &str| Effect::Plan(name.into());
    let raised = |units| Effect::Override { tier: "a".into(), limit: Limit::Units(units) };
    for (lasting, timed, limits) in
        [(plan("pro"), plan("enterprise"), [90, 30]), (raised(5), raised(7), [7, 5])]
    {
        operator.put(KEY, lasting.clone(), None).await.unwrap();
        let put = operator.put(KEY, timed, Some(TERM)).await.unwrap();
        assert_eq!(put.beneath.as_ref().unwrap().effect, lasting);
        let client = operator.look_up(KEY).await.unwrap();
        assert_eq!(client.counters[0].limit_override.clone().or(client.plan), Some(put));
        let during = limit().await;
        rig.clock.advance(TERM);
        assert_eq!([during, limit().await], limits);
    }

    operator.put(KEY, Effect::Ban, None).await.unwrap();
    operator.put(KEY, Effect::Ban, Some(TERM)).await.unwrap();
    rig.clock.advance(TERM);
    assert_eq!(rig.get("/").await.reason(), Reason::Banned);
    let ControlPage { controls: bans, total, .. } = operator.bans(0, 10);
    assert_eq!((bans[0].until, total), (None, 1));

    operator.put(KEY, Effect::Ban, Some(TERM)).await.unwrap();
    assert!(operator.remove(KEY, ControlKind::Ban).await.unwrap().beneath.is_some());
    rig.clock.advance(TERM);
    assert!(rig.get("/").await.is_allowed());
}
