use std::net::Ipv4Addr;

use super::routes::{MOST_ROUTES, Routes};
use super::timeline::{MOST_STEPS, Timeline};
use crate::replay::entry::{Entry, Live, Values};

fn refuse(routes: &mut Routes, target: &str) {
    let (address, live, target) = (Ipv4Addr::LOCALHOST.into(), Live::default(), target.as_bytes());
    routes.count(
        &Entry {
            time: 0,
            lane: 0,
            address,
            status: None,
            live,
            method: b"GET",
            target,
            extras: Values(&[]),
        },
        None,
        &super::Settings::default(),
    );
}

#[test]
fn paths_that_differ_in_an_id_are_one_route() {
    let mut routes = Routes::default();
    refuse(&mut routes, "/v1/users/42/clips?key=secret");
    refuse(&mut routes, "/v1/users/123e4567-e89b-12d3-a456-426614174000/clips");
    assert_eq!(Vec::from_iter(routes.refusals), [(b"GET /v1/users/:id/clips".to_vec(), 2)]);
}

#[test]
fn a_scan_of_many_paths_neither_grows_the_table_nor_hides_a_busy_route() {
    let mut routes = Routes::default();
    for number in 0..3 * MOST_ROUTES {
        refuse(&mut routes, &format!("/x{number}"));
        refuse(&mut routes, "/busy");
        assert!(routes.refusals.len() <= MOST_ROUTES);
    }
    assert_eq!(routes.refusals[&b"GET /busy"[..]], 3 * MOST_ROUTES as u64);
}

#[test]
fn many_routes_roll_up_into_their_prefixes_and_none_is_lost_on_the_way() {
    let mut routes = Routes::default();
    for number in 0..MOST_ROUTES {
        refuse(&mut routes, &format!("/users/u{number}/photos"));
        refuse(&mut routes, &format!("/blog/tags/t{}", number % 50));
        refuse(&mut routes, "/blog/feed");
    }
    refuse(&mut routes, "/rare");
    let mut rows = routes.rolled_up(3);
    rows.sort();
    let all = MOST_ROUTES as u64;
    let named = ["GET /blog/feed", "GET /blog/tags/*", "GET /users/*"];
    assert_eq!(rows, named.map(|name| (name.as_bytes().to_vec(), all)));
    assert_eq!(Routes::default().rolled_up(3), []);
}

#[test]
fn the_timeline_keeps_each_request_in_its_step_as_the_steps_widen() {
    let mut random = fastrand::Rng::with_seed(8);
    for span in [1, 100_000, 86_400_000, 1_000 * 86_400_000] {
        let times: Vec<u64> =
            (1..=1000).map(|nth| 1_772_366_400_123 + random.u64(..=span * nth / 1000)).collect();
        let mut timeline = Timeline::default();
        times.iter().for_each(|&time| timeline.slot(time).refuse_in(3, 1));
        let step = timeline.step;
        let counts: Vec<_> = timeline
            .into_slots()
            .map(|(start, slot)| (start, slot.by_tier.values().sum::<u64>()))
            .collect();
        assert!(counts.len() as u64 <= MOST_STEPS + 1);
        assert_eq!(counts.iter().map(|(_, refused)| refused).sum::<u64>(), 1000);
        for (start, refused) in counts {
            assert_eq!(
                refused,
                times.iter().filter(|time| (start..start + step).contains(time)).count() as u64
            );
        }
    }
}

#[test]
fn keys_are_counted_across_batches() {
    let key = |nth: u32| super::KeyId::of_address(Ipv4Addr::from(nth % 3).into(), 64);
    let mut requests = super::KeyCounts::default();
    (0..3001).for_each(|nth| requests.add(key(nth)));
    assert_eq!([0, 1, 2].map(|nth| requests.counts()[&key(nth)]), [1001, 1000, 1000]);
}
