#![doc = include_str!("guide.md")]

mod algorithm;
mod controls;
mod engine;
mod error;
mod events;
#[cfg(any(feature = "jwt", feature = "webhooks"))]
mod http_client;
#[doc(hidden)]
pub mod internal;
mod layer;
mod metrics;
mod operations;
mod policy;
mod request;
mod response;
mod secret;
mod store;
mod text_file;
mod time;
mod usage;

pub use controls::{Control, ControlKind, Effect};
pub use engine::{
    Admission, Allowance, AppliedTier, Caller, Charging, Decision, Explanation, Limiter,
    LimiterBuilder, Reason, Request, Resolution, Settlement, SkippedTier, TierDecision, TierHandle,
    UsageReader,
};
pub use error::Error;
pub use events::{Event, EventKind, Subscription};
pub use layer::{LimitLayer, LimitService, ResponseBody, ResponseFuture};
pub use operations::{OperationError, Operator};
pub use policy::{
    Algorithm, Dialect, Key, Limit, OnMissingKey, OnStoreError, Policy, PolicyBuilder, PolicyError,
    ResetForm, Stacking, Tier, Usage, Warning,
};
pub use request::{Attrs, KeyId, Peer};
pub use store::{Settling, StoreError};
pub use time::ManualClock;

/// For writing a new way in: a server, a binding to another language, or a replay of logs.
pub mod adapter {
    pub use crate::engine::{KnownKey, Receipt};
    pub use crate::request::{counted_ip, parse_address};
    pub use crate::response::problem;
    pub use crate::time::PausableClock;
}

/// What the methods of an [`Operator`] return.
pub mod operator {
    pub use crate::operations::{
        ClientReport, ControlPage, CounterReport, Export, Import, ImportReport, KeyUsage, Relation,
        ResetReport, Status, UsageListing, Verdict,
    };
}
