//! What this node tells the others about itself, and what they have told.

use std::sync::OnceLock;

use super::operator::{OperationError, Operator};
use crate::engine::Limiter;
use crate::store::NodeReport;

/// What only the program around a limiter knows.
pub struct Host {
    /// False where it only shows what other nodes do. It then takes no share of a limit.
    pub decides: bool,
    /// Adds to [`Status::problems`](crate::operator::Status::problems). It must not hold the limiter.
    pub problems: Box<dyn Fn() -> Vec<&'static str> + Send + Sync>,
}

pub(super) type HostSlot = OnceLock<Host>;

impl Limiter {
    pub(crate) fn set_host(&self, host: Host) {
        let _has_one_already = self.background().host.set(host);
        note_health(self);
    }

    fn decides(&self) -> bool {
        self.background().host.get().is_none_or(|host| host.decides)
    }
}

/// It sends nothing while nothing changes.
pub(super) fn note_health(limiter: &Limiter) {
    let store = &limiter.core().store;
    if store.is_shared() {
        store.note_health(limiter.decides(), &limiter.operator().status().problems);
    }
}

impl Operator<'_> {
    /// The nodes that share this one's Redis and prefix, itself among them, in order of name. With
    /// the memory store it is alone.
    ///
    /// # Errors
    ///
    /// Where Redis can't be reached.
    #[doc(hidden)]
    pub async fn nodes(self) -> Result<Vec<NodeReport>, OperationError> {
        let core = self.0.core();
        let mut nodes = core.store.nodes().await?;
        // Its own note may be old, or lost with Redis's data.
        nodes.retain(|node| !node.is_this_one);
        nodes.push(NodeReport {
            decides: self.0.decides(),
            problems: self.status().problems.into_iter().map(str::to_owned).collect(),
            ..NodeReport::of_this_process(&self.0.policy().settings, core.clock.now().unix)
        });
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(nodes)
    }
}
