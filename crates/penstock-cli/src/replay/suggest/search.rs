//! Finds the smallest limit that is enough, in few trials.

use std::ops::RangeInclusive;

use anyhow::Result;

/// A limit in `range` that is enough while the one below it is not, or `None` if even the
/// largest is not. It strides away from `guess` and then halves, so a right guess takes two trials.
pub fn smallest(
    range: RangeInclusive<u32>,
    guess: u32,
    mut stride: u32,
    mut is_enough: impl FnMut(u32) -> Result<bool>,
) -> Result<Option<u32>> {
    let (least, most) = range.into_inner();
    let (mut too_low, mut enough) = (None, None);
    let mut next = guess.max(least).min(most);
    loop {
        *(if is_enough(next)? { &mut enough } else { &mut too_low }) = Some(next);
        next = match (too_low, enough) {
            (Some(low), Some(high)) if high - low > 1 => u32::midpoint(low, high),
            (Some(low), None) if low < most => low.saturating_add(stride).min(most),
            (None, Some(high)) if high > least => high.saturating_sub(stride).max(least),
            _ => return Ok(enough),
        };
        stride = stride.saturating_mul(2);
    }
}
