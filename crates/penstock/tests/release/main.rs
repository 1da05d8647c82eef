//! Programs written against each release, which must go on compiling and behaving.
//!
//! Those of 0.1.0 are copies, changed only where they took a port or a path. Edit one only for a
//! break that is made on purpose, and then by the changelog's upgrade step.
#![cfg(test)]

mod api;
#[cfg(feature = "axum")]
mod examples;
#[cfg(feature = "axum")]
mod guide;
mod signatures;
mod stored;

/// How many requests such as `POST /login` are served before the first 429.
#[cfg(feature = "axum")]
fn passes(server: std::net::SocketAddr, request: &str) -> usize {
    let (method, path) = request.split_once(' ').unwrap();
    let status = || testkit::Request::new(method, path).send(server).status;
    let statuses = (0..200).map(|_| status()).take_while(|&status| status != 429);
    statuses.inspect(|&status| assert_eq!(status, 200, "{request}")).count()
}
