//! The rounds that are on one connection's wire, and when the next may follow them.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use redis::{Pipeline, RedisResult, Value};
use tokio::time::{Instant, timeout_at};

use crate::store::redis::connection::RedisConnection;

/// Few enough that Redis runs a round in a small part of the timeout.
pub(crate) const JOBS_PER_ROUND: usize = 512;
const MOST_ROUNDS: usize = 32;
/// Rounds that are not full leave so many times in a round trip. A job waits for one such gap at
/// most, and batches still form.
const ROUNDS_PER_TRIP: u32 = 16;
/// A Redis nearby has answered by then, so its batches are as large as they can be.
const LEAST_GAP: Duration = Duration::from_micros(250);

/// Each round carries a `T`, which comes back with its replies.
pub(crate) struct RoundsInFlight<T> {
    /// Oldest first, each with when it was sent.
    rounds: VecDeque<(T, Instant)>,
    replies: FuturesOrdered<BoxFuture<'static, RedisResult<Vec<Value>>>>,
    last_reply: Instant,
}

/// A round that is no longer on the wire.
pub(crate) struct FinishedRound<T> {
    pub payload: T,
    pub sent: Instant,
    /// `None` where the server stayed silent.
    pub replies: Option<RedisResult<Vec<Value>>>,
}

impl<T> RoundsInFlight<T> {
    pub(crate) fn new() -> Self {
        Self { rounds: VecDeque::new(), replies: FuturesOrdered::new(), last_reply: Instant::now() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rounds.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.rounds.len() >= MOST_ROUNDS
    }

    /// When a round that is not full may leave, unless that is at once.
    pub(super) fn next_departure(&self, round_trip: Duration) -> Option<Instant> {
        self.rounds.back().map(|(_, sent)| *sent + LEAST_GAP.max(round_trip / ROUNDS_PER_TRIP))
    }

    /// The round is written once [`Self::next_finished`] is polled, behind those before it.
    pub(super) fn launch(
        &mut self,
        mut connection: RedisConnection,
        pipeline: Pipeline,
        payload: T,
    ) {
        self.rounds.push_back((payload, Instant::now()));
        self.replies.push_back(Box::pin(async move {
            connection.send_packed_commands(&pipeline, 0, pipeline.len()).await
        }));
    }

    /// Waits for the oldest round, or until the server has been silent for `silence`: one that is
    /// working through a backlog is not down. Cancelling it loses nothing.
    pub(super) async fn next_finished(&mut self, silence: Duration) -> Option<FinishedRound<T>> {
        let since = self.last_reply.max(self.rounds.front()?.1);
        let replies = timeout_at(since + silence, self.replies.next()).await.ok().flatten();
        self.last_reply = Instant::now();
        self.rounds.pop_front().map(|(payload, sent)| FinishedRound { payload, sent, replies })
    }

    /// Stops waiting for the rounds that are left.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = T> {
        self.replies = FuturesOrdered::new();
        self.rounds.drain(..).map(|(payload, _)| payload)
    }
}
