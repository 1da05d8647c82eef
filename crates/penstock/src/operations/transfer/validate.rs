//! Holds one line of an import against the policy.

use super::line::{self, CounterLine, Debt, EntryLine, ExportLine, Units};
use crate::algorithm::{KEPT_FOR, MOST_SHARES, Spent};
use crate::controls::{Control, Effect};
use crate::operations::controls::no_effect::ensure_plan_reaches;
use crate::operations::controls::{LONGEST_TERM, check};
use crate::operations::labels;
use crate::operations::operator::{tier_named, written};
use crate::operations::subjects::{label_of, shown, subjects};
use crate::policy::{Algorithm, Settings, TierSettings, Window};
use crate::request::{KeySpec, WrittenKey};
use crate::store::CounterState;
use crate::time::Millis;

/// How far ahead of ours the exporting store's clock may be.
const SKEW: Millis = 10 * 60_000;
/// Above what any sliding window's log holds.
const MOST_UNITS_ENTRIES: usize = 500;
/// The years 2001 to 2286 as the admin API gives them. As milliseconds they would have ended unseen.
const IN_SECONDS: std::ops::Range<Millis> = 1_000_000_000..10_000_000_000;

const UNSORTED: &str = "`spent` goes from the earliest `until` to the latest";

pub(super) enum ImportItem {
    /// Several where tiers spell the key differently.
    Controls(Vec<Control>),
    /// With its tier's name, and without what has ended.
    Counter(String, CounterState),
}

pub(super) fn record(
    line: ExportLine,
    settings: &Settings,
    now: Millis,
) -> Result<ImportItem, String> {
    let (effect, entry) = match line {
        ExportLine::Counter(counter) => return self::counter(counter, settings, now),
        ExportLine::Ban(entry @ EntryLine { tier: None, limit: None, plan: None, .. }) => {
            (Effect::Ban, entry)
        }
        ExportLine::Ban(_) => return Err("a ban has no `tier`, `limit` or `plan`".into()),
        ExportLine::Plan(entry) => match (&entry.plan, &entry.tier, &entry.limit) {
            (Some(plan), None, None) => (Effect::Plan(plan.clone()), entry),
            _ => return Err("a plan has a `plan`, and no `tier` or `limit`".into()),
        },
        ExportLine::Override(entry) => {
            match (&entry.tier, entry.limit.as_ref().and_then(line::limit), &entry.plan) {
                (Some(tier), Some(limit), None) if is_name(tier) => {
                    (Effect::Override { tier: tier.clone(), limit }, entry)
                }
                _ => {
                    return Err(
                        "an override has a `tier`'s name, a `limit` that is a whole number or \
                            \"unlimited\", and no `plan`"
                            .into(),
                    );
                }
            }
        }
        ExportLine::Start { .. } | ExportLine::End { .. } => {
            return Ok(ImportItem::Controls(Vec::new()));
        }
    };
    controls(&effect, entry, settings, now).map(ImportItem::Controls)
}

/// A dormant override's tier is in no policy, and its name becomes part of a stored field.
fn is_name(tier: &str) -> bool {
    !tier.is_empty() && tier.bytes().all(|byte| byte.is_ascii_graphic())
}

fn controls(
    effect: &Effect,
    entry: EntryLine,
    settings: &Settings,
    now: Millis,
) -> Result<Vec<Control>, String> {
    let EntryLine { key, label, since, until, dormant, .. } = entry;
    if !dormant {
        check(effect, settings).map_err(|error| error.to_string())?;
    }
    let key =
        written(&key).or_else(|error| bare_key(&key, effect, settings).ok_or(error.to_string()))?;
    if let (Effect::Plan(plan), false) = (effect, dormant) {
        ensure_plan_reaches(&key, plan, settings)?;
    }
    // One that began in the future would outrank every change until then.
    let since = since.unwrap_or(now);
    not_after("since", since, now + SKEW)?;
    not_after("until", until.unwrap_or(0), now + SKEW + LONGEST_TERM.as_millis() as Millis)?;
    let given = label.map(|label| labels::checked(&label, &key)).transpose();
    let label = (given.map_err(|error| error.to_string())?.flatten())
        .or_else(|| label_of(&key, settings).filter(|_| matches!(key, WrittenKey::Parts(_))));
    let control = |subject| {
        let (label, effect) = (label.clone(), effect.clone());
        shown(
            &Control { subject, label, effect, since, until, beneath: None, by_tier: None },
            settings,
        )
    };
    let subjects = subjects(&key, &effect.kind(), settings).map_err(|error| error.to_string())?;
    Ok(subjects.into_iter().map(control).collect())
}

/// A list of customers gives their keys bare, which is clear where a plan's tiers have one part.
fn bare_key(text: &str, effect: &Effect, settings: &Settings) -> Option<WrittenKey> {
    let Effect::Plan(plan) = effect else { return None };
    let keys = settings.tiers.iter().filter(|tier| tier.plans.contains_key(plan)).map(|it| &it.key);
    let [part] = keys.clone().min_by_key(|key| key.parts().len())?.parts() else { return None };
    let has_part = |key: &KeySpec| key.parts().iter().any(|it| it.source == part.source);
    let is_misspelled =
        text.starts_with("id:") || text.split_once('=').is_some_and(|(name, _)| name.contains(':'));
    let is_clear = keys.clone().all(has_part) && !is_misspelled;
    format!("{}={text}", part.source).parse().ok().filter(|_| is_clear)
}

fn counter(line: CounterLine, settings: &Settings, now: Millis) -> Result<ImportItem, String> {
    let CounterLine { tier: name, shape, key, spent, debt, blocked_until } = line;
    let tier = tier_named(settings, &name).map_err(|error| error.to_string())?;
    if shape != tier.counter_shape() {
        return Err(format!(
            "the tier {name:?} counts as {:?} here, but as {shape:?} in the file; give it the \
             algorithm, window and key that it had, or leave its lines out",
            tier.counter_shape()
        ));
    }
    let Ok(WrittenKey::Id(key)) = key.parse() else {
        return Err("a counter's `key` is `id:` and 24 hexadecimal digits".into());
    };
    let spent = match (tier.algorithm, spent, debt) {
        (Algorithm::Concurrency, ..) => return Err("requests in flight can't be imported".into()),
        (_, None, None) => None,
        (Algorithm::TokenBucket, None, Some(debt)) => Some(owed(&debt, now)?),
        (Algorithm::TokenBucket, ..) => {
            return Err("a token bucket has `debt`, and no `spent`".into());
        }
        (_, Some(spent), None) if tier.window.is_calendar() => Some(periods(&spent, tier, now)?),
        (_, Some(spent), None) => Some(units(&spent, tier, now)?),
        _ => return Err("a window has `spent`, and no `debt`".into()),
    };
    let blocked_until = blocked_until.filter(|&until| until > now && tier.block_for.is_some());
    not_after("blocked_until", blocked_until.unwrap_or(0), now + SKEW + Window::LONGEST)?;
    let kept_for = if tier.window.is_calendar() { KEPT_FOR } else { 0 };
    let spent = spent.filter(|spent| spent.ends_at() + kept_for > now);
    Ok(ImportItem::Counter(
        name,
        CounterState { key, spent, blocked_until: blocked_until.unwrap_or(0) },
    ))
}

fn owed(&Debt { shares, at, rate }: &Debt, now: Millis) -> Result<Spent, String> {
    not_after("at", at, now + SKEW)?;
    match shares <= MOST_SHARES && rate > 0 {
        true => Ok(Spent::Debt { at, shares, rate }),
        false => Err(format!("a debt has at most {MOST_SHARES} `shares`, and a `rate` above 0")),
    }
}

fn units(spent: &[Units], tier: &TierSettings, now: Millis) -> Result<Spent, String> {
    let window = tier.window.length_from(now + SKEW);
    // A long log rounds its instants up.
    let (most, rounding) = match tier.algorithm {
        Algorithm::FixedWindow => (1, 0),
        _ => (MOST_UNITS_ENTRIES, window / 100),
    };
    let total = spent.iter().try_fold(0_u32, |total, entry| total.checked_add(entry.units));
    if spent.len() > most || total.is_none() || spent.iter().any(|entry| entry.units == 0) {
        return Err(format!(
            "`spent` has at most {most} entries, of 1 to {} units in all",
            u32::MAX
        ));
    }
    if !spent.is_sorted_by(|earlier, later| earlier.until < later.until) {
        return Err(UNSORTED.into());
    }
    not_after("until", spent.last().map_or(0, |last| last.until), now + SKEW + window + rounding)?;
    Ok(Spent::Units(spent.iter().map(|entry| (entry.until, entry.units)).collect()))
}

/// A calendar window's finished periods, and then its open one.
fn periods(spent: &[Units], tier: &TierSettings, now: Millis) -> Result<Spent, String> {
    let mut periods = smallvec::SmallVec::<[(Millis, u32); 1]>::new();
    for entry in spent {
        units(std::slice::from_ref(entry), tier, now)?;
        let end = tier.window.nearest_end(entry.until);
        match periods.last_mut() {
            Some((last, _)) if *last > end => return Err(UNSORTED.into()),
            Some((last, total)) if *last == end => *total = total.saturating_add(entry.units),
            _ if end + KEPT_FOR <= now => {}
            _ => periods.push((end, entry.units)),
        }
    }
    Ok(Spent::Units(periods))
}

fn not_after(field: &str, instant: Millis, latest: Millis) -> Result<(), String> {
    if IN_SECONDS.contains(&instant) {
        return Err(format!("`{field}` looks like seconds, but is in Unix milliseconds"));
    }
    match instant <= latest {
        true => Ok(()),
        false => Err(format!(
            "`{field}` lies too far ahead; it is in Unix milliseconds, and at most {latest} by this node's clock"
        )),
    }
}
