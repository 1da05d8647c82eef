//! The engine as a Node addon. It only converts: `node/src` is its one caller, and checks the
//! application's arguments first.
//!
//! Results cross as text, since V8 parses that faster than Node-API builds objects. A method
//! that may have to wait returns the number of a task in its place: see `scheduler`.

mod account;
mod call;
mod decided;
mod decider;
mod engine;
mod events;
mod incoming;
mod lines;
mod packet;
mod policy;
mod process;
mod reply;
mod scheduler;
mod tickets;

pub use account::Account;
pub use engine::Engine;
pub use events::Listening;
pub use lines::header_name;
pub use policy::schema;
pub use scheduler::Scheduler;
