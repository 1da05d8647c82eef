//! One master: its queue, its breaker, and the task that keeps it connected.
//!
//! Jobs that arrive while one round is on the wire make up the next, so batches form under load
//! and a lone job waits for nothing.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::address::Address;
use super::session::Session;
use super::ticket::{Setback, Ticket};
use super::{Context, Failure};
use crate::store::StoreError;

/// Few enough that Redis runs a round in a small part of the default timeout.
const JOBS_PER_ROUND: usize = 512;
/// How long an idle connection goes unchecked.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
enum State {
    Starting,
    Up(MultiplexedConnection),
    /// The breaker is open: jobs fail at once, and only probes are sent.
    Down(StoreError),
}

/// Dropping it ends its task, once the queue is empty.
pub(super) struct Node {
    pub address: Address,
    queue: mpsc::UnboundedSender<Ticket>,
    state: watch::Receiver<State>,
}

impl Node {
    /// `slots` are some of those that it is thought to serve.
    pub(super) fn start(
        context: Arc<Context>,
        address: Address,
        slots: RangeInclusive<u16>,
    ) -> Self {
        let (queue, tickets) = mpsc::unbounded_channel();
        let (publisher, state) = watch::channel(State::Starting);
        let task = Task { tickets, state: publisher };
        let (probe_key, own_address) = (context.layout.probe(&slots), address.clone());
        tokio::spawn(async move { task.run(&context, &own_address, &probe_key).await });
        Self { address, queue, state }
    }

    /// Call it only on the store's own thread, where the breaker can't open halfway through.
    pub(super) fn submit(&self, ticket: Ticket) {
        match &*self.state.borrow() {
            State::Down(error) => ticket.set_back(unsent(error)),
            _ => drop(self.queue.send(ticket)),
        }
    }

    /// Waits for the first attempt to connect.
    pub(super) async fn connection(&self) -> Result<MultiplexedConnection, StoreError> {
        let mut state = self.state.clone();
        match state.wait_for(|state| !matches!(state, State::Starting)).await.as_deref() {
            Ok(State::Up(connection)) => Ok(connection.clone()),
            Ok(State::Down(error)) => Err(error.clone()),
            _ => Err(self.address.error("the store has shut down")),
        }
    }
}

fn unsent(error: &StoreError) -> Setback {
    Setback::Failed(Failure::Unsent(error.clone()))
}

struct Task {
    tickets: mpsc::UnboundedReceiver<Ticket>,
    state: watch::Sender<State>,
}

impl Task {
    async fn run(mut self, context: &Context, address: &Address, probe_key: &str) {
        let open = || Session::open(context, address, probe_key);
        let mut opened = open().await;
        loop {
            let since = Instant::now();
            let error = match opened {
                Ok(session) => match self.serve(session).await {
                    Ok(()) => return,
                    Err(error) => error,
                },
                Err(error) => error,
            };
            self.open_breaker(&error);
            context.health.begin_fault(&error);
            let reopen = async {
                // A connection that had served for a while may only have been cut.
                let mut pause = RECONNECT_INTERVAL.saturating_sub(since.elapsed());
                loop {
                    sleep(pause).await;
                    match open().await {
                        Ok(session) => return session,
                        Err(error) => self.state.send_replace(State::Down(error)),
                    };
                    pause = RECONNECT_INTERVAL;
                }
            };
            let reopened = tokio::select! {
                session = reopen => Some(session),
                () = self.state.closed() => None,
            };
            context.health.end_fault();
            let Some(session) = reopened else { return };
            opened = Ok(session);
        }
    }

    fn open_breaker(&mut self, error: &StoreError) {
        self.state.send_replace(State::Down(error.clone()));
        while let Ok(ticket) = self.tickets.try_recv() {
            ticket.set_back(unsent(error));
        }
    }

    /// Runs until the connection fails or the node is dropped.
    async fn serve(&mut self, mut session: Session<'_>) -> Result<(), StoreError> {
        self.state.send_replace(State::Up(session.connection.clone()));
        loop {
            let mut round = Vec::new();
            match timeout(PROBE_INTERVAL, self.tickets.recv_many(&mut round, JOBS_PER_ROUND)).await
            {
                Ok(0) => return Ok(()),
                Ok(_) => {
                    let now = Instant::now();
                    let is_overdue =
                        |ticket: &mut Ticket| ticket.deadline.is_some_and(|at| at <= now);
                    round.extract_if(.., is_overdue).for_each(|late| late.set_back(Setback::Again));
                    session.round(round).await?;
                }
                Err(_idle) => session.probe().await?,
            }
        }
    }
}
