//! Puts and removes bans, overrides and plans.

pub(super) mod no_effect;

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::labels;
use super::look_up::guesses_for;
use super::operator::OperationError::{self, Invalid, NotFound};
use super::operator::{Operator, tier_named};
use super::report::ControlPage;
use super::subjects::{as_counted, label_of, shown, subjects, subjects_as_written};
use crate::controls::{Change, Control, ControlKind, Controls, Effect, Slot, Subject};
use crate::events::Event;
use crate::policy::Settings;
use crate::request::{KeyId, WrittenKey};
use crate::time::Millis;

pub(super) const MOST_CONTROLS: usize = 1_000_000;
pub(super) const LONGEST_TERM: Duration = Duration::from_secs(100 * 366 * 86_400);

impl Operator<'_> {
    /// Bans a client, overrides its limit or assigns its plan: for `term`, or until it is removed.
    ///
    /// An entry with a term lies over a lasting one, which holds again when the term ends. A
    /// lasting entry replaces both.
    ///
    /// # Errors
    ///
    /// Where it could change nothing, as when no tier with that plan counts by that key, or
    /// Redis can't be reached.
    pub async fn put(
        self,
        key: &str,
        effect: Effect,
        term: Option<Duration>,
    ) -> Result<Control, OperationError> {
        self.put_with_label(key, effect, term, "").await
    }

    /// [`Self::put`] with a name for the client, such as [`Self::usage`] gives with a plan. Where
    /// it is blank, the name of the entry that is replaced stays.
    ///
    /// # Errors
    ///
    /// Also where the name has over 256 bytes or several lines, or gives away a secret key.
    pub async fn put_with_label(
        self,
        key: &str,
        effect: Effect,
        term: Option<Duration>,
        name: &str,
    ) -> Result<Control, OperationError> {
        let policy = self.0.policy();
        check(&effect, &policy.settings)?;
        let key = &self.named(key, &policy.settings).await?;
        self.ensure_reach(key, &effect, &policy.settings).await?;
        let (known, since) = self.snapshot();
        if term.is_some_and(|term| term.is_zero() || term > LONGEST_TERM) {
            return Err(Invalid(
                "`for` is from 1 ms to 100 years; leave it out for no end".to_owned(),
            ));
        }
        let until = term.map(|term| since + term.as_millis() as Millis);
        let prefix = policy.settings.clients.ipv6_prefix;
        let label = match key.network(prefix) {
            // A plan is stored under the id of the client that is counted there.
            Some(IpNet::V6(network)) if effect.kind() == ControlKind::Plan => {
                WrittenKey::Ipv6(network.addr()).network(prefix).map(|client| client.to_string())
            }
            Some(IpNet::V6(_)) => None,
            _ => label_of(key, &policy.settings),
        };
        let label = labels::checked(name, key)?.or(label);
        let control = |subject: Subject| Control {
            subject,
            label: label.clone().filter(|label| *label != subject.to_string()),
            effect: effect.clone(),
            since,
            until,
            beneath: None,
            by_tier: None,
        };
        let mut controls: Vec<Control> =
            subjects(key, &effect.kind(), &policy.settings)?.into_iter().map(control).collect();
        controls.iter_mut().for_each(|control| labels::inherit(control, &known));
        ensure_space(&known, &controls, MOST_CONTROLS)?;
        self.commit(controls.iter().cloned().map(Change::Put).collect()).await?;
        let control = shown(&self.snapshot().0.layered(controls[0].clone()), &policy.settings);
        if effect == Effect::Ban {
            self.0.core().events.emit(Event::of_ban(&control));
        }
        Ok(control)
    }

    /// Removes a client's ban, override or plan, with any that lies beneath it, and returns it.
    /// A ban that `ban_for` made takes its tier's counter with it, unless that is a quota.
    ///
    /// # Errors
    ///
    /// Where the client has none of that kind, or Redis can't be reached.
    pub async fn remove(self, key: &str, kind: ControlKind) -> Result<Control, OperationError> {
        let policy = self.0.policy();
        let settings = &policy.settings;
        let key = &as_counted(&self.named(key, settings).await?, settings);
        self.0.core().store.refresh_controls().await?;
        let mut subjects = subjects(key, &kind, settings)?;
        subjects.extend(subjects_as_written(key, settings).into_iter().map(Subject::Key));
        if let WrittenKey::Ipv6(address) = key {
            // Or else the address would stay under an entry for it alone.
            subjects.push(Subject::Network(IpAddr::V6(*address).into()));
            subjects.dedup();
        }
        let slots = subjects.into_iter().map(|subject| Slot { kind: kind.clone(), subject });
        let (controls, now) = self.snapshot();
        let found: Vec<&Control> = slots.filter_map(|slot| controls.get(&slot, now)).collect();
        let Some(&first) = found.first() else {
            let wider = key.network(128).and_then(|own| controls.enclosing(&kind, own, now));
            let hint = wider.map(|it| format!(" of its own; the one for {} covers it", it.subject));
            return Err(NotFound(format!("{key} has no such entry{}", hint.unwrap_or_default())));
        };
        for control in &found {
            self.reset_cause_of(control, settings).await?;
        }
        self.commit(found.iter().map(|control| Change::Remove(control.slot())).collect()).await?;
        Ok(shown(first, settings))
    }

    /// Left spent, the counter behind an automatic ban would ban its client again at once.
    async fn reset_cause_of(
        self,
        ban: &Control,
        settings: &Settings,
    ) -> Result<(), OperationError> {
        let tier = ban.by_tier.as_deref().and_then(|name| tier_named(settings, name).ok());
        let Some(tier) = tier.filter(|it| !it.is_trap() && !it.is_quota()) else { return Ok(()) };
        let id = match ban.subject {
            Subject::Key(id) => id,
            Subject::Network(it) => KeyId::of_address(it.addr(), settings.clients.ipv6_prefix),
        };
        self.0.reset(&[(tier.name.as_str(), id)]).await?;
        let key = ban.key();
        tracing::info!(key, tier = tier.name, "reset the counter behind a ban that is lifted");
        self.0.core().store.save().await?;
        Ok(())
    }

    /// Up to `limit` of the bans in force, after the newest `offset`.
    pub fn bans(self, offset: usize, limit: usize) -> ControlPage {
        self.list(|effect| *effect == Effect::Ban, offset, limit)
    }

    /// As [`Self::bans`], for the overrides that were set at run time.
    pub fn overrides(self, offset: usize, limit: usize) -> ControlPage {
        self.list(|effect| matches!(effect, Effect::Override { .. }), offset, limit)
    }

    /// As [`Self::bans`], for the assigned plans.
    pub fn plans(self, offset: usize, limit: usize) -> ControlPage {
        self.list(|effect| matches!(effect, Effect::Plan(_)), offset, limit)
    }

    /// `wanted` is asked about one ban, one plan and one override of each tier.
    fn list(self, wanted: fn(&Effect) -> bool, offset: usize, limit: usize) -> ControlPage {
        let ((controls, now), policy) = (self.snapshot(), self.0.policy());
        let mut controls = Controls::clone(&controls);
        controls.drop_ended(now);
        let (total, found) = controls.newest_first(wanted);
        let page = found.skip(offset).take(limit).map(|control| shown(control, &policy.settings));
        ControlPage { controls: page.collect(), total }
    }

    /// As [`Self::bans`], for the controls of any kind that `text` names, or is a part of the key,
    /// label, plan or tier of. Empty text finds all. It reads every control.
    pub fn search(self, text: &str, offset: usize, limit: usize) -> ControlPage {
        let text = text.trim();
        if text.is_empty() {
            return self.list(|_| true, offset, limit);
        }
        let ((controls, now), policy) = (self.snapshot(), self.0.policy());
        let (settings, wanted) = (&policy.settings, text.to_lowercase());
        let guesses = guesses_for(text, settings).unwrap_or_default();
        let named = guesses.iter().flat_map(|it| subjects(&it.key, &ControlKind::Ban, settings));
        let named: Vec<Subject> = named.flatten().collect();
        let is_wanted = |control: &&Control| {
            let about = match &control.effect {
                Effect::Ban => "ban",
                Effect::Override { tier: name, .. } | Effect::Plan(name) => name,
            };
            let has = |words: &str| words.to_lowercase().contains(&wanted);
            let is_labelled = |it: &Control| it.label.as_deref().is_some_and(has);
            named.contains(&control.subject)
                || has(about)
                || has(&control.key())
                || (is_labelled(control) && is_labelled(&shown(control, settings)))
        };
        let in_force = controls.newest_first(|_| true).1.filter_map(|it| it.in_force(now));
        let found: Vec<&Control> = in_force.filter(is_wanted).collect();
        let page = found.iter().skip(offset).take(limit).map(|control| shown(control, settings));
        ControlPage { controls: page.collect(), total: found.len() }
    }

    async fn commit(self, changes: Vec<Change>) -> Result<(), OperationError> {
        Ok(self.0.core().store.change_controls(changes).await?)
    }
}

/// Amending an entry takes no more space, so it works at the cap.
pub(super) fn ensure_space(
    known: &Controls,
    controls: &[Control],
    most: usize,
) -> Result<(), OperationError> {
    let added = controls.iter().filter(|control| known.stored(&control.slot()).is_none()).count();
    let held = known.len() - known.automatic_bans();
    match added > 0 && held + added > most {
        true => Err(Invalid(format!(
            "there may be {most} bans, overrides and plans, and there are {held} already"
        ))),
        false => Ok(()),
    }
}

pub(super) fn check(effect: &Effect, settings: &Settings) -> Result<(), OperationError> {
    match effect {
        Effect::Ban => Ok(()),
        Effect::Override { tier, limit } => match tier_named(settings, tier)? {
            tier if limit.units().is_none_or(|units| tier.counts_exactly(units)) => Ok(()),
            tier => Err(Invalid(format!(
                "at this limit the burst would exceed {}, the most that can be counted exactly",
                tier.largest_burst()
            ))),
        },
        Effect::Plan(plan) if settings.tiers.iter().any(|tier| tier.plans.contains_key(plan)) => {
            Ok(())
        }
        Effect::Plan(plan) => {
            Err(Invalid(format!("no tier of the policy has a plan named {plan:?}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_cap_an_entry_can_be_amended_but_not_added() {
        let ban = |network: &str, until| {
            let subject = Subject::Network(network.parse().unwrap());
            Control {
                subject,
                label: None,
                effect: Effect::Ban,
                since: 0,
                until,
                beneath: None,
                by_tier: None,
            }
        };
        let mut known = Controls::default();
        known.apply(Change::Put(ban("10.0.0.0/8", None)));
        assert!(ensure_space(&known, &[ban("10.0.0.0/8", Some(5))], 1).is_ok());
        assert!(ensure_space(&known, &[ban("10.0.0.0/9", None)], 1).is_err());
        assert!(ensure_space(&known, &[ban("10.0.0.0/9", None)], 2).is_ok());
    }
}
