//! Opens a TCP connection to whichever of a name's addresses answers first (RFC 8305).
//!
//! hyper-util's connector races only IPv4 against IPv6. Within a family it shares the timeout out,
//! so every new connection would wait seconds for a dead first address.

use std::io::{self, ErrorKind};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;

/// How long an address has to itself before the next is tried beside it.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// A name is looked up anew each time.
pub async fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut addresses: Vec<_> = lookup_host((host, port)).await?.collect();
    // A whole family may be out of reach, so the other gets the second place.
    if let Some(other) = addresses.iter().position(|it| it.is_ipv4() != addresses[0].is_ipv4()) {
        addresses[1..=other].rotate_right(1);
    }
    let mut addresses = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut last_error = ErrorKind::NotFound.into();
    let stream = loop {
        attempts.extend(addresses.next().map(TcpStream::connect));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => break stream,
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = sleep(ATTEMPT_DELAY), if addresses.len() > 0 => {}
        }
    };
    stream.set_nodelay(true)?;
    // A stream may be quiet for ever, so only probes can tell that its source has vanished.
    SockRef::from(&stream)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    Ok(stream)
}
