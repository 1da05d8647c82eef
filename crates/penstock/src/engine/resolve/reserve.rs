//! What a request holds in a tier with `spends`, until its real cost is known.

use std::sync::Arc;

use super::claims::{Claims, Counted};
use crate::engine::tier::LiveTier;
use crate::policy::UsageSettings;
use crate::request::{BadPart, Message};
use crate::store::Mode;
use crate::usage::{Prompt, check_readable};

/// One request's prompt, which is read once however many tiers ask.
#[derive(Default)]
pub(super) struct Reserving<'a> {
    pub body: Option<&'a [u8]>,
    pub max_body: usize,
    prompt: Option<Prompt>,
    /// Whether a reservation went by the length of a body that isn't here.
    pub wants_prompt: bool,
}

impl Reserving<'_> {
    pub(super) fn lacks_prompt(&self, usage: &UsageSettings, message: &Message<'_>) -> bool {
        self.body.is_none() && usage.reads_prompt() && Prompt::is_coming(message)
    }

    /// The amount to hold. A shadow tier turns no request away.
    pub(super) fn amount(
        &mut self,
        usage: &UsageSettings,
        message: &Message<'_>,
        is_shadow: bool,
    ) -> Result<u64, BadPart> {
        if !is_shadow {
            check_readable(usage, message.headers, self.body, self.max_body)?;
        }
        if !usage.reads_prompt() {
            return Ok(usage.reserve);
        }
        self.wants_prompt |= self.lacks_prompt(usage, message);
        let prompt = self.prompt.get_or_insert_with(|| Prompt::of(message.headers, self.body));
        Ok(prompt.reservation(usage.reserve))
    }

    pub(super) fn prompt_tokens(&self) -> u32 {
        self.prompt.map_or(0, |prompt| u32::try_from(prompt.tokens).unwrap_or(u32::MAX))
    }
}

impl Claims<'_> {
    /// Claims `cost`. Without one it claims the `reserve` of the tier's usage, or else one unit.
    pub(super) fn add_or_reserve(
        &mut self,
        tier: &Arc<LiveTier>,
        counted: Counted,
        cost: Option<u32>,
        route: Option<usize>,
    ) {
        match (cost, &tier.settings().spends) {
            (None, Some(usage)) => self.reserve(tier, counted, usage.units(usage.reserve), route),
            _ => self.add(tier, counted, cost.unwrap_or(1), route),
        }
    }

    /// [`Self::add`], cut to what each key can spend at once.
    pub(super) fn reserve(
        &mut self,
        tier: &Arc<LiveTier>,
        counted: Counted,
        units: u32,
        route: Option<usize>,
    ) {
        let first = self.tiers.len();
        self.add(tier, counted, units, route);
        for claim in &mut self.tiers[first..] {
            let capacity = claim.charge(Mode::Spend).capacity;
            claim.cost = claim.cost.min(capacity).max(1);
        }
    }
}
