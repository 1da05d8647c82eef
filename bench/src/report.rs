//! The Markdown table.

use std::fmt;
use std::time::Duration;

use crate::rounds::{Effort, Series};

pub const HEADING: &str = "| Work | Penstock | Beside | Its figure | Ratio | Target | Met |\n|---|---|---|---|---|---|---|";

/// One quantity. It prints as a line for each series that Penstock's is set beside.
pub struct Figure {
    work: String,
    unit: &'static str,
    /// Penstock's comes first.
    series: Vec<Series>,
    target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    RatioAtMost(f64),
    RatioAtLeast(f64),
    AtMost(f64),
    None,
}

impl Figure {
    pub fn new(
        work: impl Into<String>,
        unit: &'static str,
        series: Vec<Series>,
        target: Target,
    ) -> Self {
        Self { work: work.into(), unit, series, target }
    }

    fn write_line(&self, out: &mut fmt::Formatter<'_>, other: Option<&Series>) -> fmt::Result {
        let Self { work, unit, .. } = self;
        let ours = &self.series[0].values;
        // Ratios are taken within a round, where both sides met the same machine.
        let ratios = other
            .map(|other| ours.iter().zip(&other.values).map(|(a, b)| a / b).collect::<Vec<_>>());
        let ratio = || median(ratios.as_ref().expect("a ratio needs two series"));
        let verdict = |is_met| if is_met { "yes" } else { "**no**" };
        let (target, met) = match self.target {
            Target::RatioAtMost(most) => (format!("≤ {most}×"), verdict(ratio() <= most)),
            Target::RatioAtLeast(least) => (format!("≥ {least}×"), verdict(ratio() >= least)),
            Target::AtMost(most) => (format!("≤ {most}{unit}"), verdict(median(ours) <= most)),
            Target::None => Default::default(),
        };
        let cells = [
            work.clone(),
            summary(ours, unit),
            other.map(|other| other.name.to_owned()).unwrap_or_default(),
            other.map(|other| summary(&other.values, unit)).unwrap_or_default(),
            ratios.map(|ratios| summary(&ratios, "×")).unwrap_or_default(),
            target,
            met.to_owned(),
        ];
        writeln!(out, "| {} |", cells.join(" | "))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.series[1..] {
            [] => self.write_line(out, None),
            others => others.iter().try_for_each(|other| self.write_line(out, Some(other))),
        }
    }
}

pub fn footnote(effort: Effort, took: Duration) -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let cores = std::thread::available_parallelism().unwrap();
    let warning =
        if cfg!(debug_assertions) { " **A debug build: these figures mean nothing.**" } else { "" };
    format!(
        "Median (lowest–highest) of up to {} rounds, on {cores} cores of {model}. The run took {} s.{warning}",
        effort.rounds,
        took.as_secs()
    )
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn summary(values: &[f64], unit: &str) -> String {
    let middle = median(values);
    let lowest = values.iter().copied().fold(middle, f64::min);
    let highest = values.iter().copied().fold(middle, f64::max);
    // Three significant digits.
    let decimals = (2.0 - middle.log10().floor()).clamp(0.0, 5.0) as usize;
    let decimals = if middle == 0.0 { 0 } else { decimals };
    format!("{middle:.decimals$}{unit} ({lowest:.decimals$}–{highest:.decimals$})")
}

#[cfg(test)]
mod tests;
