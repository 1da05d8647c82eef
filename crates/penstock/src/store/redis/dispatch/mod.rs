//! Takes each job to the master of its slot, in batches, and brings its answer back.

mod delivery;
pub(super) mod discovery;
pub(super) mod in_flight;
pub(super) mod job_handle;
mod job_queue;
mod master;
mod queued_job;
mod remote_clock;
pub(super) mod router;
pub(super) mod session;
mod sharding;
