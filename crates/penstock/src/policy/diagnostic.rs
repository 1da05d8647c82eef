//! What loading a policy hands back besides the policy.

use std::fmt;

/// Why a policy can't be used. It displays every problem found, each with its place and a fix,
/// and never a secret.
#[derive(Clone)]
pub struct PolicyError(String);

impl PolicyError {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// As `Display`, so that the report stays readable when `main` returns it.
impl fmt::Debug for PolicyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for PolicyError {}

/// A likely mistake in a valid policy.
///
/// `{}` displays it on one line, for a log; `{:#}` adds the line of the file that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub(super) code: &'static str,
    pub(super) summary: String,
    pub(super) with_snippet: String,
}

impl Warning {
    /// The lasting name of this kind of mistake, such as `mintable-key`.
    pub fn code(&self) -> &str {
        self.code
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if formatter.alternate() { &self.with_snippet } else { &self.summary })
    }
}
