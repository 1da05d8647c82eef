//! Merges logs into one stream in order of time.
//!
//! A line that comes too late for its place can't be decided at the clock's present: a log
//! appended to a newer one would then be one huge burst. It goes to a further *lane*, which is
//! ordered in the same way and replayed on a clock and counters of its own.

mod relay;
mod reorder;
mod spill;
#[cfg(test)]
mod tests;
mod watermark;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anyhow::{Result, ensure};

use super::entry::Entry;
use super::log::Parser;
use super::source::{Intake, LogFile};
use crate::numbers::Millis;
use relay::relay;
use reorder::{Backlog, Reorder};
use watermark::Watermark;

/// How far a line may lag behind the lines before it.
const DISORDER: Millis = 5 * 60 * 1000;
const MOST_LANES: usize = 100;

/// Hands every usable line to `take`. Within a lane, time never goes back.
pub fn merge(
    sources: Vec<LogFile>,
    mut parser: Parser,
    take: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<Intake> {
    relay(move |send| read_in_order(sources, &mut parser, send), take)
}

fn read_in_order(
    mut sources: Vec<LogFile>,
    parser: &mut Parser,
    mut send: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Intake> {
    // Ties must not depend on the order of the arguments.
    sources.sort_by(|one, other| one.name.cmp(&other.name));
    let mut watermarks: Vec<_> =
        sources.iter().map(|source| Watermark::at(source.earliest)).collect();
    let mut turns: BinaryHeap<_> =
        watermarks.iter().map(Watermark::time).zip(0..).map(Reverse).collect();
    let (mut reorder, mut lanes, mut intake) = (Reorder::default(), Vec::new(), Intake::default());

    while let Some(mut hindmost) = turns.peek_mut() {
        let Reverse((watermark, index)): Reverse<(Millis, usize)> = *hindmost;
        let take_in = |entry: &Entry<'_>| (entry.time, hold(entry, &mut lanes, &mut reorder));
        let Some((time, lane)) = sources[index].next(parser, &mut intake, take_in)? else {
            PeekMut::pop(hindmost);
            continue;
        };
        let (lane, settled) = (lane?, watermark.min(time).saturating_sub(DISORDER));
        reorder.release(&mut lanes[lane], settled, &mut send)?;
        watermarks[index].observe(time);
        *hindmost = Reverse((watermarks[index].time(), index));
    }
    for lane in &mut lanes {
        reorder.release(lane, Millis::MAX, &mut send)?;
    }
    intake.skipped.ensure_any_used(sources.len())?;
    Ok(intake)
}

/// Puts an entry in the first lane that has not passed its time.
fn hold(entry: &Entry<'_>, lanes: &mut Vec<Backlog>, reorder: &mut Reorder) -> Result<usize> {
    let lane = lanes.iter().position(|lane| lane.accepts(entry.time)).unwrap_or(lanes.len());
    if lane == lanes.len() {
        ensure!(
            lane < MOST_LANES,
            "the log jumps back in time more than {MOST_LANES} times; give its files one by one, or sort it"
        );
        lanes.push(Backlog::default());
    }
    reorder.push(&mut lanes[lane], &Entry { lane: lane as u8, ..*entry })?;
    Ok(lane)
}
