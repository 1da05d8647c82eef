use std::sync::Arc;

use crate::controls::Controls;
use crate::engine::Limiter;
use crate::policy::{Settings, TierSettings};
use crate::request::WrittenKey;
use crate::store::StoreError;
use crate::time::Millis;

/// Does from code what the admin API does. With Redis, every node that shares it obeys.
///
/// A client is named by a written key: an address or a CIDR, `PART=VALUE` with `&` between several
/// parts, or `id:HEX`. Once it has been seen, a bare value such as an email or an API key will do.
/// So will its [label](Self::put_with_label), unless that names another client too.
#[derive(Clone, Copy, Debug)]
pub struct Operator<'a>(pub(super) &'a Limiter);

/// Why an [`Operator`] could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperationError {
    /// The key is malformed, or what was asked makes no sense under this policy.
    #[error("{0}")]
    Invalid(String),
    /// There is no such tier or entry.
    #[error("{0}")]
    NotFound(String),
    /// Redis could not be reached, or the state file written. A change may have been stored all the
    /// same, so repeat it.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Limiter {
    /// For looking clients up, resetting and banning them, and giving them overrides and plans.
    pub fn operator(&self) -> Operator<'_> {
        Operator(self)
    }
}

impl Operator<'_> {
    /// Forgets every counter and block in a memory store, as between tests. Bans, overrides and
    /// plans stay, and requests in flight keep their slots.
    ///
    /// # Errors
    ///
    /// With Redis.
    pub fn reset_all(self) -> Result<(), OperationError> {
        Ok(self.0.core().store.clear()?)
    }

    /// The controls, and the Unix time.
    pub(super) fn snapshot(self) -> (Arc<Controls>, Millis) {
        let core = self.0.core();
        (core.store.controls_with_new_bans(), core.clock.now().unix)
    }
}

pub(super) fn written(key: &str) -> Result<WrittenKey, OperationError> {
    key.parse().map_err(OperationError::Invalid)
}

pub(super) fn tier_named<'s>(
    settings: &'s Settings,
    name: &str,
) -> Result<&'s TierSettings, OperationError> {
    let found = settings.tiers.iter().find(|tier| tier.name == name);
    found.ok_or_else(|| OperationError::NotFound(format!("the policy has no tier named {name:?}")))
}
