//! Requests that are all in flight at once.

use std::sync::{Arc, RwLock};
use std::thread;

use testkit::{Launch, Reply, Request, Upstream, wait_until};

use crate::store::Proxy;

/// A proxy whose application can hold its answers back.
pub struct Held {
    pub proxy: Proxy,
    gate: Arc<RwLock<()>>,
}

impl Held {
    /// The application answers 401 where the body has the word `wrong`, and else 200.
    pub fn start(launch: Launch) -> Self {
        let gate = Arc::new(RwLock::new(()));
        let passage = gate.clone();
        let application = Upstream::replying(move |request| {
            drop(passage.read());
            let is_wrong = String::from_utf8_lossy(&request.body).contains("wrong");
            Reply::new(if is_wrong { 401 } else { 200 })
        });
        Self { proxy: Proxy::start(launch, application), gate }
    }

    /// The sorted statuses. The application answers none until each is refused or has reached it.
    pub fn at_once(&self, requests: &[Request]) -> Vec<u16> {
        let (address, application) = (self.proxy.address, &self.proxy.application);
        thread::scope(|scope| {
            let (closed, before) = (self.gate.write().unwrap(), application.count());
            let clients: Vec<_> =
                requests.iter().map(|request| scope.spawn(move || request.send(address))).collect();
            wait_until("every request to be decided", || {
                let refused = clients.iter().filter(|client| client.is_finished()).count();
                refused + application.count() - before == requests.len()
            });
            drop(closed);
            let mut statuses: Vec<_> =
                clients.into_iter().map(|client| client.join().unwrap().status).collect();
            statuses.sort_unstable();
            statuses
        })
    }
}
