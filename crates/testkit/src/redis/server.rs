//! One `redis-server` process.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{PATIENCE, Process, Signal, free_port, tool, wait_until};

/// Names another program to test against, such as `valkey-server`.
const PROGRAM_VARIABLE: &str = "PENSTOCK_TEST_REDIS";

/// A server that keeps nothing on disk unless it is told to.
pub struct RedisServer {
    pub port: u16,
    process: Option<Process>,
    is_sentinel: bool,
    folder: TempDir,
}

impl RedisServer {
    /// `config` holds further lines of `redis.conf`.
    pub(super) fn start(config: &str) -> Self {
        let ephemeral = "save \"\"\nrepl-diskless-sync-delay 0";
        Self::launch(&format!("{ephemeral}\n{config}"), false)
    }

    pub(super) fn start_sentinel(config: &str) -> Self {
        Self::launch(config, true)
    }

    fn launch(config: &str, is_sentinel: bool) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let config = format!("bind 127.0.0.1\nport {port}\n{config}\n");
        fs::write(folder.path().join("redis.conf"), config).unwrap();
        let mut server = Self { port, process: None, is_sentinel, folder };
        server.restart();
        server
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    #[track_caller]
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("the server was killed")
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.kill();
        let program = std::env::var(PROGRAM_VARIABLE).unwrap_or_else(|_| "redis-server".into());
        let mut command = tool(&program);
        command.current_dir(&self.folder).arg("./redis.conf");
        command.args(self.is_sentinel.then_some("--sentinel"));
        self.process = Some(Process::serve(&mut command, self.address()));
    }

    /// Stops the process where it stands. Its sockets stay open.
    pub fn freeze(&self) {
        self.process().signal(Signal::STOP);
        let status = format!("/proc/{}/status", self.process().id());
        let has_stopped = || fs::read_to_string(&status).map_or(true, |s| s.contains("(stopped)"));
        wait_until("Redis to stop", has_stopped);
    }

    pub fn thaw(&self) {
        self.process().signal(Signal::CONT);
    }

    pub fn connect(&self) -> RedisResult<redis::Connection> {
        let client = redis::Client::open(format!("redis://{}", self.address()))?;
        let connection = client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    /// Sends a command whose words are separated by spaces.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("`{command}` failed: {error}"),
        }
    }

    pub fn try_query<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        let words: Vec<_> = command.split(' ').collect();
        redis::Cmd::new().arg(words).query(&mut self.connect()?)
    }

    /// Like [`Self::query`], where the reply is of no interest.
    #[track_caller]
    pub fn run(&self, command: &str) {
        self.query::<redis::Value>(command);
    }

    /// One field of `INFO`, or the empty string.
    pub fn info(&self, field: &str) -> String {
        let info: String = self.query("INFO everything");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().to_owned()
    }

    pub fn is_master(&self) -> bool {
        self.process.is_some() && self.info("role") == "master"
    }

    pub(super) fn wait_until_in_sync(&self) {
        wait_until("a replica to sync", || self.info("master_link_status") == "up");
    }
}
