//! TLS towards Redis: whose certificate is trusted, and the one that we show.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::address::Address;
use super::verifier::{CertificateCheck, Trust};
use crate::policy::StoreSettings;
use crate::store::error::StoreError;
use crate::text_file::read_text;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

pub(crate) struct RedisTls {
    pub verifies: bool,
    server_name: Option<ServerName<'static>>,
    /// The hosts in the URL. Nodes that they announce by address often show their certificate.
    seed_names: Vec<ServerName<'static>>,
    files: TlsFiles,
    /// What the files held when they could last be read.
    credentials: Mutex<Credentials>,
}

struct TlsFiles {
    authorities: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
struct Credentials {
    /// `None` stands for the system's.
    roots: Option<Arc<RootCertStore>>,
    listed: Vec<CertificateDer<'static>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl RedisTls {
    /// The policy's own keys beat a URL that waives the check, which applications may share.
    pub(crate) fn new(
        settings: &StoreSettings,
        seeds: &[Address],
        url_verifies: bool,
    ) -> Result<Self, StoreError> {
        let server_name = settings.tls_server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| {
            StoreError("store.tls_server_name must be a host's name or address, alone".to_owned())
        })?;
        let files = TlsFiles {
            authorities: settings.ca_file.clone(),
            identity: settings.tls_cert.clone().zip(settings.tls_key.clone()),
        };
        let is_implied = url_verifies || files.authorities.is_some() || server_name.is_some();
        let names = seeds.iter().filter_map(|seed| ServerName::try_from(seed.host.clone()).ok());
        Ok(Self {
            verifies: settings.tls_verify.unwrap_or(is_implied),
            server_name,
            seed_names: names.filter(is_dns).collect(),
            credentials: Mutex::new(files.read()?),
            files,
        })
    }

    pub(super) async fn secure(
        &self,
        host: &str,
        socket: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let names = self.names_for(host)?;
        let announced = names.iter().find(|name| is_dns(name)).unwrap_or(&names[0]).clone();
        let config = self.config(names)?;
        TlsConnector::from(Arc::new(config)).connect(announced, socket).await.map_err(explain)
    }

    /// A certificate must cover one of these. There is at least one.
    fn names_for(&self, host: &str) -> io::Result<Vec<ServerName<'static>>> {
        if let Some(name) = &self.server_name {
            return Ok(vec![name.clone()]);
        }
        let own = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok([own].into_iter().chain(self.seed_names.iter().cloned()).collect())
    }

    /// The files are read for each connection, so that a renewed certificate needs no restart.
    fn config(&self, names: Vec<ServerName<'static>>) -> io::Result<ClientConfig> {
        if let Ok(renewed) = self.files.read() {
            *self.credentials.lock() = renewed;
        }
        let Credentials { roots, listed, identity } = self.credentials.lock().clone();
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trust = self.verifies.then(|| {
            let roots = roots.unwrap_or_else(|| SYSTEM_ROOTS.clone());
            let chains = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
            chains.build().map(|chains| Trust { chains, listed, names })
        });
        let trust = trust.transpose().map_err(|_| {
            io::Error::other("this system has no certificate authorities; set store.ca_file")
        })?;
        let check = CertificateCheck::new(trust, &provider);
        let config = (ClientConfig::builder_with_provider(provider))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(check));
        Ok(match identity {
            Some(key) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => config.with_no_client_auth(),
        })
    }
}

fn is_dns(name: &ServerName<'_>) -> bool {
    matches!(name, ServerName::DnsName(_))
}

impl TlsFiles {
    fn read(&self) -> Result<Credentials, StoreError> {
        let (mut roots, mut listed) = (None, Vec::new());
        if let Some(path) = &self.authorities {
            listed = certificates("ca_file", path)?;
            let mut store = RootCertStore::empty();
            for certificate in &listed {
                store.add(certificate.clone()).map_err(|error| bad_file("ca_file", path, error))?;
            }
            roots = Some(Arc::new(store));
        }
        let identity = self.identity.as_ref().map(|(cert, key)| identity(cert, key)).transpose()?;
        Ok(Credentials { roots, listed, identity })
    }
}

fn bad_file(key: &str, path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("store.{key} {}: {cause}", path.display()))
}

fn pem_text(key: &str, path: &Path) -> Result<String, StoreError> {
    read_text(path).map_err(|cause| StoreError(format!("store.{key}: {cause}")))
}

/// The parser's own errors can quote the file, which may hold a key, so they are left out.
fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let text = pem_text(key, path)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(bad_file(key, path, "it holds no PEM certificate")),
        Ok(found) => Ok(found),
        Err(_) => Err(bad_file(key, path, "it is not valid PEM")),
    }
}

fn identity(cert_file: &Path, key_file: &Path) -> Result<Arc<CertifiedKey>, StoreError> {
    let chain = certificates("tls_cert", cert_file)?;
    let bad_key = |cause| bad_file("tls_key", key_file, cause);
    let key = PrivateKeyDer::from_pem_slice(pem_text("tls_key", key_file)?.as_bytes())
        .map_err(|_| bad_key("it holds no unencrypted PEM private key"))?;
    let key = (aws_lc_rs::default_provider().key_provider.load_private_key(key))
        .map_err(|_| bad_key("it must be ECDSA, Ed25519, or RSA of at least 2048 bits"))?;
    let identity = CertifiedKey::new(chain, key);
    // A certificate that we can't parse, such as one of X.509 version 1, is Redis's to judge.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            Err(bad_key("it does not go with the first certificate in store.tls_cert"))
        }
        _ => Ok(Arc::new(identity)),
    }
}

/// Adds the way out to a failed handshake.
fn explain(error: io::Error) -> io::Error {
    use CertificateError::{NotValidForName, NotValidForNameContext, Other, UnknownIssuer};
    let fix = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        // rustls passes this cause on as an opaque error, which only its name tells apart.
        Some(rustls::Error::InvalidCertificate(Other(cause)))
            if format!("{cause:?}").contains("UnsupportedCertVersion") =>
        {
            "it is of X.509 version 1, so issue it again with a subjectAltName"
        }
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | Other(_))) => {
            "set store.ca_file to its authority, or to the certificate if that is self-signed; \
             where the host publishes neither, set store.tls_verify = false"
        }
        Some(rustls::Error::InvalidCertificate(
            NotValidForName | NotValidForNameContext { .. },
        )) => "set store.tls_server_name to a name that it covers",
        Some(rustls::Error::InvalidMessage(_)) => "if this port has no TLS, write redis for rediss",
        _ => return error,
    };
    io::Error::other(format!("{error}; {fix}"))
}
