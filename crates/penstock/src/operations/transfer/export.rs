use std::fmt;
use std::sync::Arc;

use super::line::{ExportLine, VERSION};
use crate::controls::Controls;
use crate::engine::Limiter;
use crate::operations::operator::{OperationError, Operator};
use crate::operations::subjects::shown;
use crate::policy::Policy;
use crate::store::{CounterSet, Listing};
use crate::time::Millis;

/// A limiter's bans, overrides, plans and long counters, as JSON lines that [`Import`](crate::operator::Import) takes.
///
/// The entries are as they stood at the start, and each counter as it stood when it was read.
pub struct Export {
    limiter: Limiter,
    policy: Arc<Policy>,
    controls: Arc<Controls>,
    at: Millis,
    /// The tiers that are still to come, last first.
    tiers: Vec<CounterSet>,
    stage: ExportStage,
    entries: usize,
    counters: usize,
}

enum ExportStage {
    Start,
    Entries { part: usize },
    Counters(Listing),
    Done,
}

impl Operator<'_> {
    /// Starts an export. A counter is long where its tier's window or block lasts an hour or more.
    ///
    /// # Errors
    ///
    /// Where Redis can't be reached.
    pub async fn export(self) -> Result<Export, OperationError> {
        let store = &self.0.core().store;
        store.refresh_controls().await?;
        let (policy, (controls, at)) = (self.0.policy(), self.snapshot());
        let long = policy.settings.tiers.iter().rev().filter(|tier| tier.is_long());
        let tiers = long.filter_map(|tier| self.0.counters_of(&tier.name)).collect();
        let (limiter, stage) = (self.0.clone(), ExportStage::Start);
        Ok(Export { limiter, policy, controls, at, tiers, stage, entries: 0, counters: 0 })
    }
}

impl Export {
    /// Some more whole lines, or `None` after the last.
    ///
    /// # Errors
    ///
    /// Where Redis fails. The export then has no last line, so no import takes it.
    pub async fn next_lines(&mut self) -> Result<Option<Vec<u8>>, OperationError> {
        let mut lines = Vec::new();
        while lines.is_empty() {
            self.stage = match std::mem::replace(&mut self.stage, ExportStage::Done) {
                ExportStage::Start => {
                    ExportLine::Start { version: VERSION, at: self.at }.write(&mut lines);
                    ExportStage::Entries { part: 0 }
                }
                ExportStage::Entries { part } => self.write_entries(part, &mut lines),
                ExportStage::Counters(listing) => self.write_counters(listing, &mut lines).await?,
                ExportStage::Done => return Ok(None),
            };
        }
        Ok(Some(lines))
    }

    fn write_entries(&mut self, part: usize, lines: &mut Vec<u8>) -> ExportStage {
        let Some(controls) = self.controls.parts().nth(part) else {
            return ExportStage::Counters(Listing::default());
        };
        let settings = &self.policy.settings;
        // An import would make an automatic ban into an operator's.
        let operators = controls.iter().filter(|control| control.by_tier.is_none());
        for control in operators.filter_map(|control| control.in_force(self.at)) {
            let control = shown(control, settings);
            for layer in control.beneath.as_deref().into_iter().chain([&control]) {
                ExportLine::of_control(layer, settings).write(lines);
                self.entries += 1;
            }
        }
        ExportStage::Entries { part: part + 1 }
    }

    async fn write_counters(
        &mut self,
        mut listing: Listing,
        lines: &mut Vec<u8>,
    ) -> Result<ExportStage, OperationError> {
        let Some(set) = self.tiers.last() else {
            ExportLine::End { entries: self.entries, counters: self.counters }.write(lines);
            return Ok(ExportStage::Done);
        };
        let Some(page) = self.limiter.core().store.list(set, &mut listing).await? else {
            self.tiers.pop();
            return Ok(ExportStage::Counters(Listing::default()));
        };
        self.counters += page.len();
        page.into_iter().for_each(|state| ExportLine::of_counter(state, &set.tier).write(lines));
        Ok(ExportStage::Counters(listing))
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Export").finish_non_exhaustive()
    }
}
