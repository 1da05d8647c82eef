//! The result of a replay. As JSON, these names are public. All text in it is printable.

mod chart;
mod headline;
mod html;
mod sources;
mod table;
mod tier;
mod time_chart;
mod words;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use penstock::internal::format_duration;
use serde::Serialize;

use self::headline::Headline;
use self::sources::{Network, UserAgent};
use self::tier::TierReport;
use self::words::Time;
use super::scope::Scope;
use super::source::{Intake, Skipped, SkippedLine};
use super::tally::Totals;
use super::text::printable;
use crate::numbers::count;

#[derive(Serialize)]
pub struct Report {
    headline: Headline,
    logs: Vec<String>,
    from: Time,
    to: Time,
    requests: u64,
    skipped: u64,
    refused: u64,
    shadow_refused: u64,
    exempt: u64,
    rejected: u64,
    denied: u64,
    banned: u64,
    bans: u64,
    waited: u64,
    longest_wait_ms: u64,
    late: u64,
    as_proxy: u64,
    clients: usize,
    clients_refused: usize,
    pub(super) tiers: Vec<TierReport>,
    top_networks: Vec<Network>,
    top_user_agents: Vec<UserAgent>,
    step_seconds: u64,
    /// The step with the most requests.
    peak: Option<Step>,
    timeline: Vec<Step>,
    skipped_reasons: BTreeMap<&'static str, u64>,
    skipped_lines: Vec<SkippedLine>,
    notes: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Step {
    time: Time,
    requests: u64,
    refused: u64,
    /// Refusals by the tier's name.
    tiers: BTreeMap<String, u64>,
}

impl Report {
    pub(super) fn new(
        scope: &Scope,
        logs: Vec<String>,
        Intake { skipped, agents }: Intake,
        mut tally: Totals<'_>,
    ) -> Self {
        let policy = &scope.written;
        let timeline = std::mem::take(&mut tally.eras).busiest();
        let notes = notes(scope, &skipped, &tally, tally.requests - timeline.requests());
        let (from, to, step) = (Time(timeline.first), Time(timeline.last), timeline.step);
        let timeline = timeline.into_slots().map(|(start, slot)| Step {
            time: Time(start),
            requests: slot.requests,
            refused: slot.refused,
            tiers: slot
                .by_tier
                .iter()
                .map(|(&tier, &refused)| (policy.tiers[tier].name.clone(), refused))
                .collect(),
        });
        let timeline: Vec<Step> = timeline.collect();
        let tiers = policy.tiers.iter().zip(&mut tally.tiers).enumerate();
        let report = Self {
            headline: Headline::default(),
            logs,
            from,
            to,
            requests: tally.requests,
            skipped: skipped.by_reason.values().sum(),
            refused: tally.refused,
            shadow_refused: tally.shadow_refused,
            exempt: tally.exempt,
            rejected: tally.rejected,
            denied: tally.denied,
            banned: tally.banned,
            bans: tally.bans,
            waited: tally.waited,
            longest_wait_ms: tally.longest_wait.as_millis() as u64,
            late: tally.late,
            as_proxy: tally.as_proxy,
            clients: tally.clients.all(),
            clients_refused: tally.clients.refused(),
            tiers: tiers
                .map(|(index, (tier, tally))| {
                    TierReport::new(
                        tier,
                        scope.obstacle(index, tally.matched > tally.unjudged),
                        tally,
                        &agents,
                    )
                })
                .collect(),
            step_seconds: step / 1000,
            top_networks: sources::busiest_networks(&mut tally.clients),
            top_user_agents: sources::busiest_agents(&agents),
            peak: timeline.iter().min_by_key(|step| Reverse(step.requests)).cloned(),
            timeline,
            skipped_reasons: skipped
                .by_reason
                .iter()
                .map(|(skip, &lines)| (skip.reason(), lines))
                .collect(),
            skipped_lines: skipped.first,
            notes,
        };
        Self { headline: report.headline(), ..report }
    }

    /// The length of a step of the timeline.
    fn step(&self) -> String {
        format_duration(self.step_seconds * 1000)
    }

    /// Each reason for skipping lines, and how many.
    fn skipped_text(&self) -> String {
        let reasons = self.skipped_reasons.iter();
        let reasons = reasons.map(|(reason, &lines)| format!("{reason} ({})", count(lines)));
        reasons.collect::<Vec<_>>().join(", ")
    }

    /// The step in which a tier refused most.
    fn worst_step(&self, tier: &TierReport) -> Option<(Time, u64)> {
        let steps =
            self.timeline.iter().filter_map(|step| Some((step.time, *step.tiers.get(&tier.name)?)));
        steps.min_by_key(|&(_, refused)| Reverse(refused))
    }
}

/// What a reader must know to trust the figures.
fn notes(scope: &Scope, skipped: &Skipped, tally: &Totals<'_>, strays: u64) -> Vec<String> {
    let counted = [
        (
            tally.late,
            "Lines more than five minutes out of order, which were counted apart from the rest",
        ),
        (strays, "Requests dated far from the rest, which the period and the timeline leave out"),
        (tally.exempt, "Exempt requests"),
        (skipped.dropped, "Lines that the log lacks, since Penstock had to drop them"),
        (skipped.messages, "Log messages that are not requests, which were left out"),
    ];
    let counted = counted.into_iter().filter(|&(lines, _)| lines > 0);
    let warnings = [
        (
            scope.ignores_forwarded,
            "The log has forwarded addresses, but the policy trusts no proxy, so all clients behind \
             one count as one. Set clients.trusted_proxies to count them apart.",
        ),
        (
            tally.is_sampled,
            "The log is sampled, so it lacks most refused requests. Set log.access = \"all\" to \
             log them.",
        ),
    ];
    let warnings = warnings.into_iter().filter(|&(applies, _)| applies);
    warnings
        .map(|(_, warning)| warning.to_owned())
        .chain(scope.unseen_fields.iter().map(|name| {
            format!(
                "--field names `{}`, but no line at the start of the logs has it.",
                printable(name.as_bytes())
            )
        }))
        .chain(skipped.empty_logs.iter().map(|name| format!("{name} holds no requests.")))
        .chain(counted.map(|(lines, what)| format!("{what}: {}.", count(lines))))
        .collect()
}
