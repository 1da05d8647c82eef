//! Finds every pattern that matches a path, at a cost that depends on the path alone.

use std::collections::HashMap;

use http::Method;

use super::pattern::{RoutePattern, Segment};
use super::segment::{Segments, folded, is_folded};

/// Patterns, each with a value.
pub(crate) struct Trie<T> {
    literals: HashMap<Box<str>, Self, foldhash::fast::RandomState>,
    param: Option<Box<Self>>,
    /// Patterns that end here.
    exact: Vec<(RoutePattern, T)>,
    /// Patterns that end here with `/*`.
    open_ended: Vec<(RoutePattern, T)>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { literals: HashMap::default(), param: None, exact: vec![], open_ended: vec![] }
    }
}

impl<T> Trie<T> {
    pub(crate) fn insert(&mut self, pattern: &RoutePattern, value: T) {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Literal(text) => node.literals.entry(text.as_str().into()).or_default(),
            Segment::Param(_) => node.param.get_or_insert_default(),
        });
        let ends = if pattern.open_ended { &mut node.open_ended } else { &mut node.exact };
        ends.push((pattern.clone(), value));
    }

    /// Calls `found` for each match of one reading of a path.
    #[inline]
    pub(crate) fn find<'t>(
        &'t self,
        method: &Method,
        path: &str,
        mut found: impl FnMut(&'t (RoutePattern, T)),
    ) {
        self.walk(Segments::of(path), is_folded(path), &mut |entry| {
            if entry.0.allows(method) {
                found(entry);
            }
        });
    }

    fn walk<'t>(
        &'t self,
        mut rest: Segments<'_>,
        is_all_folded: bool,
        found: &mut impl FnMut(&'t (RoutePattern, T)),
    ) {
        let mut node = self;
        loop {
            node.open_ended.iter().for_each(&mut *found);
            if rest.is_empty() {
                return node.exact.iter().for_each(found);
            }
            let segment = rest.next().unwrap_or_default();
            let literal = (!node.literals.is_empty()).then(|| {
                let respelled = (!is_all_folded && !is_folded(segment)).then(|| folded(segment));
                node.literals.get(respelled.as_deref().unwrap_or(segment))
            });
            node = match (literal.flatten(), node.param.as_deref()) {
                (Some(literal), Some(param)) => {
                    literal.walk(rest, is_all_folded, found);
                    param
                }
                (Some(only), None) | (None, Some(only)) => only,
                (None, None) => return,
            };
        }
    }
}
