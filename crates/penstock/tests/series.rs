//! No client can make the metrics grow.
#![cfg(test)]

use std::convert::Infallible;
use std::net::SocketAddr;

use http::{Request, Response};
use penstock::Limiter;
use tower::{Layer, Service, service_fn};

#[tokio::test]
async fn a_million_distinct_paths_and_made_up_methods_add_no_series() {
    let policy = r#"response.headers = []
    tier = [{ name = "a", limit = 9_000_000, window = "1h", routes = ["/items/:id"] }]"#;
    let limiter = Limiter::new(policy.parse().unwrap()).await.unwrap();
    let answer = service_fn(async |_| Ok::<_, Infallible>(Response::new(())));
    let (mut service, peer) =
        (limiter.layer().layer(answer), SocketAddr::from(([203, 0, 113, 7], 1)));
    let mut series_after = async |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let path =
                if number % 100 == 0 { format!("/items/{number}") } else { format!("/{number}") };
            let request =
                Request::builder().method(&*format!("M{number}")).uri(path).extension(peer);
            service.call(request.body(String::new()).unwrap()).await.unwrap();
        }
        limiter.metrics().lines().count()
    };
    assert_eq!(series_after(0..2).await, series_after(2..1_000_002).await);
}
