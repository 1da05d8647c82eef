//! One connection to one server.

mod address;
mod target;
mod tls;
mod url_options;
mod verifier;

use std::io;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{
    AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, RedisError, RedisFuture,
    RedisResult, Value,
};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::watch;

pub(super) use self::address::Address;
pub(super) use self::target::{RedisLogin, RedisTarget, Topology};

/// Well within the time after which load balancers and NAT gateways forget a quiet connection.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// It closes with its last clone, even while replies are awaited.
#[derive(Clone)]
pub(super) struct RedisConnection {
    commands: MultiplexedConnection,
    /// Its sender lives as long as the socket.
    open: watch::Receiver<()>,
}

impl RedisConnection {
    /// Waits until the server, or something on the way, has ended it.
    pub(super) async fn cut(&mut self) {
        let _never_sent = self.open.changed().await;
    }

    pub(super) fn is_cut(&self) -> bool {
        self.open.has_changed().is_err()
    }

    /// Gives each command's reply, a server's error being one.
    pub(super) async fn send_packed_commands(
        &mut self,
        pipeline: &Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.commands.send_packed_commands(pipeline, offset, count).await
    }
}

impl ConnectionLike for RedisConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.commands.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.commands.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.commands.get_db()
    }
}

impl RedisTarget {
    /// Sets no time limit, on the handshake or on later commands: callers have their own.
    pub(super) async fn connect(
        &self,
        address: &Address,
        login: &RedisLogin,
    ) -> RedisResult<RedisConnection> {
        let socket = self.dial(address).await?;
        let mut connection = match &self.tls {
            Some(tls) => drive(tls.secure(&address.host, socket).await?).await?,
            None => drive(socket).await?,
        };
        log_in(&mut connection, login).await.map_err(|error| self.explain_greeting(error))?;
        Ok(connection)
    }

    /// Races the name's addresses, since a whole family may be out of reach.
    async fn dial(&self, Address { host, port }: &Address) -> io::Result<TcpStream> {
        let attempts: Vec<_> = (lookup_host((host.as_str(), *port)).await?)
            .filter(|address| self.only_ipv6.is_none_or(|wanted| address.is_ipv6() == wanted))
            .map(|address| Box::pin(TcpStream::connect(address)))
            .collect();
        if attempts.is_empty() {
            return Err(io::Error::other("it has no address in the ?family of store.url"));
        }
        let (socket, _) = select_ok(attempts).await?;
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok(socket)
    }

    /// A server that wants TLS, or a client certificate, says so only by hanging up.
    pub(super) fn explain_greeting(&self, error: RedisError) -> RedisError {
        let fix = match &self.tls {
            _ if !error.is_io_error() => return error,
            Some(_) => "if it wants a client certificate, check store.tls_cert and store.tls_key",
            None => "if it wants TLS, start store.url with rediss",
        };
        io::Error::other(format!("{error}; {fix}")).into()
    }
}

async fn drive(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> RedisResult<RedisConnection> {
    let session = RedisConnectionInfo::default().set_skip_set_lib_name();
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let (commands, driver) =
        MultiplexedConnection::new_with_config(&session, stream, config).await?;
    let (held, open) = watch::channel(());
    tokio::spawn(async move {
        tokio::select! {
            () = driver => {}
            () = held.closed() => {}
        }
    });
    Ok(RedisConnection { commands, open })
}

/// The crate's own login would hide Redis's reason for refusing one.
async fn log_in(connection: &mut RedisConnection, login: &RedisLogin) -> RedisResult<()> {
    if login.is_given() {
        // A `nopass` user takes any password.
        let password = login.password.as_deref().unwrap_or_default();
        let mut auth = redis::cmd("AUTH");
        let answer = auth.arg(&login.username).arg(password).exec_async(connection).await;
        answer.map_err(|error| without_password(error, password))?;
    }
    if login.database != 0 {
        redis::cmd("SELECT").arg(login.database).exec_async(connection).await?;
    }
    Ok(())
}

/// A server that doesn't know a command quotes its arguments.
fn without_password(error: RedisError, password: &str) -> RedisError {
    let text = error.to_string();
    let is_quoted =
        text.contains("unknown command") || password.len() > 5 && text.contains(password);
    if is_quoted {
        (redis::ErrorKind::AuthenticationFailed, "AUTH was refused").into()
    } else {
        error
    }
}
