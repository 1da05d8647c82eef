//! The `penstock` binary.

mod admin;
mod api;
mod cases;
mod command;
mod config;
mod connection;
mod demo;
mod gateway;
mod logging;
mod numbers;
mod page;
mod proxy;
mod replay;
mod server;
mod trial;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = std::panic::catch_unwind(|| command::Cli::parse().run());
    let is_log_written = logging::flush();
    match result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        // Standard error is full, and one more line would keep us from exiting.
        Err(_) if !is_log_written => ExitCode::FAILURE,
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
