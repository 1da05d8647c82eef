//! Advice for clients, and an example that reads this policy's headers.

use std::fmt::{self, Formatter};

use penstock::internal::ResponseSettings;
use penstock::{Dialect, ResetForm};

use super::headers::trio;
use super::markdown::block;

const HABITS: &str = "\
- **Back off.** After a 429, wait for `Retry-After`, plus a little random delay so that your workers don't all return at once. Give up after a few tries.
- **Cache** what seldom changes, rather than asking for it again.
- **Prefer push to polling.** Where the API offers webhooks, server-sent events or WebSockets, one of them replaces many requests.
- **Batch.** Where one call can take or return many items, use it, and ask for the largest page.
";

pub fn write(out: &mut Formatter<'_>, response: &ResponseSettings) -> fmt::Result {
    writeln!(out, "## Staying within the limits\n")?;
    let mut example = include_str!("examples/retry.mjs").to_owned();
    if let Some(&dialect) = response.headers.first() {
        let (remaining, pause) = pause_example(dialect, response);
        writeln!(
            out,
            "- **Watch the remaining count** in `{remaining}`, and slow down before it reaches 0."
        )?;
        example.extend(["\n", &pause]);
    }
    writeln!(out, "{HABITS}")?;
    write!(out, "In JavaScript, for browsers and Node.js:\n\n{}", block("js", &example))
}

/// The header that holds the remaining count, and code that reads it.
fn pause_example(dialect: Dialect, response: &ResponseSettings) -> (String, String) {
    let Some((start, form)) = trio(dialect, response) else {
        let is_list = dialect == Dialect::Draft8;
        let example = if is_list {
            include_str!("examples/pause-draft-8.mjs")
        } else {
            include_str!("examples/pause-draft-7.mjs")
        };
        return ("RateLimit".to_owned(), example.to_owned());
    };
    let is_unix = form == ResetForm::Unix;
    let example = if is_unix {
        include_str!("examples/pause-unix.mjs")
    } else {
        include_str!("examples/pause-seconds.mjs")
    };
    (format!("{start}-Remaining"), example.replace("X-RateLimit", start))
}
