//! Carries bans, overrides, plans and long counters out of one limiter and into another.

mod export;
mod import;
mod line;
mod validate;

pub use self::export::Export;
pub use self::import::{Import, ImportReport};
