//! Reads HTTP/1 messages off a socket, for both the client and the upstream.

use std::io::{self, BufRead, ErrorKind, Read};

use http::{HeaderMap, HeaderName, HeaderValue};

const MAX_HEADERS: usize = 1024;

/// Reads a message's first line and its header fields.
pub fn read_head(reader: &mut impl BufRead) -> io::Result<(String, HeaderMap)> {
    let first_line = String::from_utf8_lossy(&read_line(reader)?).trim_end().to_owned();
    Ok((first_line, read_fields(reader)?))
}

/// Reads a body and its trailers. `None` where the head declares neither a length nor chunks.
pub fn read_body(
    reader: &mut impl BufRead,
    head: &HeaderMap,
) -> io::Result<Option<(Vec<u8>, HeaderMap)>> {
    let mut body = Vec::new();
    if head.contains_key("transfer-encoding") {
        loop {
            let size = httparse::parse_chunk_size(&read_line(reader)?).map_err(invalid)?;
            match size {
                httparse::Status::Complete((_, 0)) => {
                    return Ok(Some((body, read_fields(reader)?)));
                }
                httparse::Status::Complete((_, size)) => read_exactly(reader, size, &mut body)?,
                httparse::Status::Partial => return Err(invalid("bad chunk size")),
            }
            read_line(reader)?;
        }
    }
    let Some(length) = text_of(head, "content-length") else { return Ok(None) };
    read_exactly(reader, length.parse().map_err(invalid)?, &mut body)?;
    Ok(Some((body, HeaderMap::new())))
}

/// The first value of a field.
pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
}

pub fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

fn read_fields(reader: &mut impl BufRead) -> io::Result<HeaderMap> {
    let mut block = Vec::new();
    loop {
        let line = read_line(reader)?;
        block.extend_from_slice(&line);
        if line.trim_ascii().is_empty() {
            break;
        }
    }
    let mut fields = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let (_, fields) = httparse::parse_headers(&block, &mut fields).map_err(invalid)?.unwrap();
    let parse = |field: &httparse::Header<'_>| {
        let name = HeaderName::try_from(field.name).map_err(invalid)?;
        Ok((name, HeaderValue::from_bytes(field.value).map_err(invalid)?))
    };
    fields.iter().map(parse).collect()
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

fn read_exactly(reader: &mut impl BufRead, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
    let read = reader.take(length).read_to_end(into)?;
    if read as u64 == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
