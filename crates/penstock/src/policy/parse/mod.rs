//! From text to typed values: the tree, its variables, and the report of what is wrong.

pub(super) mod catalog;
pub(super) mod document;
pub(super) mod env;
mod env_file;
pub(super) mod kind;
pub(super) mod report;
pub(super) mod table;
