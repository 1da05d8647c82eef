//! The Redis store's interface. It can't be built yet.

use std::sync::Arc;

use super::{Account, Charge, MemoryStore, Ruling, Settlement, SharedStats, StoreError};
use crate::client::KeyId;
use crate::policy::{Stacking, StoreSettings};
use crate::time::Clock;

pub(crate) struct SharedStore(std::convert::Infallible);

impl SharedStore {
    pub(crate) async fn connect(_: &StoreSettings, _: Arc<MemoryStore>, _: Clock) -> Result<Self, StoreError> {
        Err(StoreError("the Redis store is not built yet".to_owned()))
    }
    pub(crate) async fn decide(&self, _: &[Charge<'_>], _: Stacking) -> Ruling { match self.0 {} }
    pub(crate) fn settle(&self, _: &[Settlement<'_>]) { match self.0 {} }
    pub(crate) async fn inspect(&self, _: &[Charge<'_>]) -> Result<Ruling, StoreError> { match self.0 {} }
    pub(crate) async fn reset(&self, _: &[(&Account, KeyId)]) -> Result<(), StoreError> { match self.0 {} }
    pub(crate) fn forget_refusals(&self) { match self.0 {} }
    pub(crate) fn stats(&self) -> SharedStats { match self.0 {} }
    pub(crate) async fn flush(&self) { match self.0 {} }
}
