//! One line of an export. This is a stored format, which `docs/formats.md` describes.

use serde::{Deserialize, Serialize};

use crate::algorithm::Spent;
use crate::controls::{Control, Effect};
use crate::policy::{Limit, Settings, TierSettings};
use crate::store::CounterState;
use crate::time::Millis;

pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum ExportLine {
    Start {
        version: u32,
        at: Millis,
    },
    Ban(EntryLine),
    Override(EntryLine),
    Plan(EntryLine),
    Counter(CounterLine),
    /// Tells a whole export from one that was cut short.
    End {
        entries: usize,
        counters: usize,
    },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EntryLine {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    pub since: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Millis>,
    /// The exporting node's policy had no use for it either, so the importing one's need have none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dormant: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CounterLine {
    pub tier: String,
    pub shape: String,
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Vec<Units>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debt: Option<Debt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_until: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Units {
    pub units: u32,
    pub until: Millis,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Debt {
    pub shares: u64,
    pub at: Millis,
    pub rate: u32,
}

impl ExportLine {
    /// What lies beneath the control has a line of its own.
    pub(super) fn of_control(control: &Control, settings: &Settings) -> Self {
        let entry = EntryLine {
            key: control.key(),
            label: control.label.clone(),
            since: Some(control.since),
            until: control.until,
            dormant: crate::operations::controls::check(&control.effect, settings).is_err(),
            ..EntryLine::default()
        };
        match &control.effect {
            Effect::Ban => Self::Ban(entry),
            Effect::Override { tier, limit } => {
                let limit = limit.units().map_or_else(|| UNLIMITED.into(), Into::into);
                Self::Override(EntryLine { tier: Some(tier.clone()), limit: Some(limit), ..entry })
            }
            Effect::Plan(plan) => Self::Plan(EntryLine { plan: Some(plan.clone()), ..entry }),
        }
    }

    pub(super) fn of_counter(state: CounterState, tier: &TierSettings) -> Self {
        let (spent, debt) = match state.spent {
            Some(Spent::Units(entries)) => {
                let entries = entries.into_iter().map(|(until, units)| Units { units, until });
                (Some(entries.collect()), None)
            }
            Some(Spent::Debt { at, shares, rate }) => (None, Some(Debt { shares, at, rate })),
            None => (None, None),
        };
        Self::Counter(CounterLine {
            tier: tier.name.clone(),
            shape: tier.counter_shape(),
            key: format!("id:{}", state.key),
            spent,
            debt,
            blocked_until: Some(state.blocked_until).filter(|&until| until > 0),
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let _only_maps_can_fail = serde_json::to_writer(&mut *out, self);
        out.push(b'\n');
    }
}

const UNLIMITED: &str = "unlimited";

pub(super) fn limit(written: &serde_json::Value) -> Option<Limit> {
    match written.as_u64() {
        Some(units) => units.try_into().ok().map(Limit::Units),
        None => (written == UNLIMITED).then_some(Limit::Unlimited),
    }
}
