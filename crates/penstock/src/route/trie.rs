//! Finds every pattern that matches a path, at a cost that depends on the path alone.

use http::Method;

use super::literals::{Literals, digest_of};
use super::pattern::{RoutePattern, Segment};
use super::segment::{Segments, folded, is_folded};

/// Patterns, each with a value.
pub(crate) struct Trie<T> {
    literals: Literals<Self>,
    param: Option<Box<Self>>,
    /// Patterns that end here.
    exact: Vec<(RoutePattern, T)>,
    /// Patterns that end here with `/*`.
    open_ended: Vec<(RoutePattern, T)>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { literals: Literals::default(), param: None, exact: vec![], open_ended: vec![] }
    }
}

impl<T> Trie<T> {
    pub(crate) fn insert(&mut self, pattern: &RoutePattern, value: T) {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Literal(text) => node.literals.entry(text),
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
            let Some((segment, digest)) = rest.next_with_digest() else {
                return node.exact.iter().for_each(found);
            };
            let literal = match is_all_folded {
                true => node.literals.get(segment, digest),
                false if node.literals.is_empty() => None,
                false => node.literal_for_any_spelling(segment),
            };
            node = match (literal, node.param.as_deref()) {
                (Some(literal), Some(param)) => {
                    literal.walk(rest, is_all_folded, found);
                    param
                }
                (Some(only), None) | (None, Some(only)) => only,
                (None, None) => return,
            };
        }
    }

    #[inline(never)]
    fn literal_for_any_spelling(&self, segment: &str) -> Option<&Self> {
        let respelled = (!is_folded(segment)).then(|| folded(segment));
        let text = respelled.as_deref().unwrap_or(segment);
        self.literals.get(text, digest_of(text))
    }
}
