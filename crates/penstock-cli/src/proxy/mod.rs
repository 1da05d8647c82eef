//! The reverse proxy: the library's layer around a service that forwards.
//!
//! A request is checked and tidied (`admission`), judged by the layer, given its forwarding
//! headers (`headers`) and exchanged (`forward`) over a `link` from this worker's `pool`.

mod access_log;
mod admission;
mod download;
mod forward;
mod headers;
mod link;
mod pool;
mod problem;
mod session;
mod site;
mod tunnel;
mod upload;
mod upstream;
mod wire;

pub use self::forward::write_metrics;
pub use self::pool::close_stale_links;
pub use self::session::Session;
pub use self::site::{Proxy, Site};
