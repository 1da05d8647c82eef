//! Where limit headers are written: into a map, or to a caller that keeps its own.

use http::{HeaderMap, HeaderName};

use super::value::Value;

pub(crate) trait HeaderSink {
    /// In place of any other of this name.
    fn set(&mut self, name: HeaderName, value: impl Value);

    /// For a list, which the application may have begun.
    fn add(&mut self, name: HeaderName, value: impl Value);

    fn unset(&mut self, name: HeaderName);

    /// Whether it is known to have this line, in any letter case.
    fn has(&self, name: HeaderName, value: &str) -> bool;
}

impl HeaderSink for HeaderMap {
    fn set(&mut self, name: HeaderName, value: impl Value) {
        self.insert(name, value.header_value());
    }

    fn add(&mut self, name: HeaderName, value: impl Value) {
        self.append(name, value.header_value());
    }

    fn unset(&mut self, name: HeaderName) {
        self.remove(name);
    }

    fn has(&self, name: HeaderName, value: &str) -> bool {
        self.get_all(name).iter().any(|line| line.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
    }
}

/// Shows each header as an empty map would get it.
pub(crate) struct EachHeader<F>(pub F);

impl<F: FnMut(&HeaderName, &[u8])> HeaderSink for EachHeader<F> {
    fn set(&mut self, name: HeaderName, value: impl Value) {
        value.show(|bytes| self.0(&name, bytes));
    }

    fn add(&mut self, name: HeaderName, value: impl Value) {
        self.set(name, value);
    }

    fn unset(&mut self, _: HeaderName) {}

    fn has(&self, _: HeaderName, _: &str) -> bool {
        false
    }
}
