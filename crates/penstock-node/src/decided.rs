//! A decision on an HTTP request, as the lines that `Exchange` in exchange.cts reads.

use std::time::Instant;

use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use penstock::Allowance;
use serde_json::json;

use crate::lines::Lines;
use crate::tickets::{self, Held};

// As in addon.cts.
const AWAITS_STATUS: u8 = 1;
const HOLDS_SLOT: u8 = 2;

/// Holds the allowance. The lines are its ticket; its flags; the tightest tier's limit, remaining
/// and used units and reset time, if any; the refusal as JSON, if any; and then the headers.
pub fn decided(allowance: Allowance, request: Option<(Method, Instant)>) -> String {
    let ticket = tickets::unused();
    let flags = u8::from(allowance.awaits_status()) * AWAITS_STATUS
        + u8::from(allowance.holds_slot()) * HOLDS_SLOT;
    let mut lines = Lines::new();
    lines.number(ticket.into(), b'\n');
    lines.number(flags.into(), b'\n');
    if let Some(figures) = standing(&allowance) {
        figures.into_iter().for_each(|figure| lines.number(figure, b' '));
    }
    lines.end();
    if allowance.is_allowed() {
        lines.end();
        allowance.for_each_header(|name, value| lines.header(name, value));
    } else {
        push_refusal(&mut lines, &allowance);
    }
    tickets::hold_as(ticket, Held { allowance, request });
    lines.finish()
}

/// The last lines of [`decided`], as they stand now.
pub fn limit_headers(allowance: &Allowance) -> String {
    let mut lines = Lines::new();
    allowance.for_each_header(|name, value| lines.header(name, value));
    lines.finish()
}

fn standing(allowance: &Allowance) -> Option<[u64; 4]> {
    let tier = allowance.tightest()?;
    let resets_at = allowance.unix_millis() + tier.reset_after()?.as_millis() as u64;
    Some([tier.limit().into(), tier.remaining()?.into(), tier.used()?.into(), resets_at])
}

fn push_refusal(lines: &mut Lines, allowance: &Allowance) {
    let (mut head, body) = allowance.reply().into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let content_type = head.headers.remove(CONTENT_TYPE);
    let refusing = allowance.tiers().iter().filter(|it| it.is_refused() && !it.is_shadow());
    let refusal = json!({
        "status": head.status.as_u16(),
        "reason": allowance.reason().name(),
        "detail": allowance.detail(),
        "retryAfterMs": allowance.retry_after().map(|wait| wait.as_millis() as u64),
        "tiers": refusing.map(|tier| tier.name()).collect::<Vec<_>>(),
        "contentType": content_type.as_ref().and_then(|label| label.to_str().ok()),
        "body": String::from_utf8_lossy(&body),
    });
    lines.line(refusal.to_string().as_bytes());
    head.headers.iter().for_each(|(name, value)| lines.header(name, value.as_bytes()));
}
