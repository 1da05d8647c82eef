//! The `?options` of `store.url`, which an application's own Redis client often shares.

use percent_encoding::percent_decode_str;

/// They tune other clients, and say nothing of where Redis is or how far it is trusted.
const IGNORED: [&str; 18] = [
    "client_name",
    "connect_timeout",
    "connection_name",
    "decode_responses",
    "dial_timeout",
    "encoding",
    "health_check_interval",
    "keep_alive",
    "max_connections",
    "max_retries",
    "pool_size",
    "protocol",
    "read_timeout",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_timeout",
    "timeout",
];

const UNKNOWN: &str = "has an unknown ?option; it takes family, db, ssl, ssl_cert_reqs, \
                       skip_verify, sentinel_username and sentinel_password. A login goes before \
                       the host, and files in store.ca_file, store.tls_cert and store.tls_key";

/// It has no `Debug`, so that a password can't reach a log.
#[derive(Default)]
pub(crate) struct UrlOptions {
    /// Whether a name stands only for its IPv6 addresses, or only for the others.
    pub only_ipv6: Option<bool>,
    pub database: Option<u32>,
    pub asks_for_tls: bool,
    pub skips_verification: bool,
    pub sentinel_username: Option<String>,
    pub sentinel_password: Option<String>,
}

impl UrlOptions {
    /// An error goes on from "store.url", and quotes nothing.
    pub(crate) fn parse(query: &str) -> Result<Self, &'static str> {
        let mut options = Self::default();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or(UNKNOWN)?;
            options.take(name, value)?;
        }
        Ok(options)
    }

    fn take(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match (name, value.to_ascii_lowercase().trim_start_matches("cert_")) {
            ("family", "0") => self.only_ipv6 = None,
            ("family", family @ ("4" | "6")) => self.only_ipv6 = Some(family == "6"),
            ("family", _) => return Err("takes ?family=0, 4 or 6"),
            ("db", number) => {
                self.database = Some(number.parse().or(Err("needs a number in ?db"))?)
            }
            ("ssl" | "tls", flag @ ("true" | "false")) => self.asks_for_tls = flag == "true",
            ("ssl_cert_reqs", "none") | ("skip_verify", "true") => self.skips_verification = true,
            ("ssl_cert_reqs", "optional" | "required") | ("skip_verify", "false") => {}
            ("ssl_cert_reqs", _) => return Err("takes ?ssl_cert_reqs=none, optional or required"),
            ("ssl" | "tls" | "skip_verify", _) => {
                return Err("takes true or false in ?ssl, ?tls and ?skip_verify");
            }
            ("sentinel_username", _) => self.sentinel_username = decode(value),
            ("sentinel_password", _) => self.sentinel_password = decode(value),
            // Some clients spell them in camel case.
            _ if IGNORED.iter().any(|it| letters(it) == letters(name)) => {}
            _ => return Err(UNKNOWN),
        }
        Ok(())
    }
}

fn letters(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

pub(crate) fn decode(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}
