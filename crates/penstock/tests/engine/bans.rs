//! `ban_for`.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method, StatusCode};
use penstock::{
    Allowance, Attrs, Caller, Control, ControlKind, Effect, Limiter, Peer, Policy, Reason, Request,
};

use crate::{PEER, Rig, START, Start, on_both_stores};

const HOUR: Duration = Duration::from_secs(3600);
const TRAP: &str = "[[tier]]\nname = 'trap'\nlimit = 0\nroutes = '/.env'\nban_for = '1h'\n";

on_both_stores!(
    a_trap_bans_at_once_and_for_its_term,
    an_operators_ban_outranks_an_automatic_one,
    a_verified_key_is_banned_and_its_address_is_not,
    units_that_may_come_back_ban_nobody,
    a_lifted_ban_does_not_come_straight_back,
    a_page_that_spends_a_browsers_limit_gets_it_no_ban,
);

async fn send(rig: &Rig, peer: &str, target: &str, lines: &[(&str, &str)]) -> Allowance {
    let pair = |(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    let headers: HeaderMap = lines.iter().map(pair).collect();
    let request = Request::new(&Method::GET, target, &headers, peer.parse::<IpAddr>().unwrap());
    rig.limiter.resolve(&request).await.spend().await
}

fn bans(limiter: &Limiter) -> Vec<Control> {
    limiter.operator().bans(0, 100).controls
}

async fn a_trap_bans_at_once_and_for_its_term(start: impl Start) {
    let rig = start(TRAP).await;
    let trap = rig.limiter.tier("trap").unwrap();
    assert_eq!(trap.resolve(PEER).peek().await.reason(), Reason::Refused);
    assert!(rig.get("/").await.is_allowed(), "a peek bans nobody");

    let caught = rig.get("/.env").await;
    assert_eq!((caught.reason(), caught.banned_by()), (Reason::Refused, Some("trap")));
    assert_eq!(caught.retry_after(), Some(HOUR));
    assert!(!caught.reply().headers().contains_key("ratelimit"), "a trap is hidden");
    for _ in 0..3 {
        let next = rig.get("/").await;
        assert_eq!((next.reason(), next.banned_by()), (Reason::Banned, Some("trap")));
        let [ban] = &bans(&rig.limiter)[..] else { panic!("one ban") };
        assert_eq!((ban.key(), ban.by_tier.as_deref()), (PEER.to_string(), Some("trap")));
        assert_eq!(ban.until, Some(START + 3_600_000));
        rig.limiter.flush().await;
    }
    assert!(send(&rig, "203.0.113.8", "/", &[]).await.is_allowed());
    drop(send(&rig, "2001:db8::1", "/.env", &[]).await);
    assert_eq!(send(&rig, "2001:db8::2", "/", &[]).await.reason(), Reason::Banned);

    rig.clock.advance(HOUR - Duration::from_millis(1));
    assert_eq!(rig.get("/").await.reason(), Reason::Banned);
    rig.clock.advance(Duration::from_millis(1));
    assert!(rig.get("/").await.is_allowed());
    assert_eq!(trap.check(PEER).await.banned_by(), Some("trap"));
    assert_eq!(rig.get("/").await.reason(), Reason::Banned);
}

async fn an_operators_ban_outranks_an_automatic_one(start: impl Start) {
    let rig = start(TRAP).await;
    let (operator, key) = (rig.limiter.operator(), &PEER.to_string());
    drop(rig.get("/.env").await);
    assert!(operator.remove(key, ControlKind::Ban).await.unwrap().by_tier.is_some());
    rig.limiter.flush().await;
    assert!(rig.get("/").await.is_allowed());

    drop(rig.get("/.env").await);
    operator.put(key, Effect::Ban, Some(Duration::from_secs(1))).await.unwrap();
    rig.clock.advance(Duration::from_secs(1));
    assert!(rig.get("/").await.is_allowed());

    // It was resolved before the operator acted, and is refused after.
    let in_flight = rig.limiter.resolve_in("trap", PEER);
    operator.put(key, Effect::Ban, Some(2 * HOUR)).await.unwrap();
    assert_eq!(in_flight.spend().await.reason(), Reason::Refused);
    rig.limiter.flush().await;
    rig.clock.advance(HOUR);
    let later = rig.get("/").await;
    assert_eq!((later.reason(), later.banned_by()), (Reason::Banned, None));
}

async fn a_verified_key_is_banned_and_its_address_is_not(start: impl Start) {
    let tier = "name = 'jobs', limit = 1, window = '1m', key = 'attr:user', manual = true";
    let rig = start(&format!("tier = [{{ {tier}, ban_for = '1h' }}]")).await;
    let jobs = rig.limiter.tier("jobs").unwrap();
    let reason_of = async |user: &str| {
        let (headers, attrs) = (HeaderMap::new(), Attrs::from_iter([("user", user)]));
        let request = Request::new(&Method::GET, "/", &headers, PEER).attrs(&attrs);
        rig.limiter.resolve(&request).await.spend().await.reason()
    };
    assert!(jobs.check("ann").await.is_allowed());
    assert_eq!(jobs.check("ann").await.banned_by(), Some("jobs"));
    for _ in 0..3 {
        assert_eq!(
            [reason_of("ann").await, reason_of("bob").await],
            [Reason::Banned, Reason::Allowed]
        );
        rig.limiter.flush().await;
    }
    // All callers that have neither key nor address share one counter.
    for _ in 0..3 {
        assert_eq!(jobs.check(Caller::from("")).await.banned_by(), None);
    }
    let labels: Vec<_> = bans(&rig.limiter).into_iter().map(|ban| ban.label).collect();
    assert_eq!(labels, [Some("attr:user=ann".to_owned())]);
}

async fn units_that_may_come_back_ban_nobody(start: impl Start) {
    let tier = "name = 'misses', limit = 2, window = '1m', count = [404], ban_for = '1h'";
    let rig = start(&format!("tier = [{{ {tier} }}]")).await;
    let in_flight = [rig.get("/").await, rig.get("/").await];
    let third = rig.get("/").await;
    assert_eq!((third.reason(), third.banned_by()), (Reason::Refused, None));
    for mut allowance in in_flight {
        allowance.settle(StatusCode::NOT_FOUND).await.unwrap();
    }
    assert_eq!(rig.get("/").await.banned_by(), Some("misses"));
}

async fn a_lifted_ban_does_not_come_straight_back(start: impl Start) {
    for (window, peer, afterwards) in [
        ("1h", "192.0.2.1", Reason::Allowed),
        ("1h", "2001:db8::1", Reason::Allowed),
        ("30d", "192.0.2.1", Reason::Refused),
    ] {
        let tier = format!("name = 'a', limit = 1, window = '{window}', ban_for = '1h'");
        let rig = start(&format!("tier = [{{ {tier} }}]")).await;
        for reason in [Reason::Allowed, Reason::Refused, Reason::Banned] {
            assert_eq!(send(&rig, peer, "/", &[]).await.reason(), reason);
        }
        rig.limiter.flush().await;
        rig.limiter.operator().remove(peer, ControlKind::Ban).await.unwrap();
        assert_eq!(send(&rig, peer, "/", &[]).await.reason(), afterwards, "{window} {peer}");
    }
}

async fn a_page_that_spends_a_browsers_limit_gets_it_no_ban(start: impl Start) {
    let rig = start("tier = [{ name = 'a', limit = 1, window = '1m', ban_for = '1h' }]").await;
    for (site, reason) in
        [("cross-site", Reason::Allowed), ("none", Reason::Refused), ("none", Reason::Refused)]
    {
        let answer = send(&rig, "192.0.2.1", "/", &[("sec-fetch-site", site)]).await;
        assert_eq!((answer.reason(), answer.banned_by()), (reason, None));
    }
}

#[tokio::test]
async fn a_cdn_in_front_of_a_gateway_is_not_banned() {
    for (listed, banned_by) in [
        ("192.0.2.1", Some("trap")),
        ("192.0.2.1, 192.0.2.1", Some("trap")),
        ("192.0.2.9, 192.0.2.1", None),
        ("172.17.0.1", None),
    ] {
        let (rig, mut headers) = (Rig::new(TRAP), HeaderMap::new());
        headers.insert("x-forwarded-for", listed.parse().unwrap());
        let gateway = Peer::TrustedHop(Ipv4Addr::LOCALHOST.into());
        let request = Request::new(&Method::GET, "/.env", &headers, gateway);
        let answer = rig.limiter.resolve(&request).await.spend().await;
        assert_eq!((answer.reason(), answer.banned_by()), (Reason::Refused, banned_by), "{listed}");
    }
}

#[tokio::test]
async fn nobody_can_get_another_banned() {
    const FORWARDED: &str = "x-forwarded-for";
    const CDN: &str = "cf-connecting-ip";
    let (proxy, hops) = ("clients.trusted_proxies = '10.0.0.0/8'", "clients.trusted_hops = 1");
    let cases: [(_, _, &[(&str, &str)], _); 24] = [
        ("", "192.0.2.1", &[], Some("192.0.2.1")),
        ("", "192.0.2.1", &[("sec-fetch-site", "none")], Some("192.0.2.1")),
        ("", "192.0.2.1", &[("sec-fetch-site", "cross-site")], None),
        ("", "192.0.2.1", &[("sec-fetch-site", "same-site")], None),
        ("", "192.0.2.1", &[("sec-fetch-site", "same-origin")], None),
        ("", "192.0.2.1", &[("sec-fetch-site", "none"), ("sec-purpose", "prefetch")], None),
        ("", "192.0.2.1", &[("origin", "http://a.example")], None),
        ("", "192.0.2.1", &[("referer", "http://a.example/")], None),
        ("", "10.0.0.1", &[(FORWARDED, "192.0.2.9")], None),
        ("", "192.0.2.1", &[(FORWARDED, "192.0.2.9")], None),
        ("", "10.0.0.1", &[], None),
        ("", "127.0.0.1", &[], None),
        ("", "::1", &[], None),
        (proxy, "192.168.0.1", &[], Some("192.168.0.1")),
        (proxy, "192.0.2.1", &[(FORWARDED, "192.0.2.9")], None),
        (proxy, "10.0.0.1", &[(FORWARDED, "192.0.2.1, 10.0.0.2")], Some("192.0.2.1")),
        (proxy, "10.0.0.1", &[(FORWARDED, "192.0.2.9, 192.0.2.1")], None),
        (proxy, "10.0.0.1", &[(FORWARDED, "192.0.2.1"), (CDN, "192.0.2.9")], None),
        (proxy, "10.0.0.1", &[(FORWARDED, "192.0.2.1"), (CDN, "192.0.2.1")], Some("192.0.2.1")),
        (proxy, "10.0.0.1", &[], None),
        (proxy, "10.0.0.1", &[(FORWARDED, "10.0.0.2")], None),
        (proxy, "10.0.0.1", &[(FORWARDED, "unknown")], None),
        (hops, "192.0.2.1", &[], None),
        (hops, "192.0.2.1", &[(FORWARDED, "192.0.2.9")], Some("192.0.2.9")),
    ];
    for (clients, peer, headers, banned) in cases {
        let rig = Rig::new(&format!("{clients}\n{TRAP}"));
        assert_eq!(send(&rig, peer, "/.env", headers).await.reason(), Reason::Refused);
        let keys: Vec<_> = bans(&rig.limiter).iter().map(Control::key).collect();
        assert_eq!(keys, Vec::from_iter(banned), "{clients} {peer} {headers:?}");
    }

    let other = "[[tier]]\nname = 'none'\nlimit = 0\nwindow = '1m'\n";
    let rig = Rig::new(&format!("{TRAP}shadow = true\n{other}"));
    assert_eq!(rig.get("/.env").await.reason(), Reason::Refused);
    assert_eq!(bans(&rig.limiter), []);
}

#[test]
fn only_an_address_or_a_verified_key_may_be_banned() {
    let load = |key: &str| format!("jwt.secret = 'x'\n{TRAP}key = {key}").parse::<Policy>();
    for key in ["'ip'", "'jwt:sub'", "'attr:user'", "['ip', 'jwt:sub']"] {
        load(key).unwrap();
    }
    let parts = ["bearer", "basic", "header:x-key", "cookie:id", "query:key", "body:email"];
    for part in parts.into_iter().chain(["attr:email|lower", "network", "all", "route"]) {
        let error = load(&format!("['ip', '{part}']")).unwrap_err().to_string();
        assert!(error.contains(&format!("`{part}`")) && error.contains("ban_for"), "{error}");
    }
}

#[tokio::test]
async fn the_state_file_keeps_a_ban_with_its_tier() {
    let folder = tempfile::tempdir().unwrap();
    let policy = format!("store.state_file = '{}/state'\n{TRAP}", folder.path().display());
    let first = Rig::new(&policy);
    drop(first.get("/.env").await);
    first.limiter.flush().await;
    let copy = folder.path().join("copy");
    std::fs::copy(folder.path().join("state"), &copy).unwrap();
    let second = Rig::new(&format!("store.state_file = '{}'\n{TRAP}", copy.display()));
    assert_eq!(second.get("/").await.banned_by(), Some("trap"));
}

/// `PENSTOCK_FLOOD=1000000` makes it a million.
#[tokio::test]
async fn a_flood_fills_the_cap_and_the_queue_and_no_more() {
    let clients = std::env::var("PENSTOCK_FLOOD").map_or(50_100, |it| it.parse().unwrap());
    let notice = "[[tier]]\nname = 'api'\nlimit = 1\nwindow = '1m'\nnotify_at = 100\n";
    let rig = Rig::new(&format!("{TRAP}{notice}"));
    let (operator, trap) = (rig.limiter.operator(), rig.limiter.tier("trap").unwrap());
    let (gate, (heard, kinds)) =
        (std::sync::Arc::new(std::sync::Barrier::new(2)), std::sync::mpsc::channel());
    let (own_gate, first) = (gate.clone(), std::sync::Once::new());
    rig.limiter.on_event(move |event| {
        first.call_once(|| {
            own_gate.wait();
        });
        heard.send(event.kind.name()).unwrap();
    });
    operator.put("192.0.2.1", Effect::Ban, None).await.unwrap();
    for number in 0..clients {
        assert!(!trap.check(Ipv4Addr::from_bits(0x0b00_0000 + number)).await.is_allowed());
    }
    assert!(rig.get("/").await.is_allowed());
    let metrics = rig.limiter.metrics();
    gate.wait();
    for line in [
        "penstock_automatic_bans 50000".to_owned(),
        format!("penstock_automatic_bans_skipped_total {}", clients - 50_000),
        "penstock_events_waiting 5001".to_owned(),
        "penstock_events_dropped_total{reason=\"queue_full\"} 45001".to_owned(),
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line}\n{metrics}");
    }
    rig.limiter.flush().await;
    assert_eq!(kinds.try_iter().last(), Some("limit.reached"));

    operator.put("192.0.2.2", Effect::Ban, None).await.unwrap();
    assert_eq!(operator.bans(0, 0).total, 50_002);
    assert_eq!(send(&rig, "192.0.2.1", "/", &[]).await.reason(), Reason::Banned);
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs redis"]
async fn redis_holds_the_cap_and_an_operators_ban_against_a_node_that_is_behind() {
    let redis = testkit::Redis::single();
    let key = |name: &str| format!("penstock:{{controls}}:v1:{name}");
    let rig = Rig::new(&format!("store = {{ url = '{}', timeout = '20s' }}\n{TRAP}", redis.url()));
    rig.limiter.started().await;
    // Neither is in the log, so the node knows of neither.
    let mut connection = redis.server().connect().unwrap();
    let others: Vec<_> = (0..49_990).map(|number| (START + 60_000, number)).collect();
    redis::cmd("ZADD").arg(key("automatic")).arg(others).exec(&mut connection).unwrap();
    let own = format!(r#"{{"since":1,"until":{}}}"#, START + 1000);
    redis::cmd("HSET").arg((key("entries"), "ban 11.0.0.0", &own)).exec(&mut connection).unwrap();

    for number in 0..30 {
        drop(rig.limiter.resolve_in("trap", Ipv4Addr::new(11, 0, 0, number)).spend().await);
    }
    rig.limiter.flush().await;
    let size = |command, name| redis.server().query::<u32>(&format!("{command} {}", key(name)));
    assert_eq!([size("ZCARD", "automatic"), size("HLEN", "entries")], [50_000, 11]);
    let kept = redis::cmd("HGET").arg((key("entries"), "ban 11.0.0.0")).query(&mut connection);
    assert_eq!(kept.ok(), Some(own));
    assert!(rig.limiter.metrics().contains("penstock_automatic_bans_skipped_total 19\n"));
}
