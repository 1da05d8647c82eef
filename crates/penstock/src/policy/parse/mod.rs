//! From text to typed values: the tree, its variables, and the report of what is wrong.

pub(super) mod catalog;
mod document;
mod env;
mod env_file;
pub(super) mod kind;
mod report;
pub(super) mod table;

pub(super) use self::catalog::{CatalogEntry, Shape, check_keys, nearest, secret_part_of_line};
pub(super) use self::document::{Entry, MAX_DEPTH, Node, Place, Value};
pub(super) use self::env::Environment;
pub(super) use self::report::{Diagnostic, Diagnostics};
pub(super) use self::table::{ReadContext, Table};
