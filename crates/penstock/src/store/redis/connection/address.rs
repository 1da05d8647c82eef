//! One server's address, and errors that name it.

use std::fmt;
use std::time::Duration;

use redis::RedisResult;

use crate::store::error::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

impl Address {
    /// A node that this one names. In a cluster, an empty host means "the same as mine".
    pub(crate) fn neighbour(&self, host: &str, port: u16) -> Self {
        Self { host: if host.is_empty() { &self.host } else { host }.to_owned(), port }
    }

    /// The `HOST:PORT` of a redirection, where an IPv6 host has no brackets.
    pub(crate) fn peer(&self, text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(self.neighbour(host, port.parse().ok()?))
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> StoreError {
        StoreError(format!("Redis at {self}: {cause}"))
    }

    pub(crate) fn silent_for(&self, limit: Duration) -> StoreError {
        self.error(format_args!("no reply within {} ms", limit.as_millis()))
    }

    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, StoreError> {
        match tokio::time::timeout(limit, exchange).await {
            Ok(result) => result.map_err(|error| self.error(error)),
            Err(_) => Err(self.silent_for(limit)),
        }
    }
}
