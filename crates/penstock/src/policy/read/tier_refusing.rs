//! `[[tier]]`: what becomes of a request that doesn't fit.

use http::StatusCode;

use crate::policy::parse::kind::{Kind, millis, number};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{MOST_WAITING, TierSettings};
use crate::time::Millis;

const STATUSES: &[u64] = &[429, 402, 403, 503];
const LONGEST_WAIT: Millis = 3_600_000;

pub(super) fn read(table: &mut Table<'_, '_>, tier: &mut TierSettings) {
    let help = "The status of this tier's refusals: 429 (the default), 402, 403 or 503.";
    table.set(&mut tier.status, "status", status(), help);
    let help = "Hold a request that would fit within this time, up to 1h, in place of refusing it.";
    let wait = millis(0).then(|wait| match wait {
        ..=LONGEST_WAIT => Ok(wait),
        _ => Err("no client waits this long; write at most \"1h\"".to_owned()),
    });
    let max_wait = table.one("max_wait", wait, help);
    let help = "The most requests that max_wait holds for one key on one node. Default: 100.";
    let max_waiting = table.one("max_waiting", number(1..=MOST_WAITING.into()), help);
    tier.max_wait = max_wait.filter(|&wait| wait > 0);
    tier.max_waiting = max_waiting.unwrap_or(tier.max_waiting);

    if !table.is_sound() {
        return;
    }
    let punishment = (tier.block_for.and(Some("block_for"))).or(tier.ban_for.and(Some("ban_for")));
    if max_waiting.is_some() && max_wait.is_none() {
        table.refuse("max_waiting", "no request waits in this tier; add `max_wait = \"5s\"`");
    } else if let Some(key) = tier.max_wait.and(punishment) {
        let problem = format!(
            "`{key}` acts on the first request that doesn't fit, so none could wait; move `{key}` \
             to a second tier with a higher limit"
        );
        table.refuse("max_wait", problem);
    }
}

fn status() -> Kind<StatusCode> {
    Kind::new(Shape::Codes(STATUSES), |text| {
        let status = text.parse::<StatusCode>().ok();
        status.filter(|status| STATUSES.contains(&status.as_u16().into())).ok_or_else(|| {
            "a refusal can't have this status; write 429, 402, 403 or 503".to_owned()
        })
    })
}
