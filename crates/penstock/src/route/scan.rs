//! Searches of a path, eight bytes at a time. Paths are too short for `memchr` to pay off.

/// `is` must not branch, so that the compiler tests a whole window with vector instructions.
#[inline(always)]
pub(super) fn any_byte(text: &str, is: impl Fn(u8) -> bool) -> bool {
    let bytes = text.as_bytes();
    let holds = |window: &[u8; 8]| window.iter().fold(false, |found, &byte| found | is(byte));
    match bytes.last_chunk() {
        Some(last) => holds(last) || bytes.as_chunks().0.iter().any(holds),
        None => bytes.iter().any(|&byte| is(byte)),
    }
}

/// [`any_byte`] for each byte and the one after it.
#[inline(always)]
pub(super) fn any_pair(text: &str, is: impl Fn(u8, u8) -> bool) -> bool {
    let seconds = text.as_bytes().get(1..).unwrap_or_default();
    let firsts = &text.as_bytes()[..seconds.len()];
    let holds = |(firsts, seconds): (&[u8; 8], &[u8; 8])| {
        firsts.iter().zip(seconds).fold(false, |found, (&first, &next)| found | is(first, next))
    };
    match firsts.last_chunk().zip(seconds.last_chunk()) {
        Some(last) => {
            holds(last) || firsts.as_chunks().0.iter().zip(seconds.as_chunks().0).any(holds)
        }
        None => firsts.iter().zip(seconds).any(|(&first, &next)| is(first, next)),
    }
}
