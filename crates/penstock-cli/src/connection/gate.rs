//! Counts a listener's open connections, in all and by address.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ipnet::Ipv6Net;
use parking_lot::Mutex;

pub struct Gate {
    open_by_worker: Box<[AtomicUsize]>,
    open_by_address: Mutex<HashMap<IpAddr, usize>>,
    refused: AtomicU64,
}

impl Gate {
    pub fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            open_by_worker: (0..workers).map(|_| AtomicUsize::new(0)).collect(),
            open_by_address: Mutex::default(),
            refused: AtomicU64::new(0),
        })
    }

    pub fn open(&self) -> usize {
        self.open_by_worker.iter().map(|open| open.load(Relaxed)).sum()
    }

    pub fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }

    /// Gives a new connection to the worker that has fewest, unless `limit` are open.
    pub fn admit(self: &Arc<Self>, limit: usize) -> Option<Ticket> {
        if self.open() >= limit {
            self.refused.fetch_add(1, Relaxed);
            return None;
        }
        let workers = self.open_by_worker.iter().enumerate();
        let (worker, open) = workers.min_by_key(|(_, open)| open.load(Relaxed))?;
        open.fetch_add(1, Relaxed);
        Some(Ticket { gate: self.clone(), worker, address: None })
    }
}

/// One open connection.
pub struct Ticket {
    gate: Arc<Gate>,
    worker: usize,
    address: Option<IpAddr>,
}

impl Ticket {
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// Counts the connection against its address, unless that already has `limit` open.
    pub fn claim(&mut self, address: IpAddr, ipv6_prefix: u8, limit: usize) -> bool {
        let address = match address {
            IpAddr::V4(_) => address,
            IpAddr::V6(v6) => Ipv6Net::new(v6, ipv6_prefix).map_or(v6, |net| net.network()).into(),
        };
        let mut open_by_address = self.gate.open_by_address.lock();
        if open_by_address.get(&address).copied().unwrap_or(0) >= limit {
            self.gate.refused.fetch_add(1, Relaxed);
            return false;
        }
        *open_by_address.entry(address).or_default() += 1;
        self.address = Some(address);
        true
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(address) = self.address
            && let Entry::Occupied(mut open) = self.gate.open_by_address.lock().entry(address)
        {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
        self.gate.open_by_worker[self.worker].fetch_sub(1, Relaxed);
    }
}
