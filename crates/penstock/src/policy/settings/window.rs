//! A tier's `window`.

use crate::time::{DAY, Millis};

/// The span that a limit applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Span(Millis),
    CalendarDay,
    CalendarMonth,
}

impl Window {
    pub(crate) const LONGEST: Millis = 366 * DAY;

    /// The length to show where one figure must stand for every window: a month is 30 days.
    pub fn nominal(self) -> Millis {
        match self {
            Self::Span(length) => length,
            Self::CalendarDay => DAY,
            Self::CalendarMonth => 30 * DAY,
        }
    }

    /// How long a window lasts that opens at the Unix time `unix`.
    pub fn length_from(self, unix: Millis) -> Millis {
        match self {
            Self::Span(length) => length,
            Self::CalendarDay => DAY - unix % DAY,
            Self::CalendarMonth => Self::rest_of_month(unix),
        }
    }

    pub(crate) fn is_calendar(self) -> bool {
        !matches!(self, Self::Span(_))
    }

    /// The end of a calendar period, from an instant that a clock's step has moved off it.
    pub(crate) fn nearest_end(self, unix: Millis) -> Millis {
        let within = unix.saturating_sub(self.nominal() / 2);
        within + self.length_from(within)
    }

    fn rest_of_month(unix: Millis) -> Millis {
        let today = jiff::Timestamp::from_millisecond(unix.cast_signed()).unwrap_or_default();
        let today = jiff::tz::Offset::UTC.to_datetime(today).date();
        let whole_days = Millis::from((today.days_in_month() - today.day()).unsigned_abs());
        whole_days * DAY + Self::CalendarDay.length_from(unix)
    }

    /// Part of the stored format: milliseconds, `day` or `month`.
    pub fn code(self) -> String {
        match self {
            Self::Span(length) => length.to_string(),
            Self::CalendarDay => "day".to_owned(),
            Self::CalendarMonth => "month".to_owned(),
        }
    }
}
