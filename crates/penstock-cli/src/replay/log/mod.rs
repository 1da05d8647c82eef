//! Access logs, read into entries.

mod combined;
mod field;
mod json;
mod lines;
mod parser;
mod request;
mod source;
#[cfg(test)]
mod tests;
mod time;
mod usual;

pub use field::{Extra, FieldName};
pub use parser::{Parser, Skip};
pub use source::{Skipped, SkippedLine, Source};
