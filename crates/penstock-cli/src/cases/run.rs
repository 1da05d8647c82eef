//! One case, step by step, on a limiter of its own.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use penstock::{Allowance, Explanation, Settlement};

use super::expectation::{describe, units_left};
use super::{Case, CaseStep, Sending};
use crate::config::Config;
use crate::numbers::{Millis, count};
use crate::trial::Trial;
use crate::trial::waiting::WaitingRequests;

/// The first step of a case that didn't get what it expects.
pub struct CaseFailure {
    /// Where the step starts in its file.
    pub offset: usize,
    pub problem: String,
    pub units_left: Vec<String>,
    pub method: Method,
    pub explanation: Explanation,
}

pub fn run(case: &Case, config: &Config) -> Result<Option<CaseFailure>> {
    let (trial, max_body) = (Trial::new(&config.policy)?, config.server.max_keyed_body);
    let held = WaitingRequests::new(trial.clock.clone());
    let mut run = Run { trial, max_body, held, in_flight: BTreeMap::new(), failure: None };
    for step in &case.steps {
        match step {
            CaseStep::Wait(length) => run.pass(*length),
            CaseStep::Send(sending) => run.send(sending)?,
        }
    }
    while run.failure.is_none() && !run.held.is_empty() {
        run.pass(Duration::from_secs(60));
    }
    Ok(run.failure)
}

struct Run<'c> {
    trial: Trial,
    max_body: usize,
    held: WaitingRequests<SentRequest<'c>>,
    /// By the time at which the application answers each.
    in_flight: BTreeMap<Millis, Vec<(Allowance, &'c Sending)>>,
    /// Nothing more is sent once there is one.
    failure: Option<CaseFailure>,
}

/// One of a step's requests, until the limiter has answered it.
struct SentRequest<'c> {
    sending: &'c Sending,
    nth: u32,
    explanation: Rc<Explanation>,
}

impl<'c> Run<'c> {
    fn send(&mut self, sending: &'c Sending) -> Result<()> {
        let request = sending.call.request().max_body(self.max_body);
        // Taken first, since the step itself may get its client banned.
        let explanation = Rc::new(self.trial.limiter.explain(&request));
        for nth in 1..=sending.times {
            if self.failure.is_some() {
                break;
            }
            let sent = SentRequest { sending, nth, explanation: Rc::clone(&explanation) };
            if let Some((sent, answer)) = self.held.admit(self.trial.resolve(&request)?, sent) {
                self.judge(&sent, answer);
            }
            self.pass(if nth < sending.times { sending.every } else { Duration::ZERO });
        }
        Ok(())
    }

    fn judge(&mut self, sent: &SentRequest<'c>, answer: Allowance) {
        let sending = sent.sending;
        if let Some(unmet) = sending.expectation.as_ref().filter(|it| !it.is_met_by(&answer)) {
            let which = match sending.times {
                1 => "it".to_owned(),
                times => format!("request {} of {}", count(sent.nth), count(times)),
            };
            self.failure.get_or_insert_with(|| CaseFailure {
                offset: sending.offset,
                problem: format!("expected {unmet}, but {which} was {}", describe(&answer)),
                units_left: units_left(&answer),
                method: sending.call.method.clone(),
                explanation: Explanation::clone(&sent.explanation),
            });
        }
        if answer.is_allowed() {
            let end = self.after(sending.lasts);
            self.in_flight.entry(end).or_default().push((answer, sending));
        }
    }

    /// Moves the clock on, and has the application and the limiter answer all that is due.
    fn pass(&mut self, length: Duration) {
        let until = self.after(length);
        loop {
            let next = self.in_flight.first_key_value().map_or(until, |(&end, _)| end.min(until));
            if let Some((sent, answer)) = self.held.next_by(next) {
                self.judge(&sent, answer);
                continue;
            }
            self.trial.clock.advance_to(next);
            let Some(due) = self.in_flight.remove(&next) else { return };
            for (mut allowance, sending) in due {
                let answered = Settlement::from(sending.upstream);
                let usage = sending.usage.iter();
                drop(allowance.settle(usage.fold(answered, |all, it| all.usage(&it.0, it.1))));
            }
        }
    }

    fn after(&self, length: Duration) -> Millis {
        self.trial.clock.unix_millis() + length.as_millis() as Millis
    }
}
