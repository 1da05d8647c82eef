//! What the first lines of the logs hold, and so which tiers they can judge.

use http::header::{ORIGIN, REFERER};
use http::{HeaderName, Method};
use penstock::Algorithm;
use penstock::internal::{Count, Settings, Source, TierSettings};

use super::carriers::{carriers, has_jwks, is_in_every_log};
use crate::replay::entry::Entry;
use crate::replay::log::{Extra, FieldMapping};

pub struct LogSurvey {
    /// All that the policy could use.
    pub extras: Vec<Extra>,
    /// By extra: `None` while no log has it, and then whether any line has a value for it.
    found: Vec<Option<bool>>,
    flags: Vec<FieldMapping>,
    has_status: bool,
}

impl LogSurvey {
    pub fn new(settings: &Settings, flags: &[FieldMapping]) -> Self {
        let mut extras = vec![Extra::Forwarded, Extra::Tier, Extra::Counters];
        let hosts =
            settings.tiers.iter().filter(|tier| !tier.hosts.is_empty()).map(|_| Extra::Host);
        let overrides = names_overridable_method(settings).then_some(Extra::Query);
        let usages = settings.usage.iter().map(|usage| Extra::Usage(usage.name.clone()));
        // A request that a page has caused bans nobody.
        let bans = settings.tiers.iter().any(|tier| tier.ban_for.is_some());
        let of_a_page = [HeaderName::from_static("sec-fetch-site"), ORIGIN, REFERER];
        for extra in settings
            .tiers
            .iter()
            .flat_map(TierSettings::parts)
            .flat_map(|part| carriers(part, settings))
            .chain(hosts)
            .chain(overrides)
            .chain(usages)
            .chain(of_a_page.map(Extra::Header).into_iter().filter(|_| bans))
        {
            if !extras.contains(&extra) {
                extras.push(extra);
            }
        }
        Self { found: vec![None; extras.len()], extras, flags: flags.to_vec(), has_status: false }
    }

    pub fn observe(&mut self, entry: &Entry<'_>) {
        self.has_status |= entry.status.is_some();
        for (found, value) in self.found.iter_mut().zip(entry.extras) {
            *found = value.map(|value| !value.is_empty()).max(*found);
        }
    }

    /// `None` where the policy has no use for it.
    fn found(&self, wanted: &Extra) -> Option<Option<bool>> {
        self.extras.iter().position(|extra| extra == wanted).map(|index| self.found[index])
    }

    pub(super) fn has(&self, wanted: &Extra) -> bool {
        let is_named = || self.flags.iter().any(|flag| flag.extra() == Some(wanted));
        self.found(wanted).is_some_and(|found| found.is_some() || is_named())
    }

    pub(super) fn unseen_fields(&self) -> Vec<String> {
        let is_unseen = |flag: &&FieldMapping| {
            flag.extra().and_then(|extra| self.found(extra)).is_some_and(|it| it != Some(true))
        };
        self.flags.iter().filter(is_unseen).map(|flag| flag.name.clone()).collect()
    }

    /// Why the logs can't judge a tier, whatever keys they hold.
    pub(super) fn obstacle(&self, tier: &TierSettings) -> Option<String> {
        let reason = if tier.manual {
            "it is attached in an application's code"
        } else if tier.algorithm == Algorithm::Concurrency {
            "a log doesn't show which requests were in flight"
        } else if !tier.hosts.is_empty() && !self.has(&Extra::Host) {
            "the log has no host"
        } else if tier.count != Count::All && !self.has_status {
            "the log has no status"
        } else {
            let name = &tier.spends.as_ref()?.name;
            let is_logged = self.has(&Extra::Usage(name.clone()));
            return (!is_logged).then(|| format!("the log has no usage:{name}"));
        };
        Some(reason.to_owned())
    }

    /// Why the logs lack one of the parts that a tier reads, if they do.
    pub(super) fn missing_part(&self, tier: &TierSettings, settings: &Settings) -> Option<String> {
        tier.parts().find_map(|part| match &part.source {
            Source::Body(_) => Some(format!("a log has no {}", part.source)),
            Source::Jwt(_) if has_jwks(settings) => {
                Some(format!("{} needs the JWKS, which replay never fetches", part.source))
            }
            source => {
                let is_logged = carriers(part, settings).iter().any(|it| self.has(it));
                (!is_logged && !is_in_every_log(part)).then(|| format!("the log has no {source}"))
            }
        })
    }
}

/// Whether `_method` in a query could bring a `POST` into another tier.
fn names_overridable_method(settings: &Settings) -> bool {
    let tiers = settings.tiers.iter();
    let mut routes = tiers.flat_map(|it| it.routes.iter().chain(it.costs.iter().map(|it| &it.0)));
    settings.routing.method_override
        && routes.any(|route| route.methods().iter().any(|method| method != Method::POST))
}
