//! Controls as the state file holds them. This is a stored format, which `docs/formats.md` describes.

use serde::{Deserialize, Serialize};

use crate::controls::{Control, ControlKind, Effect, Slot, Subject};
use crate::policy::Limit;
use crate::time::Millis;

/// A slot's name, and what fills it if anything does.
pub(super) type Row = (String, Option<String>);

#[derive(Serialize, Deserialize)]
struct SavedControl {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    beneath: Option<Box<SavedControl>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
}

pub(super) fn encode(Slot { kind, subject }: &Slot, control: Option<&Control>) -> Row {
    let subject = match subject {
        Subject::Network(network) => network.to_string(),
        Subject::Key(id) => format!("id:{id}"),
    };
    let name = match kind {
        ControlKind::Ban => format!("ban {subject}"),
        ControlKind::Override { tier } => format!("override:{tier} {subject}"),
        ControlKind::Plan => format!("plan {subject}"),
    };
    (name, control.map(|control| serde_json::json!(saved(control)).to_string()))
}

fn saved(control: &Control) -> SavedControl {
    let Control { subject: _, label, effect, since, until, beneath, by_tier } = control;
    let (limit, plan) = match effect {
        Effect::Ban => (None, None),
        Effect::Override { limit, .. } => (limit.units(), None),
        Effect::Plan(plan) => (None, Some(plan.clone())),
    };
    let beneath = beneath.as_deref().map(saved).map(Box::new);
    SavedControl {
        since: *since,
        until: *until,
        label: label.clone(),
        limit,
        plan,
        beneath,
        by: by_tier.clone(),
    }
}

pub(super) fn decode(name: &str, value: &str) -> Option<Control> {
    let (kind, subject) = name.rsplit_once(' ')?;
    let subject = match subject.strip_prefix("id:") {
        Some(id) => Subject::Key(id.parse().ok()?),
        None => Subject::Network(subject.parse().ok()?),
    };
    restored(kind, subject, serde_json::from_str(value).ok()?)
}

fn restored(kind: &str, subject: Subject, saved: SavedControl) -> Option<Control> {
    let SavedControl { since, until, label, limit, plan, beneath, by } = saved;
    let effect = match kind {
        "ban" => Effect::Ban,
        "plan" => Effect::Plan(plan?),
        _ => Effect::Override {
            tier: kind.strip_prefix("override:")?.to_owned(),
            limit: limit.map_or(Limit::Unlimited, Limit::Units),
        },
    };
    let beneath = match beneath {
        Some(lasting) => Some(Box::new(restored(kind, subject, *lasting)?)),
        None => None,
    };
    Some(Control { subject, label, effect, since, until, beneath, by_tier: by })
}
