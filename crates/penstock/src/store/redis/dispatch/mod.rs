//! Takes each job to the master of its slot, in batches, and brings its answer back.

mod delivery;
mod discovery;
mod in_flight;
mod job_handle;
mod job_queue;
mod master;
mod queued_job;
mod remote_clock;
mod router;
mod session;
mod sharding;

pub(super) use self::discovery::Discovery;
pub(super) use self::in_flight::JOBS_PER_ROUND;
pub(super) use self::job_handle::JobHandle;
pub(super) use self::router::Router;
pub(super) use self::session::RedisSession;
