//! `[usage.NAME]`, and the `spends` that points a tier at one.

use std::sync::Arc;

use crate::policy::parse::Table;
use crate::policy::parse::kind::{name, number, parsed};
use crate::policy::settings::{Algorithm, Settings, TierSettings, UsageSettings, UsageSource};

const MAX_USAGES: usize = 32;
/// Every language that a policy is written in holds this exactly.
const LARGEST_AMOUNT: u64 = (1 << 53) - 1;

pub(super) fn read(root: &mut Table<'_, '_>) -> Vec<Arc<UsageSettings>> {
    let help = "Costs that are known only after the response, by the name that a tier spends.";
    root.named_tables("usage", MAX_USAGES, name("-_"), one, help)
}

fn one(table: &mut Table<'_, '_>, name: String) -> Arc<UsageSettings> {
    let help = "Where the amount is read: openai, anthropic, json:FIELD, header:NAME, bytes or \
                app. Of a list, the first that is found counts. Required.";
    let from: Vec<UsageSource> = table.list("from", parsed(), help).unwrap_or_default();
    if from.is_empty() && !table.is_faulty("from") {
        table.refuse("from", "it is missing; add it, such as `from = \"openai\"`");
    } else if from.iter().rev().skip(1).any(|source| *source == UsageSource::Bytes) {
        table.refuse("from", "`bytes` is always found, so what follows is never read; put it last");
    }
    let help = "The amount held while a request runs. Under openai and anthropic, the output \
                expected of a request that sets no cap.";
    let reserve = table.required("reserve", number(1..=LARGEST_AMOUNT), help).unwrap_or(1);
    let help = "This many make one unit of a tier's limit, rounded up. Default: 1.";
    let unit = table.one("unit", number(1..=LARGEST_AMOUNT), help).unwrap_or(1);
    Arc::new(UsageSettings { name, from, reserve, unit })
}

pub(super) fn spends(table: &mut Table<'_, '_>, tier: &mut TierSettings, settings: &Settings) {
    let help = "The [usage.NAME] that a request spends here, in place of a fixed cost.";
    let Some(name) = table.one("spends", name("-_"), help) else { return };
    tier.spends = settings.usage_named(&name).cloned();
    let problem = if tier.spends.is_none() {
        let known: Vec<_> =
            settings.usage.iter().map(|it| format!("\"{}\" or ", it.name)).collect();
        let fix =
            if known.is_empty() { String::new() } else { format!("write {}", known.concat()) };
        format!("the policy has no [usage.{name}]; {fix}add it, with `from` and `reserve`")
    } else if tier.algorithm == Algorithm::Concurrency {
        "a request in flight takes one slot whatever it uses; remove it".to_owned()
    } else if !tier.costs.is_empty() {
        "the tier has `costs` too; keep one of them".to_owned()
    } else {
        return;
    };
    table.refuse("spends", problem);
}
