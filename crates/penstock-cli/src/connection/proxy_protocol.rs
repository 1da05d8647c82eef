//! The PROXY protocol header, by which a load balancer names the client of a TCP connection.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// `PROXY UNKNOWN\r\n`.
const SHORTEST: usize = 15;
const LONGEST_LINE: usize = 107;

/// Reads the header and not a byte more. `None` where it names no client, as in a health check.
pub async fn read_source(stream: &mut TcpStream) -> io::Result<Option<SocketAddr>> {
    let mut header = vec![0; SHORTEST];
    stream.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        read_binary(stream, header).await
    } else if header.starts_with(v1::PROTOCOL_PREFIX.as_bytes()) {
        read_text(stream, header).await
    } else {
        Err(invalid("the connection does not start with one"))
    }
}

async fn read_binary(
    stream: &mut TcpStream,
    mut header: Vec<u8>,
) -> io::Result<Option<SocketAddr>> {
    let length = [header[SHORTEST - 1], stream.read_u8().await?];
    header.push(length[1]);
    read_more(stream, &mut header, u16::from_be_bytes(length).into()).await?;
    let header = v2::Header::try_from(&header[..]).map_err(invalid)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(v4)) => {
            Some((v4.source_address, v4.source_port).into())
        }
        (v2::Command::Proxy, v2::Addresses::IPv6(v6)) => {
            Some((v6.source_address, v6.source_port).into())
        }
        _ => None,
    })
}

async fn read_text(stream: &mut TcpStream, mut line: Vec<u8>) -> io::Result<Option<SocketAddr>> {
    let mut ahead = [0; LONGEST_LINE];
    while !line.ends_with(b"\n") {
        if line.len() == LONGEST_LINE {
            return Err(invalid("its line is too long"));
        }
        let seen = stream.peek(&mut ahead[line.len()..]).await?;
        let end = memchr::memchr(b'\n', &ahead[line.len()..][..seen]);
        // Asking for a byte at the end of the stream turns that into an error.
        read_more(stream, &mut line, end.map_or(seen.max(1), |end| end + 1)).await?;
    }
    Ok(match v1::Header::try_from(&line[..]).map_err(invalid)?.addresses {
        v1::Addresses::Tcp4(v4) => Some((v4.source_address, v4.source_port).into()),
        v1::Addresses::Tcp6(v6) => Some((v6.source_address, v6.source_port).into()),
        v1::Addresses::Unknown => None,
    })
}

async fn read_more(stream: &mut TcpStream, bytes: &mut Vec<u8>, more: usize) -> io::Result<()> {
    let start = bytes.len();
    bytes.resize(start + more, 0);
    stream.read_exact(&mut bytes[start..]).await.map(drop)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}
