//! Polling with a deadline, for events whose clock is not ours.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. Generous, since only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `attempt` gives a value. `what` completes the sentence "gave up waiting for …".
#[track_caller]
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match poll(PATIENCE, attempt) {
        Some(value) => value,
        None => panic!("gave up waiting for {what}"),
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

pub(crate) fn poll<T>(patience: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + patience;
    let mut pause = Duration::from_millis(2);
    loop {
        let value = attempt();
        if value.is_some() || Instant::now() > deadline {
            return value;
        }
        sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}
