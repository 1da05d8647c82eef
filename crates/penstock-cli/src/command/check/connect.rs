//! `penstock check --connect`: tries each server that the policy names.

use std::io::{self, Write};

use penstock::internal::Severity::{self, Error, Fine, Unknown, Warning};
use penstock::internal::{self, Finding, JwtKey};
use tabwriter::TabWriter;

use crate::config::Config;
use crate::proxy::Upstreams;

/// Each finding, with the kind of server that it is about.
pub struct Findings(Vec<(&'static str, Finding)>);

impl Findings {
    pub fn gather(config: &Config) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let store = internal::examine_store(&config.limits().store);
        let (store, upstreams, jwks) =
            runtime.block_on(async { tokio::join!(store, upstreams(config), jwks(config)) });
        // A look-up of a name can't be cancelled.
        runtime.shutdown_background();
        let groups = [("store", store), ("upstream", upstreams), ("jwks", Vec::from_iter(jwks))];
        let labelled = groups.map(|(kind, group)| group.into_iter().map(move |it| (kind, it)));
        Ok(Self(labelled.into_iter().flatten().collect()))
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.0.iter().filter(|(_, finding)| finding.severity == severity).count()
    }

    pub fn print(&self) -> io::Result<()> {
        let mut out = TabWriter::new(io::stdout());
        if self.0.is_empty() {
            writeln!(out, "The policy names no Redis, upstream or JWKS to connect to.")?;
        }
        for (kind, Finding { severity, text, fix }) in &self.0 {
            let severity = match severity {
                Fine => "ok",
                Unknown => "unknown",
                Warning => "warning",
                Error => "error",
            };
            // Part of the text is a server's.
            writeln!(out, "{kind}\t{severity}\t{}", text.replace(char::is_control, " "))?;
            if let Some(fix) = fix {
                writeln!(out, "\t\tfix: {fix}")?;
            }
        }
        writeln!(out)?;
        out.flush()
    }
}

async fn upstreams(config: &Config) -> Vec<Finding> {
    let upstreams = match Upstreams::new(&config.server) {
        Ok(upstreams) => upstreams,
        Err(error) => return vec![Error.of(format!("{error:#}"))],
    };
    let trials = upstreams.try_each().await.into_iter().map(|(name, result)| match result {
        Ok(time) => {
            Fine.of(format!("{name} takes a connection in {:.1} ms", time.as_secs_f64() * 1e3))
        }
        Err(error) => Error
            .of(format!("{name}: {error}"))
            .fix("check that it runs, and the scheme, host and port in server.upstream"),
    });
    trials.collect()
}

async fn jwks(config: &Config) -> Option<Finding> {
    let jwt = config.limits().jwt.as_ref().filter(|jwt| matches!(jwt.key, JwtKey::JwksUrl(_)))?;
    Some(match internal::count_usable_keys(jwt).await {
        Ok(1) => Fine.of("1 usable key"),
        Ok(keys) => Fine.of(format!("{keys} usable keys")),
        Err(cause) => Error.of(cause).fix(
            "jwt.jwks_url is the jwks_uri in the issuer's /.well-known/openid-configuration, and \
             this machine must reach it",
        ),
    })
}
