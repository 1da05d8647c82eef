//! Policies and tiers from JSON objects that have a file's keys, for callers in other languages.

use std::collections::HashMap;

use serde_json::Value;

use super::host::Application;
use super::parse::{Environment, Node, ReadContext};
use super::{Policy, PolicyError, Tier, policy_schema, read};

pub fn policy_from_object(
    object: &Value,
    variables: HashMap<String, String>,
) -> Result<Policy, PolicyError> {
    let reading =
        ReadContext { environment: Environment::of(variables), ..read::in_code("the policy") };
    let (settings, warnings, Application) = read::document(&Node::from_json(object), reading)?;
    Ok(Policy { settings, warnings })
}

/// It is validated when it is defined.
pub fn tier_from_object(object: &Value, variables: HashMap<String, String>) -> Tier {
    Tier { table: Node::from_json(object), variables: Some(variables) }
}

pub fn object_schema() -> Value {
    policy_schema::<Application>()
}

/// For an application whose tiers may all be defined in code.
pub fn allowing_no_tiers(mut policy: Policy) -> Policy {
    policy.warnings.retain(|warning| warning.code() != "no-tiers");
    policy
}
