//! One master: its queue, its breaker, and the task that keeps it connected.
//!
//! Jobs that arrive while rounds are on the wire make up the next, which follows them within a
//! small part of a round trip. So batches form under load, and a lone job waits for nothing.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::job_queue::{BatchLeader, JobQueue};
use super::queued_job::QueuedJob;
use super::session::RedisSession;
use crate::store::error::StoreError;
use crate::store::redis::connection::Address;
use crate::store::redis::context::RedisContext;
use crate::store::redis::script::{JobError, NoReply};

/// How long an idle connection goes unchecked. Some hosts bill each command.
const PROBE_INTERVAL: Duration = Duration::from_secs(300);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
enum Breaker {
    Starting,
    Up,
    /// The breaker is open: jobs fail at once, and only probes are sent.
    Down(StoreError),
}

/// Dropping it ends its task, once the queue is empty.
pub(crate) struct Master {
    pub address: Address,
    queue: Arc<JobQueue>,
    state: watch::Receiver<Breaker>,
}

impl Master {
    /// `slots` are some of those that it is thought to serve.
    pub(crate) fn start(
        context: Arc<RedisContext>,
        address: Address,
        slots: RangeInclusive<u16>,
    ) -> Self {
        let (queue, is_cluster) = (Arc::<JobQueue>::default(), context.is_cluster());
        let (publisher, state) = watch::channel(Breaker::Starting);
        let task = MasterTask { queue: queue.clone(), state: publisher.clone() };
        let (probe_key, own_address) = (context.layout.probe(&slots), address.clone());
        let running = async move { task.run(&context, &own_address, &probe_key).await };
        if is_cluster {
            let address = address.clone();
            on_own_thread(running, move |error| {
                let error = address.error(format!("no thread for it: {error}"));
                publisher.send_replace(Breaker::Down(error));
            });
        } else {
            tokio::spawn(running);
        }
        Self { address, queue, state }
    }

    pub(super) fn submit(&self, queued: QueuedJob) -> Option<BatchLeader> {
        // While this is borrowed, the breaker can't open.
        match &*self.state.borrow() {
            Breaker::Down(error) => queued.hand_back(unsent(error)),
            _ => return self.queue.push(queued),
        }
        None
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(*self.state.borrow(), Breaker::Down(_))
    }

    /// Waits for the first attempt to connect.
    pub(crate) async fn tried(&self) {
        let mut state = self.state.clone();
        let _or_shut_down =
            state.wait_for(|state| !matches!(state, Breaker::Starting)).await.map(drop);
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        self.queue.close();
    }
}

/// A thread does less for a job than its Redis does, but could not keep up with many of them.
fn on_own_thread(
    work: impl Future<Output = ()> + Send + 'static,
    fail: impl FnOnce(std::io::Error) + Clone + Send + 'static,
) {
    let fail_to_spawn = fail.clone();
    let run = move || match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(work),
        Err(error) => fail(error),
    };
    if let Err(error) = std::thread::Builder::new().name("penstock-master".to_owned()).spawn(run) {
        fail_to_spawn(error);
    }
}

fn unsent(error: &StoreError) -> NoReply {
    NoReply::Failed(JobError::Unsent(error.clone()))
}

enum SessionEnd {
    Dropped,
    CutWhileIdle,
}

struct MasterTask {
    queue: Arc<JobQueue>,
    state: watch::Sender<Breaker>,
}

impl MasterTask {
    async fn run(mut self, context: &RedisContext, address: &Address, probe_key: &str) {
        let open = || RedisSession::open(context, address, probe_key);
        let mut opened = open().await;
        loop {
            let since = Instant::now();
            let (error, failed) = match opened {
                Ok(mut session) => match self.serve(context, &mut session).await {
                    Ok(SessionEnd::Dropped) => return,
                    // Nothing was lost, so jobs wait for the next connection as they do at a start.
                    Ok(SessionEnd::CutWhileIdle) => {
                        self.state.send_replace(Breaker::Starting);
                        context.distance.forget();
                        sleep(RECONNECT_INTERVAL.saturating_sub(since.elapsed())).await;
                        opened = open().await;
                        continue;
                    }
                    Err(error) => (error, Some(session)),
                },
                Err(error) => (error, None),
            };
            self.open_breaker(&error);
            context.health.begin_fault(&error);
            // After a server's error, the rounds behind it still have their answers coming.
            if let Some(mut session) = failed {
                while !session.flight().is_empty() {
                    let _told_already = session.receive().await;
                }
            }
            let reopen = async {
                // A connection that had served for a while may only have been cut.
                let mut pause = RECONNECT_INTERVAL.saturating_sub(since.elapsed());
                loop {
                    sleep(pause).await;
                    match open().await {
                        Ok(session) => return session,
                        Err(error) => self.state.send_replace(Breaker::Down(error)),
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
        self.state.send_replace(Breaker::Down(error.clone()));
        self.queue.take_all().into_iter().for_each(|queued| queued.hand_back(unsent(error)));
    }

    /// Runs until the connection fails or the master is dropped.
    async fn serve(
        &mut self,
        context: &RedisContext,
        session: &mut RedisSession<'_>,
    ) -> Result<SessionEnd, StoreError> {
        self.state.send_replace(Breaker::Up);
        loop {
            let waiting = timeout(PROBE_INTERVAL, self.queue.next_round());
            let received = tokio::select! {
                biased;
                () = session.connection.cut() => return Ok(SessionEnd::CutWhileIdle),
                received = waiting => received.ok(),
                () = context.health.silence.notified() => None,
            };
            match received {
                Some(None) => return Ok(SessionEnd::Dropped),
                Some(Some(round)) => self.work(session, round).await?,
                None => match session.probe().await {
                    Err(_) if session.connection.is_cut() => return Ok(SessionEnd::CutWhileIdle),
                    probed => probed?,
                },
            }
        }
    }

    /// Sends these jobs and those that follow, until nothing is in flight.
    async fn work(
        &mut self,
        session: &mut RedisSession<'_>,
        mut round: Vec<QueuedJob>,
    ) -> Result<(), StoreError> {
        loop {
            let now = Instant::now();
            let is_overdue = |queued: &mut QueuedJob| queued.deadline.is_some_and(|at| at <= now);
            round.extract_if(.., is_overdue).for_each(|late| late.hand_back(NoReply::Again));
            session.send(std::mem::take(&mut round));
            let Some(departure) = session.next_departure() else { return Ok(()) };
            let has_room = !session.flight().is_full();
            let next = async {
                if departure > now && !self.queue.has_full_round() {
                    sleep_until(departure).await;
                }
                self.queue.next_round().await
            };
            tokio::select! {
                biased;
                received = session.receive() => received?,
                Some(jobs) = next, if has_room => round = jobs,
            }
        }
    }
}
