//! Route patterns, the ways a path can be read, and the trie that matches one against the other.

mod host;
mod literals;
mod pattern;
mod readings;
mod scan;
mod segment;
mod target;
#[cfg(test)]
mod tests;
mod trie;

pub use host::HostPattern;
pub(crate) use host::bare_host;
pub use pattern::RoutePattern;
pub(crate) use pattern::is_known_method;
pub use readings::{TooAmbiguous, other_readings};
pub(crate) use readings::{is_plain, respell};
pub(crate) use target::Target;
pub(crate) use trie::Trie;
