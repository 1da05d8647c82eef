//! What an operator does to a running limiter.

mod background;
mod billing;
mod candidates;
mod change;
mod counters;
mod history;
mod labels;
mod lifecycle;
mod look_up;
mod nodes;
mod operator;
mod period;
mod reach;
mod refusal_indexing;
mod report;
mod reset;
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
