//! Starts each gateway from its files under `deploy/`, changing only the ports.

use std::fs;
use std::path::Path;

use testkit::{Gateway, Penstock, Request, Signal, Upstream, free_address, repository, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Nginx,
    Traefik,
    Caddy,
    Envoy,
}

impl Kind {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What a client gets while Penstock is down.
    pub fn failure(self) -> u16 {
        match self {
            Self::Nginx | Self::Traefik => 500,
            Self::Caddy => 502,
            Self::Envoy => 503,
        }
    }
}

/// Makes each function of a `Kind` a test with each gateway.
macro_rules! with_each_gateway {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::deployed::Kind;

            #[test]
            #[ignore = "needs nginx"]
            fn nginx() {
                super::$test(Kind::Nginx);
            }

            #[test]
            #[ignore = "needs traefik"]
            fn traefik() {
                super::$test(Kind::Traefik);
            }

            #[test]
            #[ignore = "needs caddy"]
            fn caddy() {
                super::$test(Kind::Caddy);
            }

            #[test]
            #[ignore = "needs envoy"]
            fn envoy() {
                super::$test(Kind::Envoy);
            }
        }
    )+};
}
pub(crate) use with_each_gateway;

/// A gateway's files, each a name and its text.
#[derive(Clone)]
pub struct Files {
    kind: Kind,
    texts: Vec<(String, String)>,
}

impl Files {
    pub fn shipped(kind: Kind) -> Self {
        Self::read(kind, &repository().join("deploy"))
    }

    /// As release 0.1.0 shipped them.
    pub fn released(kind: Kind) -> Self {
        Self::read(kind, &repository().join("crates/penstock-cli/tests/gateway/0.1"))
    }

    fn read(kind: Kind, folder: &Path) -> Self {
        let files = fs::read_dir(folder.join(kind.name())).unwrap().map(Result::unwrap);
        let texts = files.map(|file| {
            (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
        });
        Self { kind, texts: texts.collect() }
    }

    /// Makes an edit that an operator would.
    #[track_caller]
    pub fn replace(mut self, old: &str, new: &str) -> Self {
        assert!(self.texts.iter().any(|(_, text)| text.contains(old)), "no file has {old:?}");
        for (_, text) in &mut self.texts {
            *text = text.replace(old, new);
        }
        self
    }

    pub fn rewrite(mut self, name: &str, text: String) -> Self {
        self.texts.iter_mut().find(|file| file.0 == name).unwrap().1 = text;
        self
    }

    #[track_caller]
    pub fn insert_before(self, place: &str, lines: &str) -> Self {
        self.replace(place, &format!("{lines}\n{place}"))
    }

    /// The same site as it was before Penstock was added.
    pub fn without_penstock(self) -> Self {
        match self.kind {
            Kind::Nginx => (self.replace("listen 127.0.0.1:", "listen 127.0.0.3:"))
                .replace("listen 127.0.0.80:", "listen 127.0.0.1:")
                .replace("include penstock-site.conf;", ""),
            Kind::Traefik => self.replace("[penstock@file]", "[]"),
            Kind::Caddy => self
                .replace("import penstock", "")
                .replace("order forward_auth before basicauth", ""),
            Kind::Envoy => self.replace(
                "- name: penstock\n                    ",
                "- name: penstock\n                    disabled: true\n                    ",
            ),
        }
    }

    pub fn start(self, policy: &str) -> Deployment {
        self.start_before(Upstream::start(), policy)
    }

    pub fn start_before(self, application: Upstream, policy: &str) -> Deployment {
        let deployment = self.launch(application, policy);
        let probe = Request::get("/ready").from("127.0.0.250");
        wait_until("the gateway's routes", || deployment.gateway.send(&probe).status == 200);
        deployment
    }

    /// Returns once the port is open, which for Traefik is before it has its routes.
    pub fn launch(mut self, application: Upstream, policy: &str) -> Deployment {
        let (penstock, address) = (crate::decision_service(policy).start(), free_address());
        let ports =
            [("8000", address), ("8081", penstock.gateway()), ("4000", application.address)];
        let with_port = |word: &str| match ports.iter().find(|(old, _)| word.starts_with(old)) {
            Some((old, new)) => word.replacen(old, &new.port().to_string(), 1),
            None => word.to_owned(),
        };
        for (_, text) in &mut self.texts {
            // Whole numbers are compared, since one free port may contain another's digits.
            let words = text.split_inclusive(|letter: char| !letter.is_ascii_digit());
            *text = words.map(with_port).collect();
        }
        let mut files: Vec<_> = self.texts.iter().map(|(name, text)| (&**name, &**text)).collect();
        let mut take = |wanted| {
            files.swap_remove(files.iter().position(|&(name, _)| name == wanted).unwrap()).1
        };
        let gateway = match self.kind {
            Kind::Nginx => Gateway::nginx(take("nginx.conf"), &files, address),
            Kind::Traefik => Gateway::traefik(take("traefik.yml"), take("routing.yml"), address),
            Kind::Caddy => Gateway::caddy(take("Caddyfile"), address),
            Kind::Envoy => Gateway::envoy(take("envoy.yaml"), address),
        };
        Deployment { gateway, penstock, application }
    }
}

pub struct Deployment {
    pub gateway: Gateway,
    pub penstock: Penstock,
    pub application: Upstream,
}

impl Deployment {
    pub fn statuses(&self, request: &Request, times: usize) -> Vec<u16> {
        (0..times).map(|_| self.gateway.send(request).status).collect()
    }

    pub fn kill_penstock(&mut self) {
        self.penstock.process.signal(Signal::KILL);
        self.penstock.process.wait();
    }
}
