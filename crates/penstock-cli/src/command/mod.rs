//! The command line. Each command has a file of its own.

mod admin_api;
mod check;
mod client;
mod demo;
mod docs;
mod explain;
mod init;
mod reload;
mod replay;
mod schema;
mod serve;
mod spreadsheet;
mod test;
mod transfer;
mod usage;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use penstock::internal::PolicySource;

use crate::config::Config;

const DEFAULT_POLICY: &str = "penstock.toml";

/// A tiered rate limiter for HTTP APIs.
#[derive(Parser)]
#[command(name = "penstock", version, after_help = "New here? Try `penstock demo`.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy, the decision service or both
    Serve(serve::Args),
    /// Have a running server reload its policy, and fail unless all of it is then in force
    Reload(reload::Args),
    /// Run a preset in front of a stand-in API, and print what to try
    Demo(demo::Args),
    /// Write a commented penstock.toml
    Init(init::Args),
    /// Validate the policy, warn about likely mistakes and list its tiers
    Check(check::Args),
    /// Show which tiers a request pays in, under which key, and why
    Explain(explain::Args),
    /// Run the cases in penstock.test.toml against the policy, on a virtual clock
    Test(test::Args),
    /// Print the API's rate-limit page for its consumers, in Markdown
    Docs(docs::Args),
    /// Run access logs through the policy, and show what it would have refused
    Replay(replay::Args),
    /// Look up, reset, ban or raise a client, through a running node's admin API
    Client(client::Args),
    /// List what each key has used of a daily or monthly quota, for billing
    Usage(usage::Args),
    /// Write a running node's bans, overrides, plans and long counters as JSON lines
    Export(transfer::ExportArgs),
    /// Load an export into a running node, once all of it has been checked
    Import(transfer::ImportArgs),
    /// Print the policy's JSON Schema, for editors
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions { shell: Shell },
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(args) => serve::run(args),
            Command::Reload(args) => reload::run(args),
            Command::Demo(args) => demo::run(args),
            Command::Init(args) => init::run(args),
            Command::Check(args) => check::run(args),
            Command::Explain(args) => explain::run(args),
            Command::Test(args) => test::run(args),
            Command::Docs(args) => docs::run(args),
            Command::Replay(args) => replay::run(args),
            Command::Client(args) => client::run(args),
            Command::Usage(args) => usage::run(args),
            Command::Export(args) => transfer::export(args),
            Command::Import(args) => transfer::import(args),
            Command::Schema(args) => schema::run(args),
            Command::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // Given standard output itself, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// The flags of every command that reads a policy.
#[derive(clap::Args, Clone)]
pub struct PolicyArgs {
    /// The policy file
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_POLICY)]
    pub config: PathBuf,

    /// A file of NAME=value lines for the policy's ${NAME}s; the environment beats it
    #[arg(long, value_name = "FILE")]
    pub env_file: Option<PathBuf>,
}

impl PolicyArgs {
    pub fn source(&self) -> anyhow::Result<PolicySource> {
        anyhow::ensure!(
            self.config != Path::new(DEFAULT_POLICY) || self.config.exists(),
            "can't read {DEFAULT_POLICY}: there is none here; run `penstock init`, or name a file with -c"
        );
        let mut source = PolicySource::read(&self.config)?;
        source.env_file.clone_from(&self.env_file);
        Ok(source)
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&self.source()?)?)
    }
}
