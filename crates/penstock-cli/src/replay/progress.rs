//! A progress bar on standard error, where that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Counts the bytes read. Its length is that of the files, so a pipe leaves it without an end.
pub fn reading() -> ProgressBar {
    let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear);
    bar.with_style(style("{spinner} Replaying {bytes}"))
}

/// Draws a whole bar, now that the logs' size is known.
pub fn show_end(bar: &ProgressBar) {
    bar.set_style(style("Replaying {wide_bar} {bytes} of {total_bytes}, {eta} left"));
}

pub fn trying_limits(bar: &ProgressBar, tiers: usize) {
    bar.set_style(style("{spinner} Trying limits {wide_bar} {pos} of {len} tiers"));
    bar.set_length(tiers as u64);
    bar.reset();
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
