//! The calendar day or month that a usage listing is about.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::algorithm::KEPT_FOR;
use crate::policy::Window;
use crate::time::{DAY, Millis};

/// `name` is `current`, `previous`, or a day or month as `2026-03-31` or `2026-03`.
pub(super) fn period(name: &str, window: Window, now: Millis) -> Result<Range<Millis>, String> {
    let (example, first_day) = match window {
        Window::CalendarDay => ("a day such as 2026-03-31", name.to_owned()),
        _ => ("a month such as 2026-03", format!("{name}-01")),
    };
    let within = match name {
        "current" => Some(now),
        "previous" => around(now, window).start.checked_sub(1),
        _ => Date::strptime("%Y-%m-%d", first_day).ok().and_then(unix_of),
    };
    let within = within.ok_or_else(|| {
        format!("this tier's period is `current`, `previous` or {example}, not {name:?}")
    })?;
    match around(within, window) {
        period if period.start > now => Err(format!("{name} has not begun, in UTC")),
        period if period.end + KEPT_FOR <= now => {
            Err(format!("{name} ended over {} days ago, so it is no longer kept", KEPT_FOR / DAY))
        }
        period => Ok(period),
    }
}

fn around(unix: Millis, window: Window) -> Range<Millis> {
    let end = unix + window.length_from(unix);
    let days = match (window, Timestamp::from_millisecond(unix.cast_signed())) {
        (Window::CalendarMonth, Ok(at)) => Offset::UTC.to_datetime(at).days_in_month(),
        _ => 1,
    };
    end.saturating_sub(Millis::from(days.unsigned_abs()) * DAY)..end
}

fn unix_of(day: Date) -> Option<Millis> {
    Offset::UTC.to_timestamp(day.into()).ok()?.as_millisecond().try_into().ok()
}
