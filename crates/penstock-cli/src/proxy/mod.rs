//! The reverse proxy.
//!
//! A request is checked and tidied (`normalize`), put to the engine (`session`), given its
//! forwarding headers (`headers`) and exchanged (`forward`) over a `link` from this worker's `pool`.

mod access_log;
mod client;
mod download;
mod failure;
mod forward;
mod headers;
mod normalize;
mod problem;
mod retry_head;
mod session;
mod settings;
mod tunnel;
mod upload;
mod upstream;

use penstock::internal::Exposition;

pub use self::session::Session;
pub use self::settings::{Proxy, ProxySettings};
pub use self::upstream::Upstreams;
pub use self::upstream::condition::UpstreamCondition;
pub use self::upstream::pool::{close_stale_links, limit_idle_links};

pub fn write_metrics(out: &mut Exposition) {
    failure::write_metrics(out);
    upstream::health::write_metrics(out);
}
