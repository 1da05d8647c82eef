//! A request's head, kept in case it has to be sent again.

use http::{Extensions, HeaderName, HeaderValue, Method, Request, Uri};

use super::upload::Upload;

/// Nearly every one is thrown away unused, so its fields are kept as text: that costs a third of
/// what cloning their map does.
pub struct RetryHead {
    method: Method,
    target: Uri,
    /// Names and values in turn, each ended by a line feed, which neither can hold.
    fields: Vec<u8>,
    /// These hold the spelling of the names.
    extensions: Extensions,
}

impl RetryHead {
    pub fn of(request: &Request<Upload>) -> Self {
        let mut fields = Vec::with_capacity(1024);
        for (name, value) in request.headers() {
            for text in [name.as_str().as_bytes(), value.as_bytes()] {
                fields.extend_from_slice(text);
                fields.push(b'\n');
            }
        }
        let (method, target) = (request.method().clone(), request.uri().clone());
        Self { method, target, fields, extensions: request.extensions().clone() }
    }

    pub fn into_request(self) -> Box<Request<Upload>> {
        let mut request = Box::new(Request::new(Upload::default()));
        (*request.method_mut(), *request.uri_mut()) = (self.method, self.target);
        *request.extensions_mut() = self.extensions;
        let mut lines = self.fields.split(|&byte| byte == b'\n');
        while let (Some(Ok(name)), Some(Ok(value))) = (
            lines.next().map(HeaderName::from_lowercase),
            lines.next().map(HeaderValue::from_bytes),
        ) {
            request.headers_mut().append(name, value);
        }
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_back_every_field() {
        let mut request = Request::options("/a?b=c").extension(7_u8);
        for (name, value) in [("a", &b"1: 2"[..]), ("empty", b""), ("a", b"\xff\t"), ("`", b"z")] {
            request = request.header(name, value);
        }
        let request = request.body(Upload::default()).unwrap();
        let again = RetryHead::of(&request).into_request();
        assert_eq!((again.method(), again.uri()), (request.method(), request.uri()));
        assert_eq!(again.headers(), request.headers());
        assert_eq!(again.extensions().get(), Some(&7_u8));
    }
}
