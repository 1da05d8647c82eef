//! TLS, HTTP/2, tunnels, streams and large bodies through each gateway.

use std::io::{self, Read, Write};
use std::sync::{Mutex, mpsc};

use testkit::{Authority, Connection, Request, Upstream, manual, run, tool, wait_until};

use crate::ONE_LOGIN;
use crate::deployed::{Deployment, Files, Kind, with_each_gateway};

with_each_gateway! { limits_over_tls_and_http_2, carries_tunnels_streams_and_uploads }

const NGINX_TLS_SITE: &str = r#"
    if ($scheme != https) { return 301 https://$host$request_uri; }
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-For $remote_addr;
    location /auth/ { proxy_pass http://127.0.0.1:4000; }
    # SSI takes the length off, as a gRPC server has none.
    location /shop.Orders/ { ssi on; ssi_types *; add_trailer grpc-status 0; return 200 "from $remote_addr"; }"#;

fn with_tls(kind: Kind, cert: &str, key: &str) -> Files {
    let files = Files::shipped(kind);
    match kind {
        Kind::Nginx => {
            let grpc = manual::block("gateways.md#grpc-through-nginx", "nginx").replace(":443", ":8000");
            let tls = format!("ssl http2; ssl_certificate {cert}; ssl_certificate_key {key};");
            (files.replace("listen 127.0.0.1:8000;", &format!("listen 127.0.0.1:8000 {tls}{grpc}")))
                .replace("listen 127.0.0.80:8000;", &format!("listen 127.0.0.80:8000 {tls} ssl_protocols TLSv1.3;"))
                .replace("include penstock-site.conf;", &format!("include penstock-site.conf;{NGINX_TLS_SITE}"))
        }
        Kind::Traefik => files.insert_before("      service: application", "      tls: {}").replace(
            "http:\n  routers:",
            &format!("tls: {{ certificates: [{{ certFile: {cert}, keyFile: {key} }}] }}\nhttp:\n  routers:"),
        ),
        Kind::Caddy => (files.replace("http://:8000", "https://:8000"))
            .insert_before("\tbind ", &format!("tls {cert} {key}")),
        Kind::Envoy => {
            let socket = format!(
                "- transport_socket: {{ name: tls, typed_config: {{ \
                 '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext, \
                 common_tls_context: {{ alpn_protocols: [h2], tls_certificates: [{{ \
                 certificate_chain: {{ filename: {cert} }}, private_key: {{ filename: {key} }} }}] }} }} }}\n          filters:"
            );
            files.replace("- filters:", &socket)
        }
    }
}

fn limits_over_tls_and_http_2(kind: Kind) {
    let authority = Authority::create();
    let issued = authority.issue("site");
    let files = with_tls(kind, issued.cert.to_str().unwrap(), issued.key.to_str().unwrap());
    let policy = ONE_LOGIN.replace("/auth/login\"", "/auth/login\", \"/shop.Orders/*\"");
    let deployment = files.launch(Upstream::start(), &policy);
    let post = |path: &str, client: &str| {
        let mut curl = tool("curl");
        curl.args(["-sS", "--http2", "-D", "-", "-d", "hello", "--interface", client, "--cacert"]);
        let url = format!("https://localhost:{}{path}", deployment.gateway.address.port());
        run(curl.arg(&authority.root).arg("-4").arg(url)).stdout
    };
    wait_until("the gateway's routes", || post("/ready", "127.0.0.250").starts_with("HTTP/2 200"));
    for status in ["HTTP/2 200", "HTTP/2 429"] {
        let response = post("/auth/login", "127.0.0.2");
        assert!(response.starts_with(status), "{response}");
    }
    let received = deployment.application.last();
    assert_eq!(received.body, b"hello");
    assert_eq!(received.header("x-forwarded-proto"), Some("https"));
    assert_eq!(received.header("x-forwarded-for"), Some("127.0.0.2"));
    if kind == Kind::Nginx {
        let call = post("/shop.Orders/Get", "127.0.0.3");
        assert!(call.contains("from 127.0.0.3") && call.contains("grpc-status: 0"), "{call}");
        assert!(post("/shop.Orders/Get", "127.0.0.3").starts_with("HTTP/2 429"));
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_checks_client_certificates_in_the_front_and_admits_nobody_in_the_site() {
    let authority = Authority::create();
    let (site, client) = (authority.issue("site"), authority.issue("ann"));
    let files = with_tls(Kind::Nginx, site.cert.to_str().unwrap(), site.key.to_str().unwrap());
    let verify =
        format!("ssl_verify_client on; ssl_client_certificate {};", authority.root.display());
    let statuses = |deployment: &Deployment| {
        [false, true].map(|has_certificate| {
            let mut curl = tool("curl");
            curl.args(["-sS", "-o", "/dev/null", "-w", "%{http_code}", "--cacert"])
                .arg(&authority.root);
            if has_certificate {
                curl.arg("--cert").arg(&client.cert).arg("--key").arg(&client.key);
            }
            run(curl.arg(format!("https://{}/auth/", deployment.gateway.address))).success()
        })
    };

    let left = files.clone().insert_before("include penstock-site.conf;", &verify);
    assert_eq!(statuses(&left.launch(Upstream::start(), ONE_LOGIN)), ["400", "400"]);
    let front = format!("{verify} proxy_set_header X-Client-Name $ssl_client_s_dn;");
    let moved = files.insert_before("include penstock-front.conf;", &front);
    let moved = moved.launch(Upstream::start(), ONE_LOGIN);
    assert_eq!(statuses(&moved), ["400", "200"]);
    assert_eq!(moved.application.last().header("x-client-name"), Some("CN=ann"));
}

/// Envoy doesn't hold a body to this limit while an earlier filter waits, so Penstock comes second.
#[test]
#[ignore = "needs envoy"]
fn envoy_keeps_the_limit_of_a_buffer_filter() {
    let filter = "http_filters:
                  - name: buffer
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
                      max_request_bytes: 1000";
    let deployment = Files::shipped(Kind::Envoy).replace("http_filters:", filter).start(ONE_LOGIN);
    let login = |size| Request::post("/auth/login").body(vec![0; size]);
    assert_eq!(deployment.statuses(&login(2000), 1), [413]);
    assert_eq!(deployment.statuses(&login(100), 2), [200, 429]);
}

const NGINX_STREAMING_SITE: &str = "
    client_max_body_size 32m;
    proxy_buffering off;
    proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection $http_connection;";

fn carries_tunnels_streams_and_uploads(kind: Kind) {
    let (finish, finished) = mpsc::channel::<()>();
    let finished = Mutex::new(finished);
    let application = Upstream::raw(move |request, mut stream| match &*request.target {
        "/socket" => {
            stream.write_all(
                b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
            )?;
            io::copy(&mut { stream }, &mut stream).map(drop)
        }
        "/events" => {
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")?;
            stream.write_all(b"Transfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")?;
            let _ = finished.lock().unwrap().recv();
            stream.write_all(b"0\r\n\r\n")
        }
        _ => stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
    });
    let files = match kind {
        Kind::Nginx => Files::shipped(kind)
            .insert_before("proxy_pass http://127.0.0.1:4000;", NGINX_STREAMING_SITE),
        _ => Files::shipped(kind),
    };
    let policy = "[[tier]]\nname = 'all'\nkey = ['ip', 'route']\nlimit = 1\nwindow = '1h'\n\
                  routes = ['/socket', '/events', '/upload']";
    let deployment = files.start_before(application, policy);
    let open = |request: &Request, status| {
        let mut connection = Connection::open(deployment.gateway.address);
        connection.write_request(request).unwrap();
        assert_eq!(connection.read_head().unwrap().status, status, "{request:?}");
        connection
    };

    let upgrade =
        Request::get("/socket").header("Connection", "Upgrade").header("Upgrade", "websocket");
    let (mut tunnel, mut echo) = (open(&upgrade, 101), [0; 4]);
    tunnel.write("ping").unwrap();
    tunnel.reader.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"ping");
    open(&upgrade, 429);

    let (mut events, mut chunk) = (open(&Request::get("/events"), 200), [0; 8]);
    events.reader.read_exact(&mut chunk).unwrap();
    assert_eq!(&chunk, b"5\r\nfirst");
    drop(finish);

    let upload = Request::post("/upload").body(vec![7; 20 << 20]);
    assert_eq!(deployment.statuses(&upload, 1), [200]);
    assert_eq!(deployment.application.last().body.len(), 20 << 20);
    // The refusal doesn't wait for the body.
    open(&Request::post("/upload").header("Content-Length", 20 << 20), 429);
}
