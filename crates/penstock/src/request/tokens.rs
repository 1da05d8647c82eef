//! Verifies a request's token at most once, and only if a tier asks for a claim.

#[cfg(not(feature = "jwt"))]
pub(crate) use self::absent::{RequestToken, Tokens, unverified_claim};
#[cfg(feature = "jwt")]
pub(crate) use self::verified::{RequestToken, Tokens, unverified_claim};

#[cfg(feature = "jwt")]
mod verified {
    use std::cell::OnceCell;
    use std::sync::Arc;

    use http::HeaderMap;
    use smallvec::SmallVec;

    use crate::request::bad_part::BadPart;
    use crate::request::jwt::{TokenClaims, Verification, Verifier};
    use crate::request::key::authorization::without_scheme;
    use crate::request::settings::JwtSettings;
    use crate::request::values::sent::MOST_VALUES;
    use crate::request::values::{ClaimValues, in_headers};
    use crate::time::Clock;

    #[derive(Clone)]
    pub(crate) struct Tokens(Option<Arc<Verifier>>);

    impl Tokens {
        /// `earlier` is what a reload replaces.
        pub(crate) fn new(
            settings: Option<&JwtSettings>,
            earlier: Option<&Self>,
            clock: &Clock,
        ) -> Result<Self, String> {
            let Some(settings) = settings else { return Ok(Self(None)) };
            let verifier = Verifier::new(settings, clock.clone())?;
            earlier.inspect(|earlier| verifier.succeed(earlier.0.as_deref()));
            verifier.follow(settings)?;
            Ok(Self(Some(Arc::new(verifier))))
        }

        pub(crate) async fn await_fetch(&self) {
            if let Some(verifier) = &self.0 {
                verifier.await_fetch().await;
            }
        }

        pub(crate) fn is_ready(&self) -> bool {
            self.0.as_ref().is_none_or(|verifier| verifier.is_ready())
        }

        pub(crate) fn error(&self) -> Option<String> {
            self.0.as_ref()?.error()
        }

        pub(crate) async fn fetch_keys(&self) {
            if let Some(verifier) = &self.0 {
                verifier.fetch_keys().await;
            }
        }
    }

    /// For an operator's search, where the token may well have expired.
    pub(crate) fn unverified_claim(line: &str, name: &str) -> Option<String> {
        let token = str::from_utf8(without_scheme(line.as_bytes())).ok()?;
        Some(TokenClaims::read(token)?.get(name)?.into_owned())
    }

    #[derive(Default)]
    pub(crate) struct RequestToken(OnceCell<Verified>);

    /// The genuine tokens in the first place of `jwt.from` that has any. Only a cookie that is sent
    /// twice gives several, and applications differ on which of them they take.
    #[derive(Default)]
    struct Verified {
        tokens: SmallVec<[Arc<TokenClaims>; 1]>,
        needs_keys: bool,
        problem: Option<Box<BadPart>>,
    }

    impl Verified {
        fn find(verifier: &Verifier, headers: &HeaderMap) -> Self {
            let mut found = Self::default();
            for place in &verifier.places {
                let sent = in_headers(place, headers);
                let texts = sent.texts().take(MOST_VALUES).map(without_scheme);
                for token in texts.filter_map(|token| str::from_utf8(token).ok()) {
                    match verifier.verify(token) {
                        Verification::Valid(claims) => found.tokens.push(claims),
                        Verification::NeedsKeys => found.needs_keys = true,
                        Verification::Invalid => {}
                    }
                }
                found.problem = found.problem.or(sent.problem);
                if !found.tokens.is_empty() {
                    break;
                }
            }
            found
        }
    }

    impl RequestToken {
        pub(crate) fn claim(
            &self,
            name: &str,
            tokens: &Tokens,
            headers: &HeaderMap,
        ) -> ClaimValues {
            let Some(verifier) = &tokens.0 else { return ClaimValues::default() };
            let found = self.0.get_or_init(|| Verified::find(verifier, headers));
            let values = found.tokens.iter().filter_map(|claims| claims.get(name));
            (values.map(Into::into).collect(), found.problem.clone())
        }

        pub(crate) fn needs_keys(&self) -> bool {
            self.0.get().is_some_and(|found| found.needs_keys)
        }
    }
}

#[cfg(not(feature = "jwt"))]
mod absent {
    use http::HeaderMap;

    use crate::request::settings::JwtSettings;
    use crate::request::values::ClaimValues;
    use crate::time::Clock;

    #[derive(Clone)]
    pub(crate) struct Tokens;

    impl Tokens {
        pub(crate) fn new(
            settings: Option<&JwtSettings>,
            _: Option<&Self>,
            _: &Clock,
        ) -> Result<Self, String> {
            let hint = "the policy has a [jwt] table: turn on the `jwt` feature of `penstock`";
            settings.map_or(Ok(Self), |_| Err(hint.to_owned()))
        }

        pub(crate) async fn await_fetch(&self) {}

        pub(crate) fn is_ready(&self) -> bool {
            true
        }

        pub(crate) fn error(&self) -> Option<String> {
            None
        }

        pub(crate) async fn fetch_keys(&self) {}
    }

    pub(crate) fn unverified_claim(_: &str, _: &str) -> Option<String> {
        None
    }

    #[derive(Default)]
    pub(crate) struct RequestToken(());

    impl RequestToken {
        pub(crate) fn claim(&self, _: &str, _: &Tokens, _: &HeaderMap) -> ClaimValues {
            ClaimValues::default()
        }

        pub(crate) fn needs_keys(&self) -> bool {
            false
        }
    }
}
