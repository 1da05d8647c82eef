//! Worker threads. Each runs its connections from start to end and shares no work with the others.

use std::num::NonZero;
use std::{io, thread};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::proxy;

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Starts `count` workers, or one for each CPU. They last as long as the process.
pub fn start(count: Option<usize>) -> io::Result<Vec<Handle>> {
    let count = count.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get));
    let start = |number| {
        let runtime = runtime()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name(format!("worker-{number}"))
            .spawn(move || runtime.block_on(proxy::close_stale_links()))?;
        Ok(handle)
    };
    (0..count.max(1)).map(start).collect()
}
