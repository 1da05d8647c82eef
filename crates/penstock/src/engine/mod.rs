//! The one way from a request to a decision: resolve, charge, settle.

mod build;
mod charge;
mod core;
mod decision;
mod handle;
mod inspect;
mod limiter;
mod receipt;
mod reload;
mod reply;
mod resolve;
mod rules;
mod settle;
mod spared;
mod stranded;
mod tier;
mod wait;

pub use self::build::LimiterBuilder;
pub use self::charge::{Charging, Resolution};
pub use self::decision::tier_decision::TierDecision;
pub use self::decision::{Decision, Reason};
pub use self::handle::TierHandle;
pub(crate) use self::inspect::{CounterName, Inspection};
pub use self::limiter::Limiter;
pub(crate) use self::limiter::WeakLimiter;
pub use self::receipt::Receipt;
pub use self::resolve::caller::Caller;
pub use self::resolve::explain::{AppliedTier, Explanation, SkippedTier};
pub use self::resolve::known_key::KnownKey;
pub use self::resolve::request::Request;
pub use self::settle::allowance::Allowance;
pub use self::settle::settlement::Settlement;
pub use self::settle::usage_reader::UsageReader;
pub use self::wait::Admission;
