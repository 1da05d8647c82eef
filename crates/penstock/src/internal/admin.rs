//! For the admin listener.

pub use crate::controls::{Control, Effect, Kind, Subject};
pub use crate::metrics::{Exposition, MetricKind, Tally, TopKey, TopKeys, Totals};
pub use crate::operations::{ClientReport, CounterReport, OperationError, Operator};
