//! The limit headers, for a server that has no `HeaderMap`.

use http::header::ORIGIN;
use http::{HeaderMap, HeaderValue, Method};
use penstock::Request;

use crate::{PEER, Rig};

const DIALECTS: [&str; 4] = [
    "'x-ratelimit', 'draft-8'",
    "'draft-6', 'openai'",
    "'draft-7', 'anthropic'",
    "'x-ratelimit', 'draft-6', 'openai', 'anthropic'",
];
const TIERS: [&str; 3] = [
    "{ name = 'one', limit = 1, window = '1h' }",
    "{ name = 'one', limit = 1, window = '1s' }, { name = 'ample', limit = 20000, window = '1h' }",
    "{ name = 'slots', limit = 1, algorithm = 'concurrency' }",
];

#[tokio::test]
async fn each_header_is_shown_once_as_an_empty_map_would_get_it() {
    let from_page = HeaderMap::from_iter([(ORIGIN, HeaderValue::from_static("https://a.example"))]);
    for (dialects, tiers) in DIALECTS.iter().flat_map(|one| TIERS.map(|other| (one, other))) {
        for headers in [&HeaderMap::new(), &from_page] {
            let response = format!("headers = [{dialects}], cors_origins = ['https://a.example']");
            let rig = Rig::new(&format!("response = {{ {response} }}\ntier = [{tiers}]"));
            let request = Request::new(&Method::GET, "/", headers, PEER);
            let allowed = rig.limiter.resolve(&request).await.spend().await;
            let refused = rig.limiter.resolve(&request).await.spend().await;
            assert!(allowed.is_allowed() && !refused.is_allowed());

            for allowance in [allowed, refused] {
                let (mut written, mut shown) = (HeaderMap::new(), HeaderMap::new());
                allowance.write_headers(&mut written);
                allowance.for_each_header(|name, value| {
                    let earlier = shown.insert(name, HeaderValue::from_bytes(value).unwrap());
                    assert_eq!(earlier, None, "{name}");
                });
                assert!(!written.is_empty());
                assert_eq!(shown, written, "{dialects}; {tiers}");
            }
        }
    }
}
