#![doc = include_str!("guide.md")]

mod algorithm;
mod client;
mod controls;
mod error;
#[doc(hidden)]
pub mod internal;
mod layer;
mod limiter;
mod metrics;
mod operations;
mod policy;
mod response;
mod route;
mod start;
mod store;
mod time;

pub use client::Attrs;
pub use error::Error;
pub use layer::{LimitLayer, LimitService, ResponseBody, ResponseFuture, TierHandle};
pub use limiter::{Allowance, Caller, Decision, Limiter, TierDecision};
pub use policy::{
    Algorithm, Dialect, Key, Limit, OnMissingKey, OnStoreError, Policy, PolicyBuilder, PolicyError,
    ResetForm, Stacking, Tier, Warning,
};
