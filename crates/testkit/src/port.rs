//! Ports that no other test, thread or process is given.
//!
//! Asking the kernel for port 0 and closing the socket would race: it may hand the port out again
//! before the server binds it. So ports come from below the ephemeral range, in blocks that a
//! process claims with a file lock until it exits.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Mutex;

use socket2::{Domain, Socket, Type};

const FIRST_PORT: u16 = 12_000;
const BLOCK_SIZE: u16 = 100;
const BLOCKS: u16 = 200;

struct Claims {
    locks: Vec<File>,
    unused: Range<u16>,
}

static CLAIMS: Mutex<Claims> = Mutex::new(Claims { locks: Vec::new(), unused: 0..0 });

/// A port on which nothing listens. It is never returned twice.
pub fn free_port() -> u16 {
    let mut claims = CLAIMS.lock().unwrap();
    loop {
        if let Some(port) = claims.unused.find(|&port| can_bind(port)) {
            return port;
        }
        let (lock, block) = claim_block();
        claims.locks.push(lock);
        claims.unused = block;
    }
}

/// [`free_port`] on 127.0.0.1.
pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}

fn claim_block() -> (File, Range<u16>) {
    let offset = fastrand::u16(..BLOCKS);
    (0..BLOCKS)
        .find_map(|step| {
            let first = FIRST_PORT + (offset + step) % BLOCKS * BLOCK_SIZE;
            let path = std::env::temp_dir().join(format!("penstock-ports-{first}.lock"));
            let lock = File::create(path).ok()?;
            lock.try_lock().ok()?;
            Some((lock, first..first + BLOCK_SIZE))
        })
        .expect("every block of test ports is claimed")
}

/// Binds without listening, so that a copy in a child being forked can't keep the port busy.
fn can_bind(port: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).is_ok()
}
