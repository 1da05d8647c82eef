//! What a store tells of itself, of its nodes and of the past day.

pub(super) mod finding;
pub(super) mod history;
pub(super) mod node_report;
pub(super) mod stats;
