//! A `[usage.NAME]`, in code.

use std::fmt;

use crate::policy::parse::{Entry, Node, Place};

/// A cost that is known only after the response, for tiers to [spend](super::Tier::spends).
///
/// ```
/// use std::time::Duration;
/// use penstock::{Policy, Tier, Usage};
///
/// let policy = Policy::builder()
///     .usage(Usage::new("tokens", ["openai"], 1000))
///     .tier(Tier::new("tpm", 30_000, Duration::from_secs(60)).spends("tokens"))
///     .build()?;
/// # Ok::<(), penstock::PolicyError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Usage(pub(super) Entry);

impl Usage {
    /// `from` lists where the amount is read, of `openai`, `anthropic`, `json:FIELD`,
    /// `header:NAME`, `bytes` and `app`. `reserve` is held while a request runs.
    pub fn new(
        name: impl AsRef<str>,
        from: impl IntoIterator<Item: AsRef<str>>,
        reserve: u64,
    ) -> Self {
        let mut node = Node::default();
        node.set("from", Node::list(from));
        node.set("reserve", Node::text(reserve));
        Self(Entry { key: name.as_ref().to_owned(), place: Place::Code, node })
    }

    /// This many make one unit of a tier's limit, rounded up.
    pub fn unit(mut self, amount: u64) -> Self {
        self.0.node.set("unit", Node::text(amount));
        self
    }
}

impl fmt::Debug for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Usage").field(&self.0.key).finish()
    }
}
