//! Forgets a client's counters, and says which.

use super::ClientFindings;
use super::candidates::needs_index;
use crate::operations::operator::{OperationError, Operator, tier_named};
use crate::operations::report::{Relation, ResetReport};
use crate::operations::subjects::as_counted;
use crate::policy::Algorithm;

impl Operator<'_> {
    /// Forgets the counters and blocks that have the key, or have it as a part and have run out:
    /// in one tier, or in all whose window is under a day. It logs what each had spent.
    ///
    /// # Errors
    ///
    /// Where the key is not one client of those tiers, or the store can't be written.
    pub async fn reset(self, key: &str, tier: Option<&str>) -> Result<ResetReport, OperationError> {
        let policy = self.0.policy();
        let settings = &policy.settings;
        let tiers = match tier {
            Some(name) => std::slice::from_ref(tier_named(settings, name)?),
            None => &settings.tiers,
        };
        let key = as_counted(&self.named(key, settings).await?, settings);
        let ClientFindings { key, report, candidates, places, .. } =
            self.survey(key, settings).await?;
        let mut meant: Vec<usize> = (0..candidates.len()).collect();
        meant.retain(|&place| {
            let it = &candidates[place];
            it.relation != Relation::Request && tier.is_none_or(|name| name == it.tier.name)
        });
        if meant.is_empty() && !tiers.iter().any(|tier| needs_index(&key, tier, settings)) {
            let cause = format!("{key} is not one client of {}", tier.unwrap_or("any tier"));
            return Err(OperationError::Invalid(cause));
        }
        let shown = || places.iter().zip(&report.counters);
        meant.retain(|&place| {
            let is_quota = candidates[place].tier.is_quota()
                || shown().any(|(&own, counter)| own == place && counter.is_quota);
            (tier.is_some() || !is_quota)
                && candidates[place].tier.algorithm != Algorithm::Concurrency
        });
        let names = meant.iter().map(|&it| (&*candidates[it].tier.name, candidates[it].id));
        self.0.reset(&names.collect::<Vec<_>>()).await?;

        let cleared =
            shown().filter(|(place, counter)| meant.contains(place) && counter.is_spent());
        let cleared: Vec<_> = cleared.map(|(_, counter)| counter.clone()).collect();
        for counter in &cleared {
            tracing::info!(
                key = report.key,
                tier = counter.tier,
                counter = counter.key,
                used = counter.used,
                refused_for_seconds = counter.retry_after.map(|wait| wait.as_secs()),
                "reset a client"
            );
        }
        self.0.core().store.save().await?;
        Ok(ResetReport { cleared, client: self.survey(key, settings).await?.report })
    }
}
