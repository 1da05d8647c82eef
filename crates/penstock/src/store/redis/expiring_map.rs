//! Keeps a map of entries that lapse within its size.

use foldhash::HashMap;

use crate::time::Millis;

/// If the map is full, drops the quarter that lapses first. So the work is spread thinly over the
/// insertions, and a flood costs the map only some of what it knows.
pub(super) fn make_room<K, V>(map: &mut HashMap<K, V>, most: usize, ends: impl Fn(&V) -> Millis) {
    if map.len() < most {
        return;
    }
    let (mut all_ends, quarter): (Vec<_>, _) = (map.values().map(&ends).collect(), map.len() / 4);
    let (_, &mut last, _) = all_ends.select_nth_unstable(quarter);
    map.extract_if(|_, value| ends(value) <= last).take(quarter + 1).for_each(drop);
}

/// Drops what has lapsed, and gives back the room that a flood took.
pub(super) fn sweep<K: Eq + std::hash::Hash, V>(
    map: &mut HashMap<K, V>,
    now: Millis,
    ends: impl Fn(&V) -> Millis,
) {
    map.retain(|_, value| ends(value) > now);
    map.shrink_to(map.len() * 2);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_keeps_most_entries_and_those_that_last_longest() {
        let mut map = HashMap::default();
        map.insert(0, Millis::MAX);
        for key in 1..1000 {
            make_room(&mut map, 100, |&ends| ends);
            map.insert(key, 7);
            assert!(map.len() <= 100 && (key < 100 || map.len() >= 75));
        }
        sweep(&mut map, 7, |&ends| ends);
        assert_eq!(Vec::from_iter(map), [(0, Millis::MAX)]);
    }
}
