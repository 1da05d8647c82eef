//! Hands a round's answers to their callers.
//!
//! Each wake from another thread is a system call. So of the callers on one thread only the first
//! is woken from here, and it wakes the others.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::store::charge::PerTier;
use crate::store::redis::script::{CounterReply, NoReply};

/// How long others wait for a caller that has stopped polling.
pub(super) const LONGEST_STALL: Duration = Duration::from_millis(2);

pub(crate) type Recipient = oneshot::Sender<Result<Delivery, NoReply>>;
type Undelivered = Vec<(Recipient, PerTier<CounterReply>)>;

pub(crate) struct Delivery {
    pub answers: PerTier<CounterReply>,
    _others: Option<DeliveryChain>,
}

/// Dropping any clone delivers them.
#[derive(Clone)]
struct DeliveryChain(Arc<Mutex<Undelivered>>);

impl Drop for DeliveryChain {
    fn drop(&mut self) {
        let others = std::mem::take(&mut *self.0.lock());
        for (recipient, answers) in others {
            let _nobody_waits = recipient.send(Ok(Delivery { answers, _others: None }));
        }
    }
}

#[derive(Default)]
pub(crate) struct Deliveries(Vec<(ThreadId, Undelivered)>);

impl Deliveries {
    pub(crate) fn add(
        &mut self,
        to: ThreadId,
        recipient: Recipient,
        answers: PerTier<CounterReply>,
    ) {
        match self.0.iter_mut().find(|(thread, _)| *thread == to) {
            Some((_, own)) => own.push((recipient, answers)),
            None => self.0.push((to, vec![(recipient, answers)])),
        }
    }

    pub(crate) fn send(self) {
        let mut relays = Vec::new();
        for (_, mut own) in self.0 {
            let (recipient, answers) = own.remove(0);
            let others = (!own.is_empty()).then(|| DeliveryChain(Arc::new(own.into())));
            relays.extend(others.clone());
            let _nobody_waits = recipient.send(Ok(Delivery { answers, _others: others }));
        }
        if !relays.is_empty() {
            // A first caller may have stopped polling.
            tokio::spawn(async move {
                sleep(LONGEST_STALL).await;
                drop(relays);
            });
        }
    }
}
