//! A connection to the master that holds the controls.
//!
//! It is apart from the one that decides, whose breaker is open while a full Redis can still be read.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, RedisResult, Script};
use tokio::time::{Instant, sleep};

use super::format::Row;
use crate::store::error::StoreError;
use crate::store::redis::connection::{Address, RedisConnection};
use crate::store::redis::context::RedisContext;
use crate::store::redis::worker::Worker;

const LEAST_PATIENCE: Duration = Duration::from_secs(2);
/// While the controls' slot moves, and between looks at who owns it.
const PAUSE: Duration = Duration::from_millis(200);
/// Few enough that Redis's other clients never wait long behind a script.
pub(super) const ROWS_PER_CALL: usize = 250;

static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("../lua/controls.lua")));
const SCRIPT_KEYS: [&str; 7] =
    ["entries", "ends", "log", "covers", "restored", "restorer", "automatic"];

pub(in crate::store::redis) struct ControlLink {
    pub worker: Arc<Worker>,
    open: Mutex<Option<(Address, RedisConnection)>>,
}

impl ControlLink {
    pub(super) fn new(worker: Arc<Worker>) -> Self {
        Self { worker, open: Mutex::default() }
    }

    pub(in crate::store::redis) fn context(&self) -> &RedisContext {
        self.worker.context()
    }

    pub(in crate::store::redis) fn key(&self, name: &str) -> String {
        self.context().layout.controls(&format!("v1:{name}"))
    }

    /// A command whose first argument is the key of this name.
    pub(in crate::store::redis) fn on(&self, command: &str, name: &str) -> Cmd {
        let mut command = redis::cmd(command);
        command.arg(self.key(name));
        command
    }

    pub(in crate::store::redis) async fn query<T: FromRedisValue>(
        &self,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        self.exchange(Duration::ZERO, |mut it| async move { command.query_async(&mut it).await })
            .await
    }

    /// Runs a command that may block for `length`, unless another master takes over meanwhile.
    pub(super) async fn block_on(&self, command: &Cmd, length: Duration) -> Result<(), StoreError> {
        let master = self.worker.router.master_of_controls()?;
        let is_master = || self.worker.router.master_of_controls().is_ok_and(|now| now == master);
        let replaced = async {
            while is_master() {
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            done = self.exchange(length, |mut it| async move { command.exec_async(&mut it).await }) => done,
            () = replaced => {
                self.open.lock().take();
                Ok(())
            }
        }
    }

    /// Runs one of the operations of `controls.lua`.
    pub(super) async fn write<T: FromRedisValue>(
        &self,
        operation: &str,
        argument: u64,
        rows: &[Row],
    ) -> Result<T, StoreError> {
        let mut script = SCRIPT.key(&SCRIPT_KEYS.map(|name| self.key(name)));
        let script = &*script.arg(operation).arg(argument).arg(rows);
        self.exchange(Duration::ZERO, |mut it| async move { script.invoke_async(&mut it).await })
            .await
    }

    pub(in crate::store::redis) async fn exchange<T, F: Future<Output = RedisResult<T>>>(
        &self,
        blocks_for: Duration,
        run: impl Fn(RedisConnection) -> F,
    ) -> Result<T, StoreError> {
        let patience = self.context().patience().max(LEAST_PATIENCE);
        let (give_up, doubt) = (Instant::now() + patience, &self.context().health.doubt);
        loop {
            let address = self.worker.router.master_of_controls()?;
            let attempt = async {
                match run(self.connection(&address).await?).await {
                    Err(refusal) if refusal.code().is_some() => Ok(Err(refusal)),
                    result => result.map(Ok),
                }
            };
            let refusal = match address.within(patience + blocks_for, attempt).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(refusal)) => refusal,
                Err(broken) => {
                    self.open.lock().take();
                    doubt.notify_one();
                    self.context().health.silence.notify_waiters();
                    return Err(broken);
                }
            };
            // Its name may lead to the new master by now.
            if refusal.code() == Some("READONLY") {
                self.open.lock().take();
            } else if !refusal.is_cluster_error() {
                return Err(address.error(refusal));
            }
            doubt.notify_one();
            if Instant::now() + PAUSE >= give_up {
                return Err(address.error(refusal));
            }
            sleep(PAUSE).await;
        }
    }

    async fn connection(&self, address: &Address) -> RedisResult<RedisConnection> {
        let open = self.open.lock().clone();
        if let Some((_, connection)) = open.filter(|(at, it)| at == address && !it.is_cut()) {
            return Ok(connection);
        }
        let target = &self.context().target;
        let connection = target.connect(address, &target.login).await?;
        *self.open.lock() = Some((address.clone(), connection.clone()));
        Ok(connection)
    }
}
