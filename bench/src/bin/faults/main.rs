//! Keeps load on nodes whose Redis is far away or fails, and holds the outcome to `docs/stores.md`.

mod distance;
mod striking;

use std::process::ExitCode;

use testkit::{Penstock, Request, wait_until};

fn is_ready(node: &Penstock) -> bool {
    Request::get("/readyz").send(node.admin()).status == 200
}

fn wait_until_ready(nodes: &[Penstock]) {
    wait_until("the nodes to be ready", || nodes.iter().all(is_ready));
}

fn print_heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn main() -> ExitCode {
    let broken = [distance::run_all(), striking::run_all()].concat();
    if broken.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("A promise did not hold: {}", broken.join(", "));
    ExitCode::FAILURE
}
