//! Distance on loopback: a TCP relay that holds every byte for a while, in each direction.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::free_address;

/// Dropping it closes its listener. A connection lasts until either end closes it.
pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    one_way_micros: AtomicU64,
    /// Replies pass only on connections that were opened since this last changed.
    generation: AtomicU64,
    is_stopping: AtomicBool,
}

impl Relay {
    pub fn start(server: SocketAddr, round_trip: Duration) -> Self {
        let relay = Self { address: free_address(), shared: Arc::default() };
        relay.set_round_trip(round_trip);
        let (listener, shared) = (TcpListener::bind(relay.address).unwrap(), relay.shared.clone());
        thread::spawn(move || {
            let clients = listener.incoming().take_while(|_| !shared.is_stopping.load(Relaxed));
            for client in clients.flatten() {
                let _client_sees_a_close = join(&client, server, &shared);
            }
        });
        relay
    }

    /// Takes effect on the connections that are open, too.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.shared.one_way_micros.store(round_trip.as_micros() as u64 / 2, Relaxed);
    }

    /// From now on, the server's replies are lost on the connections that are open.
    pub fn lose_replies(&self) {
        self.shared.generation.fetch_add(1, Relaxed);
    }

    /// The value for `store.url`, where the server is a Redis.
    pub fn redis_url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

fn join(client: &TcpStream, server: SocketAddr, shared: &Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    let generation = shared.generation.load(Relaxed);
    for (from, to, generation) in [(client, &server, None), (&server, client, Some(generation))] {
        to.set_nodelay(true)?;
        carry(from.try_clone()?, to.try_clone()?, shared.clone(), generation);
    }
    Ok(())
}

fn carry(mut from: TcpStream, mut to: TcpStream, shared: Arc<Shared>, generation: Option<u64>) {
    let (queue, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if generation.is_some_and(|own| own != shared.generation.load(Relaxed)) {
                continue;
            }
            let due = Instant::now() + Duration::from_micros(shared.one_way_micros.load(Relaxed));
            let _other_end_left = queue.send((due, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        let _either_way = under_way.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Both)
    });
}
