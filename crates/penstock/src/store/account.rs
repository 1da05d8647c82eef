use std::sync::Arc;

use super::memory::Space;
use crate::policy::TierSettings;

/// A tier's settings, and the way to its counters. A reload makes a new account for the same
/// counters, so long as the tier's name and `counter_shape` stay.
#[derive(Clone)]
pub(crate) struct Account {
    pub tier: Arc<TierSettings>,
    pub(super) space: Space,
}

impl Account {
    /// Equal for two accounts exactly where they share their counters.
    #[inline]
    pub(crate) fn counters_id(&self) -> usize {
        self.space.id()
    }
}
