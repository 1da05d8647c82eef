//! Lengths of time as a policy writes them.

use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;

use crate::time::{DAY, HOUR, MINUTE, Millis, SECOND};

/// Reads `500ms`, `60s`, `15 minutes`, `1h30m` or `1d`, to a whole number of milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if let Ok(number) = text.parse::<Millis>() {
        return if number == 0 { Ok(Duration::ZERO) } else { Err(without_unit(number)) };
    }
    if text.strip_suffix('M').is_some_and(|rest| !rest.ends_with(char::is_alphabetic)) {
        return Err("`M` could be minutes or months; write `m` for minutes, or `30d`".to_owned());
    }
    let span = SpanParser::new().parse_span(text.to_ascii_lowercase()).map_err(|_| {
        "a duration is a number and a unit, such as \"500ms\", \"60s\", \"15m\", \"1h30m\" or \"1d\""
    })?;
    if span.get_months() != 0 || span.get_years() != 0 {
        return Err("months and years vary in length; write days, such as \"30d\"".to_owned());
    }
    let signed =
        span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|e| e.to_string())?;
    let duration = Duration::try_from(signed).map_err(|_| "a duration can't be negative")?;
    if duration.subsec_nanos() % 1_000_000 != 0 {
        return Err("a duration is a whole number of milliseconds".to_owned());
    }
    Ok(duration)
}

/// Other limiters take milliseconds or seconds here, and a wrong guess is off a thousandfold.
fn without_unit(number: Millis) -> String {
    format!(
        "{number} has no unit, so it is ambiguous; write \"{}\" if it is milliseconds, or \"{}\" if \
         it is seconds",
        format_duration(number),
        format_duration(number.saturating_mul(SECOND)),
    )
}

/// Writes a length in the largest unit that holds it whole. One minute is `60s`, as limits are
/// usually written.
pub fn format_duration(length: Millis) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    match units.into_iter().find(|(unit, _)| length.is_multiple_of(*unit)) {
        _ if length == 0 || length == MINUTE => format!("{}s", length / SECOND),
        Some((unit, name)) => format!("{}{name}", length / unit),
        None => format!("{length}ms"),
    }
}
