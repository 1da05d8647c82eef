//! The names that an operator gives to keys, which are stored as their plans' labels.

use std::collections::BTreeSet;

use super::operator::OperationError::{self, Invalid};
use crate::controls::{Control, Controls, Subject};
use crate::request::WrittenKey;
use crate::time::Millis;

pub(super) const LONGEST_LABEL: usize = 256;

/// Any other label is a key as it was written.
pub(super) fn is_given(label: &str) -> bool {
    label.parse::<WrittenKey>().is_err()
}

/// `None` for a blank one.
pub(super) fn checked(label: &str, key: &WrittenKey) -> Result<Option<String>, OperationError> {
    let label = label.trim();
    let shows_secret = matches!(key, WrittenKey::Parts(parts) if parts.iter().any(|(part, value)| {
        part.is_secret() && (label == value || value.len() >= 16 && label.contains(value.as_str()))
    }));
    let fault = match label {
        "" => return Ok(None),
        _ if label.len() > LONGEST_LABEL => format!("a label has at most {LONGEST_LABEL} bytes"),
        _ if label.contains(char::is_control) => "a label is one line of plain text".to_owned(),
        _ if shows_secret => "a label is shown and logged, so it can't hold the key".to_owned(),
        _ => return Ok(Some(label.to_owned())),
    };
    Err(Invalid(fault))
}

/// Those who go by this name, each once and in order. It reads every control.
pub(super) fn bearers(name: &str, controls: &Controls, unix: Millis) -> BTreeSet<Subject> {
    let is_named =
        |it: &&Control| it.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(name));
    controls.iter(unix).filter(is_named).map(|control| control.subject).collect()
}

/// A key keeps its name through a change of plan.
pub(super) fn inherit(control: &mut Control, known: &Controls) {
    if !control.label.as_deref().is_some_and(is_given)
        && let Some(old) = known.stored(&control.slot())
        && old.label.as_deref().is_some_and(is_given)
    {
        control.label.clone_from(&old.label);
    }
}
