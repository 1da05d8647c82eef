//! Which certificates a Redis server may show.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug)]
pub(crate) struct CertificateCheck {
    /// `None` accepts any server.
    trust: Option<Trust>,
    schemes: Vec<SignatureScheme>,
}

#[derive(Debug)]
pub(crate) struct Trust {
    pub chains: Arc<WebPkiServerVerifier>,
    /// The certificates in `store.ca_file`. A server that holds the key of one is trusted under any
    /// name: a self-signed one is usually marked as an authority, and often names no host.
    pub listed: Vec<CertificateDer<'static>>,
    pub names: Vec<ServerName<'static>>,
}

impl CertificateCheck {
    pub(crate) fn new(trust: Option<Trust>, provider: &CryptoProvider) -> Self {
        Self { trust, schemes: provider.signature_verification_algorithms.supported_schemes() }
    }
}

impl ServerCertVerifier for CertificateCheck {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        announced: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Trust { chains, listed, names }) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        let verify = |name| chains.verify_server_cert(shown, intermediates, name, ocsp, now);
        verify(announced).or_else(|error| {
            let is_listed = listed.iter().any(|it| it == shown) && !is_about_dates(&error);
            match is_listed || names.iter().any(|name| verify(name).is_ok()) {
                true => Ok(ServerCertVerified::assertion()),
                false => Err(error),
            }
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.trust {
            Some(trust) => trust.chains.verify_tls12_signature(message, shown, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.trust {
            Some(trust) => trust.chains.verify_tls13_signature(message, shown, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}

/// The dates are checked before anything else about a certificate.
fn is_about_dates(error: &Error) -> bool {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    matches!(
        error,
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }
        )
    )
}
