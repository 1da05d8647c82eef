//! For `replay`, which tries variants of a policy.

use crate::policy::{Policy, Settings};

/// A policy from settings that the caller has edited, and answers for.
pub fn policy_of(settings: Settings) -> Policy {
    Policy::from_settings(settings)
}
