//! `[events]`, and the keys of a tier that give rise to events.

use http::Uri;

use crate::policy::parse::kind::{Kind, millis, number};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{Algorithm, EventSettings, Secret, TierSettings};
use crate::request::{KeyPart, Source};

const MOST_NOTICES: usize = 8;

pub(super) fn read(table: &mut Table<'_, '_>) -> EventSettings {
    let url = table.one("url", url(), "Where each event is posted, as JSON with a `text`.");
    let help = "Signs what is posted, as Standard Webhooks describes: whsec_ and 24 to 64 bytes in \
                base64.";
    let secret = table.one("secret", secret(), help);
    if secret.is_some() && url.is_none() && table.is_sound() {
        table.refuse("secret", "nothing is posted, so nothing is signed; set events.url too");
    }
    EventSettings { url, secret }
}

pub(super) fn of_tier(table: &mut Table<'_, '_>, tier: &mut TierSettings) {
    let help = "The first refusal bans the client from every route for this long. The key must be \
                ip, or verified: jwt:CLAIM or attr:NAME.";
    tier.ban_for = table.one("ban_for", millis(1), help);
    let help = "Percentages of the limit. Reaching one is an event, once for each key and window.";
    tier.notify_at = table.list("notify_at", number(1..=100), help).unwrap_or_default();
    tier.notify_at.sort_unstable();
    tier.notify_at.dedup();
}

pub(super) fn check_tier(table: &mut Table<'_, '_>, tier: &TierSettings) {
    if !table.is_sound() {
        return;
    }
    if tier.notify_at.len() > MOST_NOTICES {
        table.refuse("notify_at", format!("it may list {MOST_NOTICES} percentages"));
    }
    let given = [("ban_for", tier.ban_for.is_some()), ("notify_at", !tier.notify_at.is_empty())];
    for (key, _) in given.iter().filter(|it| it.1 && tier.algorithm == Algorithm::Concurrency) {
        table.refuse(key, "requests in flight have no window; move it to a tier with one");
    }
    if let Some(problem) = tier.ban_for.and(tier.key.parts().iter().find_map(why_unfit_to_ban)) {
        let fix = "key the tier on `ip`, on `jwt:CLAIM` or on an `attr:NAME` that your \
                   application has authenticated, or use block_for";
        table.refuse("ban_for", format!("{problem}; {fix}"));
    }
}

fn why_unfit_to_ban(part: &KeyPart) -> Option<String> {
    match part.source {
        Source::Ip | Source::Jwt(_) => None,
        Source::Attr(_) if !part.is_claimed_name() => None,
        Source::Network | Source::All => {
            Some(format!("`{part}` stands for many clients, so one could get the others banned"))
        }
        _ if part.is_place() => Some(format!("a ban holds on every route, so it has no `{part}`")),
        _ => Some(format!("nothing verifies `{part}`, so one client could get another banned")),
    }
}

fn url() -> Kind<Secret> {
    Kind::new(Shape::Secret, |text| {
        let url = text.parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
        match url.as_ref().and_then(Uri::authority) {
            Some(host) if host.as_str().contains('@') => {
                Err("a user name and password in it would not be sent; have the receiver check \
                     events.secret, or a token in the path"
                    .to_owned())
            }
            Some(host) if !host.host().is_empty() => Ok(Secret(text.to_owned())),
            _ => {
                Err("this is not a URL; write one such as \"https://example.com/hook\"".to_owned())
            }
        }
    })
}

fn secret() -> Kind<Secret> {
    Kind::new(Shape::Secret, |text| {
        let secret = Secret(text.to_owned());
        EventSettings::signing_key(&secret).map(|_| secret)
    })
}
