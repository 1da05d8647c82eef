//! A small HTTP/1.1 client that sends exactly what it is given: no path is tidied, no request retried.

use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};

use http::HeaderMap;
use socket2::{Domain, Socket, Type};

use crate::wait::PATIENCE;
use crate::wire;

#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    source: Option<IpAddr>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self {
            method: method.into(),
            target: target.into(),
            headers: Vec::new(),
            body: None,
            source: None,
        }
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    pub fn post(target: &str) -> Self {
        Self::new("POST", target)
    }

    /// Adds a header line. `Host` and `Content-Length` are filled in unless given.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("Authorization", format!("Bearer {token}"))
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// A body of JSON, as text or as a `serde_json::Value`.
    pub fn json(self, json: impl ToString) -> Self {
        self.header("Content-Type", "application/json").body(json.to_string())
    }

    /// Connects from another loopback address, such as `127.0.0.2`, to be another client.
    pub fn from(mut self, source: &str) -> Self {
        self.source = Some(source.parse().unwrap());
        self
    }

    /// Sends it on a connection of its own.
    #[track_caller]
    pub fn send(&self, server: SocketAddr) -> Response {
        self.try_send(server).unwrap()
    }

    pub fn try_send(&self, server: SocketAddr) -> io::Result<Response> {
        Connection::connect(server, self.source)?.try_send(self)
    }

    fn to_bytes(&self, server: SocketAddr) -> Vec<u8> {
        let lacks =
            |wanted: &str| !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        if lacks("host") {
            head += &format!("Host: {server}\r\n");
        }
        if let Some(body) = &self.body
            && lacks("content-length")
            && lacks("transfer-encoding")
        {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        [head.as_bytes(), b"\r\n", self.body.as_deref().unwrap_or_default()].concat()
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub trailers: HeaderMap,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        wire::text_of(&self.headers, name)
    }

    /// A header that must be there and be a whole number.
    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        match self.header(name).map(str::parse) {
            Some(Ok(number)) => number,
            _ => panic!("no number in `{name}` of a {} with {:?}", self.status, self.headers),
        }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_slice(&self.body) {
            Ok(json) => json,
            Err(error) => panic!("{error} in the body of a {}: {:?}", self.status, self.text()),
        }
    }
}

/// One connection, for keep-alive, raw bytes and streams. Reads time out after [`PATIENCE`].
pub struct Connection {
    server: SocketAddr,
    /// Reads what follows a head, such as events or a tunnel's bytes.
    pub reader: BufReader<TcpStream>,
}

impl Connection {
    #[track_caller]
    pub fn open(server: SocketAddr) -> Self {
        Self::connect(server, None).unwrap()
    }

    pub fn connect(server: SocketAddr, source: Option<IpAddr>) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        if let Some(source) = source {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.connect_timeout(&server.into(), PATIENCE)?;
        let stream = TcpStream::from(socket);
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { server, reader: BufReader::new(stream) })
    }

    pub fn stream(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    #[track_caller]
    pub fn send(&mut self, request: &Request) -> Response {
        self.try_send(request).unwrap()
    }

    pub fn try_send(&mut self, request: &Request) -> io::Result<Response> {
        self.write_request(request)?;
        if request.method == "HEAD" { self.read_head() } else { self.read_response() }
    }

    pub fn write_request(&mut self, request: &Request) -> io::Result<()> {
        self.write(request.to_bytes(self.server))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream().write_all(bytes.as_ref())
    }

    /// Reads the next response as far as its body. A 100 or 101 is a response too.
    pub fn read_head(&mut self) -> io::Result<Response> {
        let (line, headers) = wire::read_head(&mut self.reader)?;
        let status = line.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.ok_or_else(|| wire::invalid(format!("no status in {line:?}")))?;
        Ok(Response { status, headers, body: Vec::new(), trailers: HeaderMap::new() })
    }

    pub fn read_response(&mut self) -> io::Result<Response> {
        let mut response = self.read_head()?;
        if !matches!(response.status, 100..200 | 204 | 304) {
            match wire::read_body(&mut self.reader, &response.headers)? {
                Some(rest) => (response.body, response.trailers) = rest,
                None => response.body = self.read_to_end()?,
            }
        }
        Ok(response)
    }

    /// Reads until the server closes the connection.
    pub fn read_to_end(&mut self) -> io::Result<Vec<u8>> {
        let mut rest = Vec::new();
        self.reader.read_to_end(&mut rest)?;
        Ok(rest)
    }
}
