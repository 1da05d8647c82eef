//! Finds every pattern that matches a path, in one walk along its segments.

use foldhash::HashMap;

use super::pattern::RoutePattern;
use super::segment::{Segment, folded, folded_in_place, is_folded, segments};
use super::wildcard::Wildcard;

/// Patterns, each with a value.
pub(crate) struct Trie<T> {
    literals: HashMap<String, Self>,
    mixed: Vec<(Wildcard, Self)>,
    param: Option<Box<Self>>,
    /// Patterns that end here.
    exact: Vec<(RoutePattern, T)>,
    /// Patterns that end here with `/*`.
    open_ended: Vec<(RoutePattern, T)>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self {
            literals: HashMap::default(),
            mixed: vec![],
            param: None,
            exact: vec![],
            open_ended: vec![],
        }
    }
}

impl<T> Trie<T> {
    pub(crate) fn insert(&mut self, pattern: &RoutePattern, value: T) {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
            Segment::Mixed(shape, _) => {
                let at = node.mixed.iter().position(|(own, _)| own == shape).unwrap_or_else(|| {
                    node.mixed.push((shape.clone(), Self::default()));
                    node.mixed.len() - 1
                });
                &mut node.mixed[at].1
            }
            Segment::Param(_) => node.param.get_or_insert_default(),
        });
        let ends = if pattern.open_ended { &mut node.open_ended } else { &mut node.exact };
        ends.push((pattern.clone(), value));
    }

    /// Calls `found` for each match of one reading of a path, under any method.
    pub(crate) fn find<'t>(&'t self, path: &str, mut found: impl FnMut(&'t (RoutePattern, T))) {
        self.walk(segments(path), is_folded(path), &mut found);
    }

    fn walk<'t, 'p>(
        &'t self,
        mut rest: impl Iterator<Item = &'p str> + Clone,
        is_folded: bool,
        found: &mut impl FnMut(&'t (RoutePattern, T)),
    ) {
        for entry in &self.open_ended {
            found(entry);
        }
        let Some(segment) = rest.next() else { return self.exact.iter().for_each(found) };
        if !self.literals.is_empty() {
            let text = if is_folded { segment.into() } else { folded(segment) };
            if let Some(literal) = self.literals.get(&*text) {
                literal.walk(rest.clone(), is_folded, found);
            }
        }
        if !self.mixed.is_empty() {
            let text = folded_in_place(segment);
            for (_, below) in self.mixed.iter().filter(|(shape, _)| shape.matches(&text)) {
                below.walk(rest.clone(), is_folded, found);
            }
        }
        if let Some(param) = &self.param {
            param.walk(rest, is_folded, found);
        }
    }
}
