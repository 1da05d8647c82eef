use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::line::{ExportLine, VERSION};
use super::validate::{self, ImportItem};
use crate::controls::{Change, Control, Controls, Slot};
use crate::engine::Limiter;
use crate::operations::controls::{MOST_CONTROLS, ensure_space};
use crate::operations::labels;
use crate::operations::operator::OperationError::{self, Invalid};
use crate::operations::operator::Operator;
use crate::operations::refusal_indexing::note_unindexed;
use crate::policy::Policy;
use crate::store::CounterState;
use crate::time::Millis;

const LONGEST_LINE: usize = 64 * 1024;
/// All of them are held until the last has been checked.
const MOST_COUNTERS: usize = 10_000_000;

/// Takes in what an [`Export`](crate::operator::Export) wrote. Nothing changes before [`Self::apply`].
pub struct Import {
    limiter: Limiter,
    policy: Arc<Policy>,
    now: Millis,
    /// What has come of the line that is being read.
    partial: Vec<u8>,
    lines: usize,
    frame: Frame,
    /// The first fault, after which nothing can be applied.
    fault: Option<String>,
    report: ImportReport,
    controls: BTreeMap<Slot, Vec<Control>>,
    counters: BTreeMap<String, Vec<CounterState>>,
}

/// A file with a `start` line must have the `end` line too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frame {
    None,
    Open,
    Closed,
}

/// What an import held, and what it changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportReport {
    /// Lines with a ban, override or plan.
    pub entries: usize,
    /// The bans, overrides and plans that it set. The rest had ended, were there, or were outdated.
    pub entries_changed: usize,
    /// Lines with a counter.
    pub counters: usize,
    /// The counters that it raised. The rest had ended, or stood as high.
    pub counters_changed: usize,
}

impl Operator<'_> {
    /// Starts an import.
    pub fn import(self) -> Import {
        Import {
            limiter: self.0.clone(),
            policy: self.0.policy(),
            now: self.snapshot().1,
            partial: Vec::new(),
            lines: 0,
            frame: Frame::None,
            fault: None,
            report: ImportReport::default(),
            controls: BTreeMap::new(),
            counters: BTreeMap::new(),
        }
    }
}

impl Import {
    /// Checks the next piece of the file, which may end anywhere.
    ///
    /// # Errors
    ///
    /// At the first line that is malformed or doesn't fit the policy. The error has its number.
    pub fn read(&mut self, piece: &[u8]) -> Result<(), OperationError> {
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            if self.fault.is_some() {
                break;
            }
            let taken = match self.partial.len() + part.len() > LONGEST_LINE {
                true => Err(format!("it is longer than {LONGEST_LINE} bytes")),
                false => self.take_part(part),
            };
            self.fault = taken.err().map(|cause| format!("line {}: {cause}", self.lines + 1));
        }
        self.fault.as_deref().map_or(Ok(()), |fault| Err(refusal(fault)))
    }

    fn take_part(&mut self, part: &[u8]) -> Result<(), String> {
        self.partial.extend_from_slice(part);
        if part.ends_with(b"\n") {
            let line = std::mem::take(&mut self.partial);
            self.take_line(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii())?;
            self.lines += 1;
        }
        Ok(())
    }

    fn take_line(&mut self, text: &[u8]) -> Result<(), String> {
        if text.is_empty() {
            return Ok(());
        }
        let line = serde_json::from_slice(text)
            .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))?;
        let ImportReport { entries, counters, .. } = self.report;
        match (line, self.frame) {
            (_, Frame::Closed) => return Err("it follows the export's `end` line".into()),
            (ExportLine::Start { version: VERSION, .. }, Frame::None)
                if entries + counters == 0 =>
            {
                self.frame = Frame::Open;
            }
            (ExportLine::Start { version: VERSION, .. }, _) => {
                return Err("`start` must come first".into());
            }
            (ExportLine::Start { version, .. }, _) => {
                return Err(format!(
                    "the file has version {version}, and this release reads {VERSION}"
                ));
            }
            (ExportLine::End { entries: said, counters: also }, _)
                if (said, also) != (entries, counters) =>
            {
                return Err(format!(
                    "the export had {said} entries and {also} counters, but the file has {entries} \
                     and {counters}; to import a part, leave out the `start` and `end` lines"
                ));
            }
            (ExportLine::End { .. }, _) => self.frame = Frame::Closed,
            (line, _) => self.keep(validate::record(line, &self.policy.settings, self.now)?)?,
        }
        Ok(())
    }

    fn keep(&mut self, record: ImportItem) -> Result<(), String> {
        match record {
            ImportItem::Controls(controls) => {
                self.report.entries += 1;
                for control in controls.into_iter().filter(|it| it.holds_at(self.now)) {
                    self.controls.entry(control.slot()).or_default().push(control);
                }
            }
            ImportItem::Counter(tier, state) => {
                self.report.counters += 1;
                if state.spent.is_some() || state.blocked_until > 0 {
                    self.counters.entry(tier).or_default().push(state);
                }
            }
        }
        match self.report.entries > 2 * MOST_CONTROLS || self.report.counters > MOST_COUNTERS {
            true => Err(format!(
                "an import may have {} entries and {MOST_COUNTERS} counters",
                2 * MOST_CONTROLS
            )),
            false => Ok(()),
        }
    }

    /// Sets each entry unless the client has a newer one, and raises each counter that stands
    /// lower. So a repeat changes nothing more.
    ///
    /// # Errors
    ///
    /// With [`OperationError::Invalid`], nothing has changed: the file is faulty, cut short or too
    /// large for the store. Where the store fails, a part may have been taken, so repeat it.
    pub async fn apply(mut self) -> Result<ImportReport, OperationError> {
        self.read(b"\n")?;
        match self.frame {
            Frame::Open => return Err(refusal("the file was cut short: it has no `end` line")),
            Frame::None if self.report == ImportReport::default() => {
                return Err(refusal("the file is empty"));
            }
            _ => {}
        }
        let Self { limiter, policy, now, mut report, controls, counters, .. } = self;
        let store = &limiter.core().store;
        store.refresh_controls().await?;
        let known = Arc::clone(&store.controls());
        let changed: Vec<Control> = controls
            .into_iter()
            .filter_map(|(slot, listed)| merged(&known, &slot, listed, now))
            .collect();
        ensure_space(&known, &changed, MOST_CONTROLS).map_err(refusal)?;
        let counters_of = |(tier, states): (String, _)| Some((limiter.counters_of(&tier)?, states));
        let counters: Vec<_> = counters.into_iter().filter_map(counters_of).collect();
        if !Arc::ptr_eq(&policy, &limiter.policy()) {
            return Err(refusal("the policy was reloaded meanwhile, so try again"));
        }
        store.ensure_room(&counters).map_err(refusal)?;

        report.entries_changed = changed.len();
        if !changed.is_empty() {
            store.change_controls(changed.into_iter().map(Change::Put).collect()).await?;
        }
        for (set, states) in counters {
            note_unindexed(&limiter, &set.tier, &states);
            report.counters_changed += store.raise(&set, states).await?;
        }
        Ok(report)
    }
}

fn refusal(cause: impl fmt::Display) -> OperationError {
    Invalid(format!("nothing was imported: {cause}"))
}

/// What a slot should hold, if that is not what it holds: the newest lasting entry, and over it the
/// newest timed one unless that is older.
fn merged(known: &Controls, slot: &Slot, listed: Vec<Control>, now: Millis) -> Option<Control> {
    let current = known.get(slot, now).filter(|it| it.by_tier.is_none());
    let mut lasting = current.and_then(Control::lasting).cloned();
    let timed = current.filter(|it| it.until.is_some());
    let mut timed = timed.map(|it| Control { beneath: None, ..it.clone() });
    for mut control in listed {
        labels::inherit(&mut control, known);
        let layer = if control.until.is_some() { &mut timed } else { &mut lasting };
        let is_named = control.label.as_deref().is_some_and(labels::is_given);
        let stands = |held: &Control| {
            held.since > control.since
                || (&held.effect, held.until) == (&control.effect, control.until)
                    && (held.label == control.label || !is_named)
        };
        if !layer.as_ref().is_some_and(stands) {
            *layer = Some(control);
        }
    }
    let was_replaced = |timed: &Control| lasting.as_ref().is_some_and(|it| it.since > timed.since);
    let merged = match timed.filter(|timed| !was_replaced(timed)) {
        Some(timed) => Some(Control { beneath: lasting.map(Box::new), ..timed }),
        None => lasting,
    };
    merged.filter(|merged| Some(merged) != current)
}

impl fmt::Debug for Import {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Import").finish_non_exhaustive()
    }
}
