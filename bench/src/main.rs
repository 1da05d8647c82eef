//! Runs Penstock beside its peers, and prints the figures as Markdown.
//!
//! `docs/benchmarks.md` describes the method. A run that can't be trusted, such as one in which a
//! request that should pass is refused, panics and prints no figure.

mod footprint;
mod keyed;
mod layer;
mod node;
mod pauses;
mod replay;
mod report;
mod rounds;
mod servers;
mod shared;
mod waiting;
mod workload;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use report::Figure;
use rounds::Effort;

#[derive(Parser)]
#[command(about, bin_name = "bench/run")]
struct Args {
    /// What to measure [default: everything]
    rows: Vec<Row>,
    /// Take a few seconds for each row, with a wider spread
    #[arg(long)]
    quick: bool,
    /// Rounds for each row [default: 9, or 3 with --quick]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: Option<u8>,
    /// Memory is measured in a fresh copy of this program, which is told here what to fill.
    #[arg(long, hide = true)]
    fill: Option<footprint::Fill>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    /// CPU and latency of a proxied request, beside nginx and HAProxy
    Proxy,
    /// CPU of a proxied request on Redis, beside one in memory
    ProxyRedis,
    /// CPU of a refusal, beside nginx, HAProxy and Express
    Refusal,
    /// CPU of a streamed response, with and without reading its usage
    Usage,
    /// One keyed decision, beside governor
    Keyed,
    /// A request through the layer, beside tower-governor
    Layer,
    /// CPU of the Express middleware, beside express-rate-limit
    Express,
    /// The same with two tiers on Redis, beside rate-limit-redis
    ExpressRedis,
    /// Memory for each address in Express, beside express-rate-limit
    ExpressMemory,
    /// Memory for each key, beside governor
    Memory,
    /// Decisions for each second of Redis's CPU, beside a pipelined client
    Redis,
    /// Redis commands during a flood from one refused client
    Flood,
    /// A decision among 1,000 routes and among 10, and among 1,000 hosts and 100
    Routes,
    /// Memory after ten times as many clients as the store may hold
    Cap,
    /// The longest decision while tables grow and while they are cleaned
    Pauses,
    /// A proxied request, a start and the state file's size, with a million monthly counters
    State,
    /// How far the state file's counters are behind at a crash
    Crashes,
    /// CPU of 10,000 requests that wait in line
    Waiting,
    /// Memory and CPU of a server without traffic
    Idle,
    /// The time to replay a line of an access log
    Replay,
}

impl Row {
    fn measure(self, effort: Effort) -> Vec<Figure> {
        match self {
            Self::Proxy => servers::proxied(effort),
            Self::ProxyRedis => servers::proxied_on_redis(effort),
            Self::Refusal => servers::refused(effort),
            Self::Usage => servers::usage::streamed(effort),
            Self::Keyed => keyed::decisions(effort),
            Self::Layer => layer::requests(effort),
            Self::Express => node::in_memory(effort),
            Self::ExpressRedis => node::on_redis(effort),
            Self::ExpressMemory => node::memory(effort),
            Self::Memory => footprint::per_key(effort),
            Self::Redis => shared::decisions(effort),
            Self::Flood => shared::flood(effort),
            Self::Routes => layer::many_routes(effort),
            Self::Cap => footprint::past_the_cap(effort),
            Self::Pauses => pauses::longest(effort),
            Self::State => servers::state_file::million_counters(effort),
            Self::Crashes => servers::state_file::crashes(),
            Self::Waiting => waiting::held(effort),
            Self::Idle => footprint::idle(effort),
            Self::Replay => replay::lines(effort),
        }
    }
}

fn main() {
    let args = Args::parse();
    if let Some(fill) = args.fill {
        return footprint::print_growth(fill);
    }
    let (rounds, span) = if args.quick { (3, 300) } else { (9, 1_000) };
    let effort = Effort {
        rounds: args.rounds.map_or(rounds, usize::from),
        span: Duration::from_millis(span),
    };
    let rows = if args.rows.is_empty() { Row::value_variants() } else { &args.rows };

    let started = Instant::now();
    println!("{}", report::HEADING);
    for row in rows {
        row.measure(effort).iter().for_each(|figure| print!("{figure}"));
    }
    println!("\n{}", report::footnote(effort, started.elapsed()));
}
