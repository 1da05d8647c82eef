//! A stand-in API that records what reaches it.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};

use http::HeaderMap;

use crate::{free_address, wire};

/// A request as the upstream saw it.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub trailers: HeaderMap,
    /// Which connection carried it, counting from 0.
    pub connection: usize,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        wire::text_of(&self.headers, name)
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    header_lines: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, header_lines: String::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.header_lines += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    fn write(&self, request: &Received, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, header_lines, body } = self;
        let head =
            format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n{header_lines}\r\n", body.len());
        let body = if request.method == "HEAD" { &[][..] } else { body };
        stream.write_all(&[head.as_bytes(), body].concat())
    }
}

type Handler = dyn Fn(&Received, &TcpStream) -> io::Result<()> + Send + Sync;

/// An HTTP/1.1 server with a thread for each connection. Dropping it closes them all.
pub struct Upstream {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    handler: Box<Handler>,
    received: Mutex<Vec<Received>>,
    open: Mutex<Vec<Weak<TcpStream>>>,
    stopping: AtomicBool,
}

impl Upstream {
    /// Answers `ok`, with 200 or the status that the request's `X-Reply-Status` asks for.
    pub fn start() -> Self {
        Self::replying(|request| {
            let status =
                request.header("x-reply-status").map_or(200, |status| status.parse().unwrap());
            Reply::new(status).body("ok")
        })
    }

    /// `reply` may block, to hold a request in flight.
    pub fn replying(reply: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::raw(move |request, stream| reply(request).write(request, stream))
    }

    /// `handler` writes the response itself. It closes the connection by returning an error.
    pub fn raw(
        handler: impl Fn(&Received, &TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let address = free_address();
        let listener = TcpListener::bind(address).unwrap();
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            received: Mutex::default(),
            open: Mutex::default(),
            stopping: AtomicBool::new(false),
        });
        let acceptor = thread::spawn({
            let shared = shared.clone();
            move || accept(&listener, &shared)
        });
        Self { address, shared, acceptor: Some(acceptor) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every whole request so far, in order of arrival.
    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.received.lock().unwrap().len()
    }

    #[track_caller]
    pub fn last(&self) -> Received {
        self.received().pop().expect("no request reached the upstream")
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::SeqCst);
        // One more connection wakes the acceptor, which then sees the flag.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
        for stream in self.shared.open.lock().unwrap().iter().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for (connection, stream) in listener.incoming().flatten().map(Arc::new).enumerate() {
        if shared.stopping.load(Ordering::SeqCst) {
            return;
        }
        shared.open.lock().unwrap().push(Arc::downgrade(&stream));
        let shared = shared.clone();
        thread::spawn(move || serve(&stream, connection, &shared));
    }
}

fn serve(mut stream: &TcpStream, connection: usize, shared: &Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let (line, headers) = wire::read_head(&mut reader)?;
        if headers.contains_key("expect") {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let (body, trailers) = wire::read_body(&mut reader, &headers)?.unwrap_or_default();
        let mut words = line.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let request = Received { method, target, headers, body, trailers, connection };
        shared.received.lock().unwrap().push(request.clone());
        (shared.handler)(&request, stream)?;
        if line.ends_with("HTTP/1.0") || request.header("connection") == Some("close") {
            return Ok(());
        }
    }
}
