//! A decision on an HTTP request, as the lines that `Exchange` in exchange.cts reads.

use std::cell::RefCell;
use std::time::Instant;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Method};
use napi_derive::napi;
use penstock::Allowance;
use serde_json::json;

use crate::tickets::{self, Held};

// As in addon.cts.
const AWAITS_STATUS: u8 = 1;
const HOLDS_SLOT: u8 = 2;

const USUAL_LENGTH: usize = 256;

/// Holds the allowance. The lines are its ticket; its flags; the tightest tier's limit, remaining
/// and used units and reset time, if any; the refusal as JSON, if any; and then the headers.
pub fn decided(allowance: Allowance, request: Option<(Method, Instant)>) -> String {
    let ticket = tickets::unused();
    let flags = u8::from(allowance.awaits_status()) * AWAITS_STATUS
        + u8::from(allowance.holds_slot()) * HOLDS_SLOT;
    let mut text = String::with_capacity(USUAL_LENGTH);
    push_number(&mut text, ticket.into(), '\n');
    push_number(&mut text, flags.into(), '\n');
    for figure in standing(&allowance).into_iter().flatten() {
        push_number(&mut text, figure, ' ');
    }
    text.push('\n');
    if allowance.is_allowed() {
        text.push('\n');
        push_limit_headers(&mut text, &allowance);
    } else {
        push_refusal(&mut text, &allowance);
    }
    tickets::hold_as(ticket, Held { allowance, request });
    text
}

/// The last lines of [`decided`], as they stand now.
pub fn limit_headers(allowance: &Allowance) -> String {
    let mut text = String::with_capacity(USUAL_LENGTH);
    push_limit_headers(&mut text, allowance);
    text
}

fn standing(allowance: &Allowance) -> Option<[u64; 4]> {
    let tier = allowance.tightest()?;
    let resets_at = allowance.unix_millis() + tier.reset_after()?.as_millis() as u64;
    Some([tier.limit().into(), tier.remaining()?.into(), tier.used()?.into(), resets_at])
}

fn push_number(text: &mut String, number: u64, end: char) {
    text.push_str(itoa::Buffer::new().format(number));
    text.push(end);
}

fn push_refusal(text: &mut String, allowance: &Allowance) {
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
    text.push_str(&refusal.to_string());
    text.push('\n');
    push_headers(text, &head.headers);
}

fn push_limit_headers(text: &mut String, allowance: &Allowance) {
    thread_local! {
        static SPARE: RefCell<HeaderMap> = RefCell::default();
    }
    SPARE.with_borrow_mut(|headers| {
        headers.clear();
        allowance.write_headers(headers);
        push_headers(text, headers);
    });
}

thread_local! {
    /// Each list of header names that has been sent. A policy has only a few.
    static NAME_LISTS: RefCell<Vec<Vec<HeaderName>>> = RefCell::default();
}

#[napi(catch_unwind)]
pub fn header_names(list: u32) -> Vec<String> {
    NAME_LISTS.with_borrow(|lists| {
        lists.get(list as usize).into_iter().flatten().map(ToString::to_string).collect()
    })
}

/// A line with the number of its list of names, and a line for each value.
fn push_headers(text: &mut String, headers: &HeaderMap) {
    let names = || headers.iter().map(|(name, _)| name);
    let list = NAME_LISTS.with_borrow_mut(|lists| {
        lists.iter().position(|list| names().eq(list)).unwrap_or_else(|| {
            lists.push(names().cloned().collect());
            lists.len() - 1
        })
    });
    push_number(text, list as u64, '\n');
    for (_, value) in headers {
        text.push_str(value.to_str().unwrap_or_default());
        text.push('\n');
    }
}
