//! The `penstock` binary.

mod admin;
mod api;
mod command;
mod connection;
mod demo;
mod gateway;
mod logging;
mod numbers;
mod page;
mod proxy;
mod replay;
mod server;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match command::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // A policy's diagnostics bring their own heading.
            let text = format!("{error:#}");
            let heading = if text.starts_with("error") { "" } else { "error: " };
            let _ = writeln!(io::stderr(), "{heading}{}", text.trim_end());
            ExitCode::FAILURE
        }
    }
}

/// Whether the reader of our output, such as `head`, has seen enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
