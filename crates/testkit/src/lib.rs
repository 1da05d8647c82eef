//! Starts real servers on free loopback ports for Penstock's tests and benchmarks.
//!
//! Everything here blocks, panics with the cause when it fails, and cleans up on drop.

mod certificates;
mod client;
mod gateways;
pub mod manual;
mod penstock;
mod port;
mod process;
mod redis;
mod relay;
mod tool;
mod upstream;
mod wait;
mod wire;

pub use self::redis::{HOST_PASSWORD, HostRules, Redis, RedisHost, RedisServer, Shards};
pub use certificates::{Authority, Certificate};
pub use client::{Connection, Request, Response};
pub use gateways::Gateway;
pub use penstock::{Launch, Penstock, penstock};
pub use port::{free_address, free_port};
pub use process::{Output, Process, Signal, memory_of, run};
pub use relay::Relay;
pub use tool::{node, python, repository, tool, tool_path};
pub use upstream::{Received, Reply, Upstream};
pub use wait::{PATIENCE, wait_for, wait_until};
