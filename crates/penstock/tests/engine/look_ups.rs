//! Finding a client by what they can tell, and what a reset clears.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use http::{HeaderMap, Method};
use penstock::operator::{ClientReport, Relation, Verdict};
use penstock::{Allowance, Caller, Effect, Limit, Request, Settlement, TierHandle};

use crate::{PEER, Rig, Start, on_both_stores};

on_both_stores!(
    a_counter_is_found_and_cleared_by_each_part_of_its_key,
    what_else_refuses_a_request_is_shown_but_not_cleared,
    a_reset_leaves_a_quota_unless_it_names_the_tier,
    a_plan_from_the_request_gets_no_verdict_that_cannot_be_known,
    a_full_bucket_of_the_index_is_admitted_to,
    one_client_in_two_spellings_has_one_row,
    a_counter_that_a_settlement_fills_is_found_before_it_refuses,
);

const ADDRESS: &str = "203.0.113.7";
const LOGIN: &str = r#"
[[tier]]
name = "pair"
limit = 2
window = "15m"
block_for = "30m"
key = ["query:email|email", "ip"]"#;
const PAID: &str = r#"tier = [
  { name = "address", limit = 3, window = "1m", routes = "/few" },
  { name = "burst", limit = 12, window = "1m", key = "query:key", costs = { "/export" = 10 } },
  { name = "monthly", limit = 99, window = "calendar-month", key = "query:key", plans = { pro = 500 } },
]"#;

impl Rig {
    async fn find(&self, text: &str) -> ClientReport {
        self.limiter.operator().look_up(text).await.unwrap()
    }

    async fn verdict(&self, text: &str) -> Verdict {
        self.find(text).await.verdict
    }

    /// The tiers that had something to clear.
    async fn cleared(&self, text: &str, tier: Option<&str>) -> Vec<String> {
        let done = self.limiter.operator().reset(text, tier).await.unwrap();
        done.cleared.into_iter().map(|counter| counter.tier).collect()
    }

    async fn admitted(&self, target: &str, times: usize) -> usize {
        let mut passed = 0;
        for _ in 0..times {
            passed += usize::from(self.get(target).await.is_allowed());
        }
        passed
    }
}

async fn a_counter_is_found_and_cleared_by_each_part_of_its_key(start: impl Start) {
    let secret = "[[tier]]\nname = 'pair'\nlimit = 2\nwindow = '1h'\nkey = ['query:key', 'param:id', 'ip']\nroutes = '/items/:id'";
    for (policy, target, texts) in [
        (LOGIN, "/?email=Ann@x.org", [ADDRESS, "ann+news@X.org", "query:email=ann@x.org"]),
        (secret, "/items/7?key=hunter2==", [ADDRESS, "query:key=hunter2==", "hunter2=="]),
    ] {
        let rig = start(policy).await;
        // With two, it has run out but has yet to refuse.
        for (text, requests) in texts.into_iter().zip([2, 7, 3]) {
            assert_eq!(rig.admitted(target, requests).await, 2, "{text}");
            let client = rig.find(text).await;
            let [counter] = &client.counters[..] else { panic!("{client:?}") };
            assert_eq!((client.verdict, counter.relation), (Verdict::Refused, Relation::Part));
            assert!(counter.used == 2 && !format!("{client:?}").contains("hunter2"), "{client:?}");
            assert_eq!(rig.cleared(text, None).await, ["pair"]);
            assert_eq!(rig.verdict(text).await, Verdict::WithinLimits);
        }
        assert!(rig.cleared(ADDRESS, None).await.is_empty());
        for stranger in ["bob@x.org", "203.0.113.8", "203.0.113.777"] {
            assert_eq!(rig.verdict(stranger).await, Verdict::NotSeen);
        }
        let mistyped = rig.limiter.operator().put("bob@x.org", Effect::Ban, None).await;
        assert!(mistyped.unwrap_err().to_string().contains("no client has been seen"));
    }
}

async fn what_else_refuses_a_request_is_shown_but_not_cleared(start: impl Start) {
    let rig = start(PAID).await;
    let refusing = async |text| {
        let counters = rig.find(text).await.counters.into_iter().filter(|it| it.refuses());
        counters.map(|it| (it.tier, it.relation)).collect::<Vec<_>>()
    };
    assert_eq!(rig.admitted("/few?key=first", 4).await, 3);
    assert_eq!(refusing("first").await[0], ("address".into(), Relation::Request));
    assert_eq!(rig.cleared("first", None).await, ["burst"]);
    assert_eq!(rig.cleared(ADDRESS, None).await, ["address"]);

    assert_eq!(rig.admitted("/?key=second", 13).await, 12);
    assert_eq!(refusing(ADDRESS).await, [("burst".into(), Relation::Request)]);
    assert!(rig.cleared(ADDRESS, None).await.is_empty());
    let key = rig.find(ADDRESS).await.counters.pop().unwrap().key;
    assert_eq!(rig.cleared(&key, Some("burst")).await, ["burst"]);

    rig.limiter.operator().put("second", Effect::Ban, None).await.unwrap();
    assert_eq!(rig.admitted("/?key=second", 1).await, 0);
    let client = rig.find(ADDRESS).await;
    assert_eq!((client.verdict, client.ban), (Verdict::Refused, None));
    assert!(client.counters.iter().any(|counter| counter.ban.is_some()));
}

async fn a_reset_leaves_a_quota_unless_it_names_the_tier(start: impl Start) {
    let rig = start(PAID).await;
    assert_eq!(rig.admitted("/?key=k", 11).await, 11);
    let client = rig.find("k").await;
    assert_eq!(client.verdict, Verdict::PartlyRefused);
    assert_eq!(client.counters[0].too_costly, [(Some("/export".into()), 10)]);
    assert_eq!(rig.cleared("k", None).await, ["burst"]);
    assert_eq!(rig.find("k").await.counters[1].used, 11);
    assert_eq!(rig.cleared("k", Some("monthly")).await, ["monthly"]);
    assert_eq!(rig.verdict("k").await, Verdict::NotSeen);
}

async fn a_plan_from_the_request_gets_no_verdict_that_cannot_be_known(start: impl Start) {
    let rig = start(
        "[[tier]]\nname = 'api'\nlimit = 5\nwindow = '1h'\nkey = 'query:user'\n\
         plan_from = 'query:plan'\nplans = { pro = 1000 }",
    )
    .await;
    assert_eq!(rig.admitted("/?user=ann&plan=pro", 2).await, 2);
    assert_eq!(rig.verdict("ann").await, Verdict::WithinLimits);
    assert_eq!(rig.admitted("/?user=ann&plan=pro", 6).await, 6);
    let client = rig.find("ann").await;
    let counter = &client.counters[0];
    assert_eq!((client.verdict, counter.used, counter.retry_after), (Verdict::Unknown, 8, None));

    assert_eq!(rig.admitted("/?user=bob", 6).await, 5);
    let client = rig.find("bob").await;
    assert_eq!((client.verdict, client.counters[0].limit), (Verdict::Refused, Limit::Units(5)));
    assert_eq!(rig.admitted("/?user=bob&plan=pro", 1).await, 1);
    assert_eq!(rig.verdict("bob").await, Verdict::Unknown);
}

async fn guess(tier: &TierHandle, email: &str, address: IpAddr) -> Allowance {
    tier.check(Caller::parts(&[("query:email", email), ("ip", &address.to_string())])).await
}

/// Forty addresses lock themselves out of one account.
async fn a_full_bucket_of_the_index_is_admitted_to(start: impl Start) {
    let rig = start(LOGIN).await;
    let tier = rig.limiter.tier("pair").unwrap();
    for host in 0..40 {
        for _ in 0..2 {
            assert!(guess(&tier, "ann@x.org", [192, 0, 2, host].into()).await.is_allowed());
        }
        if host % 10 == 0 {
            rig.limiter.flush().await;
        }
    }
    assert_eq!(rig.cleared("ann@x.org", None).await.len(), 32);
    assert_eq!(rig.verdict("ann@x.org").await, Verdict::Unknown);
    assert_eq!(rig.verdict("192.0.2.0").await, Verdict::Refused);
    assert_eq!(rig.verdict("bob@x.org").await, Verdict::NotSeen);
    rig.clock.advance(Duration::from_secs(30 * 60));
    assert_eq!(rig.verdict("ann@x.org").await, Verdict::NotSeen);
}

async fn one_client_in_two_spellings_has_one_row(start: impl Start) {
    let rig =
        start("tier = [{ name = 'a', limit = 2, window = '1h', key = 'header:authorization' }]")
            .await;
    for (sent, typed) in [
        ("token K", "header:authorization=token K"),
        ("Bearer L", "L"),
        ("Bearer M", "Authorization: Bearer M"),
    ] {
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, sent.parse().unwrap())]);
        let request = Request::new(&Method::GET, "/", &headers, PEER);
        for _ in 0..3 {
            drop(rig.limiter.resolve(&request).await.spend().await);
        }
        let client = rig.find(typed).await;
        assert_eq!((client.verdict, client.counters.len()), (Verdict::Refused, 1), "{typed}");
        assert_eq!(rig.cleared(typed, None).await, ["a"]);
        assert!(rig.limiter.resolve(&request).await.spend().await.is_allowed());
    }
}

const MODELS: &str = r#"usage.tokens = { from = "app", reserve = 100 }
tier = [
  { name = "model", limit = 1000, window = "1h", key = ["query:key", "query:model"], spends = "tokens" },
  { name = "monthly", limit = 9000, window = "calendar-month", key = "query:key", spends = "tokens" },
]"#;

async fn a_counter_that_a_settlement_fills_is_found_before_it_refuses(start: impl Start) {
    let rig = start(MODELS).await;
    for (key, used, verdict) in [
        ("roomy", 900, Verdict::WithinLimits),
        ("short", 950, Verdict::PartlyRefused),
        ("over", 5000, Verdict::Refused),
    ] {
        let target = format!("/?key={key}&model=m");
        let mut call = rig.get(&target).await;
        call.settle(Settlement::new().usage("tokens", used)).await.unwrap();
        assert_eq!(rig.verdict(key).await, verdict, "{key}");
        assert_eq!(rig.get(&target).await.is_allowed(), verdict == Verdict::WithinLimits, "{key}");
    }
}

#[tokio::test]
async fn the_id_of_a_whole_key_reaches_no_tier_that_counts_by_a_part() {
    let rig = Rig::new(&format!("store.state_file = 'off'\n{MODELS}"));
    assert_eq!(rig.admitted("/?key=k&model=m", 11).await, 10);
    let client = rig.find("k").await;
    for (id, tiers) in [(&client.counters[0].key, "model"), (&client.key, "model monthly")] {
        let owners: Vec<String> = rig.find(id).await.owners.into_keys().collect();
        assert_eq!(owners.join(" "), tiers);
    }
}

#[tokio::test]
async fn what_was_pasted_along_with_a_key_is_left_out() {
    let rig = Rig::new(LOGIN);
    assert_eq!(rig.admitted("/?email=o'neil@x.org", 3).await, 2);
    for text in [
        "O'Neil <o'neil@x.org>",
        "mailto:o'neil@x.org",
        "\"o'neil@x.org\".",
        "o'neil@x.org\u{200b}",
        "`203.0.113.7`",
    ] {
        assert_eq!(rig.verdict(text).await, Verdict::Refused, "{text}");
    }
    for text in ["<neil@x.org>", "not o'neil@x.org", "<>", "'id:7'"] {
        assert_eq!(rig.verdict(text).await, Verdict::NotSeen, "{text}");
    }
    assert_eq!(rig.cleared("<o'neil@x.org>", None).await, ["pair"]);
}

#[tokio::test]
async fn an_entry_that_could_change_nothing_is_rejected() {
    let rig =
        Rig::new(&format!("store.state_file = 'off'\nexempt.addresses = '192.0.2.9'\n{PAID}"));
    assert_eq!(rig.admitted("/?key=k", 1).await, 1);
    let id = rig.find("k").await.key;
    let raised = |tier: &str| Effect::Override { tier: tier.into(), limit: 50.into() };
    for (key, effect, cause) in [
        (ADDRESS, Effect::Plan("pro".into()), "monthly counts only by [query:key]"),
        (&id, raised("address"), "address counts only by [ip]"),
        ("192.0.2.9", raised("address"), "is exempt"),
    ] {
        let error = rig.limiter.operator().put(key, effect, None).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    for key in [ADDRESS, &id] {
        rig.limiter.operator().put(key, raised("burst"), None).await.unwrap();
    }
}

#[tokio::test]
async fn a_trap_refuses_nobody_in_particular_and_a_callers_text_is_found() {
    let rig = Rig::new(
        "tier = [{ name = 'trap', limit = 0, window = '1m', routes = '/.env' },
                 { name = 'jobs', limit = 1, window = '1m', manual = true }]",
    );
    assert_eq!(rig.verdict(ADDRESS).await, Verdict::NotSeen);
    assert!(rig.limiter.tier("jobs").unwrap().check("ann").await.is_allowed());
    assert_eq!(rig.verdict("ann").await, Verdict::Refused);
    assert_eq!(rig.cleared("ann", None).await, ["jobs"]);
}

#[tokio::test]
async fn a_restart_that_keeps_a_block_but_not_its_note_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("state");
    let policy = format!("store.state_file = '{}'{}", place.display(), LOGIN.replace("30m", "2h"));
    let before = Rig::new(&policy);
    assert_eq!(before.admitted("/?email=ann@x.org", 3).await, 2);
    assert_eq!(before.verdict("bob@x.org").await, Verdict::NotSeen);
    before.limiter.close().await;
    drop(before);

    let rig = testkit::wait_for("the file to be free", || {
        let builder = penstock::Limiter::builder(policy.parse().unwrap());
        let clock = penstock::ManualClock::at(crate::START);
        Some(Rig { limiter: builder.clock(&clock).build().ok()?, clock })
    });
    assert_eq!(rig.verdict("ann@x.org").await, Verdict::Unknown);
    assert_eq!(rig.admitted("/?email=ann@x.org", 1).await, 0);
    assert_eq!(rig.verdict("ann@x.org").await, Verdict::Refused);
}

/// Each of `keys` new keys is refused at once, from one address or from as many. Ann was refused
/// before them.
async fn flood(keys: u32, is_from_many: bool) -> Rig {
    let policy = "[[tier]]\nname = 'pair'\nlimit = 0\nwindow = '1h'\nkey = ['query:email', 'ip']";
    let rig = Rig::new(policy);
    let tier = rig.limiter.tier("pair").unwrap();
    assert!(!guess(&tier, "ann@x.org", PEER).await.is_allowed());
    for key in 0..keys {
        let address = Ipv4Addr::from_bits(0x0a00_0000 + if is_from_many { key } else { 0 });
        drop(guess(&tier, &key.to_string(), address.into()).await);
        if key % (keys / 10) == 0 {
            rig.clock.advance(Duration::from_secs(33));
            rig.limiter.flush().await;
        }
    }
    rig.limiter.flush().await;
    rig
}

/// `PENSTOCK_FLOOD=1000000` runs it at full size.
#[tokio::test]
async fn a_flood_leaves_the_index_at_its_size_and_no_answer_untrue() {
    let keys = std::env::var("PENSTOCK_FLOOD").map_or(25_000, |it| it.parse().unwrap());
    let rig = flood(keys, true).await;
    let held = rig.limiter.operator().status().refusal_notes;
    assert!((30_000..=32_768).contains(&held), "{held}");
    for text in
        ["ann@x.org".to_owned(), ADDRESS.to_owned(), (keys - 1).to_string(), "77".to_owned()]
    {
        assert!([Verdict::Refused, Verdict::Unknown].contains(&rig.verdict(&text).await), "{text}");
    }

    let rig = flood(keys / 5, false).await;
    assert!(rig.limiter.operator().status().refusal_notes < 2000);
    assert_eq!(rig.verdict("ann@x.org").await, Verdict::Refused);
}
