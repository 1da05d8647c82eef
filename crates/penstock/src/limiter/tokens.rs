//! Verifies a request's token at most once, and only if a tier asks for a claim.

#[cfg(not(feature = "jwt"))]
pub(super) use self::absent::{RequestToken, Tokens};
#[cfg(feature = "jwt")]
pub(super) use self::verified::{RequestToken, Tokens};

#[cfg(feature = "jwt")]
mod verified {
    use std::cell::OnceCell;
    use std::sync::Arc;

    use http::HeaderMap;

    use crate::client::bearer;
    use crate::client::jwt::{Verification, Verifier};
    use crate::policy::JwtSettings;
    use crate::time::Clock;

    #[derive(Clone)]
    pub(crate) struct Tokens(Option<Arc<Verifier>>);

    impl Tokens {
        pub(crate) fn new(settings: Option<&JwtSettings>, clock: &Clock) -> Result<Self, String> {
            let verifier = settings.map(|settings| Verifier::new(settings, clock.clone()));
            Ok(Self(verifier.transpose()?.map(Arc::new)))
        }

        pub(crate) async fn fetch_keys(&self) {
            if let Some(verifier) = &self.0 {
                verifier.fetch_keys().await;
            }
        }
    }

    #[derive(Default)]
    pub(crate) struct RequestToken(OnceCell<Option<Verification>>);

    impl RequestToken {
        pub(crate) fn claim(
            &self,
            name: &str,
            tokens: &Tokens,
            headers: &HeaderMap,
        ) -> Option<String> {
            let verify = || {
                let token = bearer(headers).ok()??;
                Some(tokens.0.as_ref()?.verify(str::from_utf8(&token).ok()?))
            };
            match self.0.get_or_init(verify) {
                Some(Verification::Valid(claims)) => claims.get(name).map(Into::into),
                _ => None,
            }
        }

        #[inline]
        pub(crate) fn needs_keys(&self) -> bool {
            matches!(self.0.get(), Some(Some(Verification::NeedsKeys)))
        }
    }
}

#[cfg(not(feature = "jwt"))]
mod absent {
    use http::HeaderMap;

    use crate::policy::JwtSettings;
    use crate::time::Clock;

    #[derive(Clone)]
    pub(crate) struct Tokens;

    impl Tokens {
        pub(crate) fn new(settings: Option<&JwtSettings>, _: &Clock) -> Result<Self, String> {
            let hint = "the policy has a [jwt] table: turn on the `jwt` feature of `penstock`";
            settings.map_or(Ok(Self), |_| Err(hint.to_owned()))
        }

        pub(crate) async fn fetch_keys(&self) {}
    }

    #[derive(Default)]
    pub(crate) struct RequestToken(());

    impl RequestToken {
        pub(crate) fn claim(&self, _: &str, _: &Tokens, _: &HeaderMap) -> Option<String> {
            None
        }

        pub(crate) fn needs_keys(&self) -> bool {
            false
        }
    }
}
