//! What an operator does to a running limiter.

mod background;
mod billing;
mod controls;
mod history;
mod labels;
mod lifecycle;
mod look_up;
mod nodes;
mod operator;
mod refusal_indexing;
mod report;
mod status;
mod subjects;
mod transfer;

pub use self::billing::{KeyUsage, UsageListing};
pub use self::history::{History, HistorySeries};
pub use self::nodes::Host;
pub use self::operator::{OperationError, Operator};
pub use self::report::{ClientReport, ControlPage, CounterReport, Relation, ResetReport, Verdict};
pub use self::status::{Status, Traffic};
pub use self::transfer::{Export, Import, ImportReport};
