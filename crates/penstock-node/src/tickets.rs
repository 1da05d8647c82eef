//! The allowances that JavaScript holds by number, until it hands them back.
//!
//! They belong to the thread and not to one limiter, since a decision may build on another's.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::time::Instant;

use foldhash::HashMap;
use http::Method;
use penstock::Allowance;

pub struct Held {
    pub allowance: Allowance,
    /// Of an HTTP request that is timed: its method, and when it came.
    pub request: Option<(Method, Instant)>,
}

#[derive(Default)]
struct Table(HashMap<u32, Held>);

/// Settling uses thread-locals, which a thread that is ending may have lost already.
impl Drop for Table {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            let left = ManuallyDrop::new(std::mem::take(&mut self.0));
            let settle = move || drop(ManuallyDrop::into_inner(left));
            let _or_stay_spent = std::thread::Builder::new().spawn(settle);
        }
    }
}

thread_local! {
    static HELD: RefCell<Table> = RefCell::default();
    static LAST_TICKET: Cell<u32> = const { Cell::new(0) };
}

/// Never 0, and small enough for V8 to keep unboxed.
pub fn unused_number<T>(last: &Cell<u32>, used: &HashMap<u32, T>) -> u32 {
    loop {
        last.set(last.get() % (1 << 30) + 1);
        if !used.contains_key(&last.get()) {
            return last.get();
        }
    }
}

/// The next ticket, for [`hold_as`].
pub fn unused() -> u32 {
    HELD.with_borrow(|all| LAST_TICKET.with(|last| unused_number(last, &all.0)))
}

pub fn hold_as(ticket: u32, held: Held) {
    HELD.with_borrow_mut(|all| all.0.insert(ticket, held));
}

pub fn with<T>(ticket: u32, work: impl FnOnce(&mut Allowance) -> T) -> Option<T> {
    HELD.with_borrow_mut(|all| all.0.get_mut(&ticket).map(|held| work(&mut held.allowance)))
}

pub fn take(ticket: u32) -> Option<Held> {
    HELD.with_borrow_mut(|all| all.0.remove(&ticket))
}
