//! The routes that a tier refused most, in bounded memory.

use hashbrown::HashMap;
use penstock::internal::RoutePattern;

use crate::replay::entry::Entry;

/// Past this many routes, the rarer half is forgotten.
pub(super) const MOST_ROUTES: usize = 10_000;
const LONGEST_ROUTE: usize = 200;

#[derive(Default)]
pub struct Routes {
    pub refusals: HashMap<Vec<u8>, u64>,
    name: Vec<u8>,
}

impl Routes {
    pub fn count(&mut self, entry: &Entry<'_>, pattern: Option<&RoutePattern>) {
        self.name.clear();
        self.name.extend_from_slice(entry.method);
        self.name.push(b' ');
        match pattern.map(RoutePattern::path).filter(|path| !path.ends_with('*')) {
            Some(path) => self.name.extend_from_slice(path.as_bytes()),
            None => push_without_ids(&mut self.name, entry.target),
        }
        self.name.truncate(LONGEST_ROUTE);
        if let Some(count) = self.refusals.get_mut(&self.name) {
            *count += 1;
            return;
        }
        if self.refusals.len() == MOST_ROUTES {
            let mut counts: Vec<u64> = self.refusals.values().copied().collect();
            let (_, &mut median, _) = counts.select_nth_unstable(MOST_ROUTES / 2);
            self.refusals.retain(|_, count| *count > median);
        }
        self.refusals.insert(self.name.clone(), 1);
    }
}

/// Appends a target's path, with `:id` for each number, UUID or token.
fn push_without_ids(out: &mut Vec<u8>, target: &[u8]) {
    let path = target.split(|&byte| byte == b'?').next().unwrap_or(target);
    for (index, segment) in path.split(|&byte| byte == b'/').enumerate() {
        let digits = segment.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_id = (digits > 0 && digits == segment.len()) || (digits > 2 && segment.len() >= 16);
        out.extend((index > 0).then_some(b'/'));
        out.extend_from_slice(if is_id { b":id" } else { segment });
    }
}
