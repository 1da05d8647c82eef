use std::net::Ipv4Addr;

use anyhow::Result;

use super::relay::relay;
use super::reorder::{Backlog, Reorder};
use crate::replay::entry::{Entry, Live, Values};

/// Pushes entries of these times and sequence numbers, letting go as `merge` does. Returns their
/// places in the input, in the order in which they came out.
fn reordered(ranks: &[(u64, u32)], lag: u64) -> Vec<usize> {
    let mut places = Vec::new();
    let take = |entry: &Entry<'_>| {
        places.push(str::from_utf8(entry.target)?.trim().parse()?);
        Ok(())
    };
    relay(|send| push_all(ranks, lag, send), take).unwrap();
    places
}

fn push_all(
    ranks: &[(u64, u32)],
    lag: u64,
    mut send: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut reorder, mut lane) = (Reorder::default(), Backlog::default());
    for (place, &(time, sequence)) in ranks.iter().enumerate() {
        // Some entries are longer than a block.
        let target =
            format!("{place:width$}", width = if place % 997 == 0 { 40_000 } else { place % 90 });
        let (address, live) = (Ipv4Addr::LOCALHOST.into(), Live { sequence, ..Live::default() });
        let entry = Entry {
            time,
            lane: 0,
            address,
            status: None,
            live,
            method: b"GET",
            target: target.as_bytes(),
            extras: Values(&[]),
        };
        assert!(lane.accepts(time));
        reorder.push(&mut lane, &entry)?;
        reorder.release(&mut lane, time.saturating_sub(lag), &mut send)?;
    }
    reorder.release(&mut lane, u64::MAX, send)
}

#[test]
fn entries_come_out_as_a_stable_sort_would_leave_them() {
    let mut random = fastrand::Rng::with_seed(8);
    // Whole seconds stream through the spill; finer times are sorted on the way out.
    for (resolution, sequences) in [(1000, 1), (1, 1), (100, 50)] {
        let time = |place: u64, jitter: u64| (place + jitter) / resolution * resolution;
        let ranks: Vec<_> = (0..20_000)
            .map(|place| (time(place, random.u64(..=3000)), random.u32(..sequences)))
            .collect();
        let mut expected: Vec<usize> = (0..ranks.len()).collect();
        expected.sort_by_key(|&place| ranks[place]);
        assert!(reordered(&ranks, 4000) == expected, "at a resolution of {resolution} ms");
    }
}

#[test]
fn a_log_that_runs_backwards_is_turned_around() {
    let ranks: Vec<_> = (0..2000).rev().map(|second| (second * 1000, 0)).collect();
    assert_eq!(reordered(&ranks, 4000), (0..2000).rev().collect::<Vec<_>>());
}
