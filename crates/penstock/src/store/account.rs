use std::sync::Arc;

use super::memory::Space;
use crate::policy::TierSettings;

/// A tier's settings, and the way to its counters. A reload makes a new account for the same
/// counters, so long as the tier's name and `counter_shape` stay.
#[derive(Clone)]
pub(crate) struct Account {
    pub tier: Arc<TierSettings>,
    /// A digest of `counter_shape`, which is part of a counter's name in Redis.
    #[cfg(feature = "redis")]
    pub shape: [u8; 4],
    pub(super) space: Space,
}

impl Account {
    pub(super) fn new(tier: Arc<TierSettings>, space: Space) -> Self {
        Self {
            #[cfg(feature = "redis")]
            shape: {
                let digest = <sha2::Sha256 as sha2::Digest>::digest(tier.counter_shape());
                std::array::from_fn(|index| digest[index])
            },
            tier,
            space,
        }
    }

    /// Equal for two accounts exactly where they share their counters.
    #[inline]
    pub(crate) fn counters_id(&self) -> usize {
        self.space.id()
    }
}
