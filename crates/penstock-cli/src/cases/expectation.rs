//! What a step expects, and what to say where it gets something else.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use penstock::internal::format_duration;
use penstock::{Decision, Reason, TierDecision};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaseOutcome {
    Allowed,
    Exempt,
    Waited,
    ShadowRefused,
    Refused,
    Denied,
    Banned,
    BadKey,
}

pub const OUTCOMES: &[(&str, CaseOutcome)] = &[
    ("allowed", CaseOutcome::Allowed),
    ("exempt", CaseOutcome::Exempt),
    ("waited", CaseOutcome::Waited),
    ("shadow-refused", CaseOutcome::ShadowRefused),
    ("refused", CaseOutcome::Refused),
    ("denied", CaseOutcome::Denied),
    ("banned", CaseOutcome::Banned),
    ("bad-key", CaseOutcome::BadKey),
];

const RETRY: &str = "retry after";
const WAITED: &str = "having waited";

pub struct Expectation {
    pub outcome: CaseOutcome,
    /// Tiers that must be among those with no room, or the one that has banned the client.
    pub by: Vec<String>,
    pub retry_after: Option<Duration>,
    pub waited: Option<Duration>,
}

impl Expectation {
    pub fn is_met_by(&self, decision: &Decision) -> bool {
        let is_shadow = self.outcome == CaseOutcome::ShadowRefused;
        let full = match self.outcome {
            CaseOutcome::Banned => Vec::from_iter(decision.banned_by()),
            _ => without_room(decision, is_shadow),
        };
        let has_outcome = match self.outcome {
            CaseOutcome::Allowed => decision.is_allowed(),
            CaseOutcome::Exempt => decision.reason() == Reason::Exempt,
            CaseOutcome::Waited => decision.is_allowed() && !decision.waited().is_zero(),
            CaseOutcome::ShadowRefused => decision.is_allowed() && !full.is_empty(),
            CaseOutcome::Refused => decision.reason() == Reason::Refused,
            CaseOutcome::Denied => decision.reason() == Reason::Denied,
            CaseOutcome::Banned => decision.reason() == Reason::Banned,
            CaseOutcome::BadKey => decision.reason() == Reason::BadKey,
        };
        has_outcome
            && self.by.iter().all(|tier| full.contains(&tier.as_str()))
            && self.retry_after.is_none_or(|wait| decision.retry_after() == Some(wait))
            && self.waited.is_none_or(|wait| decision.waited() == wait)
    }
}

impl Display for Expectation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let word = OUTCOMES.iter().find(|(_, outcome)| *outcome == self.outcome);
        out.write_str(word.map_or("", |(word, _)| word))?;
        if !self.by.is_empty() {
            write!(out, " by {}", self.by.join(" and "))?;
        }
        write!(out, "{}{}", clause(RETRY, self.retry_after), clause(WAITED, self.waited))
    }
}

/// What became of a request, in the words of an expectation.
pub fn describe(decision: &Decision) -> String {
    let (refusing, shadows) = (without_room(decision, false), without_room(decision, true));
    let outcome = match decision.reason() {
        Reason::Refused => {
            let ban = decision.banned_by().map_or("", |_| ", which starts a ban");
            format!(
                "refused by {}{}{ban}",
                refusing.join(" and "),
                clause(RETRY, decision.retry_after())
            )
        }
        Reason::Banned => format!("banned by {}", decision.banned_by().unwrap_or("an operator")),
        Reason::Allowed if !shadows.is_empty() => {
            format!("allowed, and shadow-refused by {}", shadows.join(" and "))
        }
        reason => reason.name().replace('_', "-"),
    };
    outcome + &clause(WAITED, Some(decision.waited()).filter(|wait| !wait.is_zero()))
}

/// Such as `auth 0 of 10`, for each counter.
pub fn units_left(decision: &Decision) -> Vec<String> {
    let left = |tier: &TierDecision| {
        Some(format!("{} {} of {}", tier.name(), tier.remaining()?, tier.limit()))
    };
    decision.tiers().iter().filter_map(left).collect()
}

fn without_room(decision: &Decision, is_shadow: bool) -> Vec<&str> {
    let full = decision.tiers().iter().filter(|it| it.is_refused() && it.is_shadow() == is_shadow);
    let mut names: Vec<_> = full.map(TierDecision::name).collect();
    names.dedup();
    names
}

fn clause(lead: &str, wait: Option<Duration>) -> String {
    let words = |wait: Duration| format!(", {lead} {}", format_duration(wait.as_millis() as u64));
    wait.map(words).unwrap_or_default()
}
