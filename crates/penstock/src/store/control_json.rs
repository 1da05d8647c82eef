//! A control as Redis and the state file hold it. This is a stored format, which `docs/formats.md`
//! describes.

use serde::{Deserialize, Serialize};

use crate::controls::{Control, ControlKind, Effect, Slot};
use crate::policy::Limit;
use crate::time::Millis;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredControl {
    since: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    /// An override without one is unlimited.
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<String>,
    /// Only in the state file. Redis gives it a field of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    beneath: Option<Box<StoredControl>>,
    /// The tier that made an automatic ban.
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
}

impl StoredControl {
    /// Without what lies beneath it.
    pub(super) fn alone(control: &Control) -> Self {
        let Control { since, until, ref label, ref effect, ref by_tier, .. } = *control;
        let (limit, plan) = match effect {
            Effect::Ban => (None, None),
            Effect::Override { limit, .. } => (limit.units(), None),
            Effect::Plan(plan) => (None, Some(plan.clone())),
        };
        Self { since, until, label: label.clone(), limit, plan, beneath: None, by: by_tier.clone() }
    }

    pub(super) fn whole(control: &Control) -> Self {
        let beneath = control.beneath.as_deref().map(Self::whole).map(Box::new);
        Self { beneath, ..Self::alone(control) }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(super) fn parse(slot: &Slot, json: &str) -> Option<Control> {
        serde_json::from_str::<Self>(json).ok()?.into_control(slot)
    }

    fn into_control(self, slot: &Slot) -> Option<Control> {
        let Self { since, until, label, limit, plan, beneath, by } = self;
        let effect = match slot.kind.clone() {
            ControlKind::Ban => Effect::Ban,
            ControlKind::Override { tier } => {
                Effect::Override { tier, limit: limit.map_or(Limit::Unlimited, Limit::Units) }
            }
            ControlKind::Plan => Effect::Plan(plan?),
        };
        let beneath = match beneath {
            Some(lasting) => Some(Box::new(lasting.into_control(slot)?)),
            None => None,
        };
        Some(Control { subject: slot.subject, label, effect, since, until, beneath, by_tier: by })
    }
}

/// The name under which a control is stored. Each store spells the subject in its own way.
pub(super) fn slot_name(kind: &ControlKind, subject: &str) -> String {
    match kind {
        ControlKind::Ban => format!("ban {subject}"),
        ControlKind::Override { tier } => format!("override:{tier} {subject}"),
        ControlKind::Plan => format!("plan {subject}"),
    }
}

/// Undoes [`slot_name`].
pub(super) fn split_slot_name(name: &str) -> Option<(ControlKind, &str)> {
    let (kind, subject) = name.split_once(' ')?;
    let kind = match kind {
        "ban" => ControlKind::Ban,
        "plan" => ControlKind::Plan,
        _ => ControlKind::Override { tier: kind.strip_prefix("override:")?.to_owned() },
    };
    Some((kind, subject))
}
