//! What all limiters in the process share, whichever thread made them.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tracing::Level;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("penstock-keys").enable_all().build()
});

/// The engine follows a JWKS or a key's file on whatever runtime it is called from. The thread
/// never leaves ours, so that no request pays for entering it. Other addons have their own tokio.
pub fn enter_runtime() {
    std::mem::forget(RUNTIME.as_ref().map(Runtime::enter));
}

/// Sends the engine's warnings, such as that of an outage, to standard error.
pub fn start_logging() {
    let log = tracing_subscriber::fmt().with_max_level(Level::WARN).with_ansi(false);
    let _was_started = log.log_internal_errors(false).with_writer(std::io::stderr).try_init();
}
