//! No log line and no `--log-format` panics or hangs the parser, and an entry is always one that the
//! limiter takes and that survives its wait. The input's first line is also tried as the format.

#![no_main]

use std::sync::{LazyLock, Mutex};

use libfuzzer_sys::fuzz_target;

use self::replay::entry::Entry;
use self::replay::log::{Extra, Hints, LogFormat, LogState, Parser};

// The parser is part of the binary, so its files are compiled here.
#[allow(dead_code, unused_imports)]
#[path = "../../crates/penstock-cli/src/replay"]
mod replay {
    pub mod entry;
    pub mod log;
}

mod numbers {
    pub type Millis = u64;
}

static EXTRAS: LazyLock<[Extra; 5]> = LazyLock::new(|| {
    let referer = Extra::Header(http::header::REFERER);
    [Extra::Host, Extra::Query, Extra::Forwarded, referer, Extra::Cookie("sid".to_owned())]
});
/// Making it takes far longer than reading an input.
static BUILT_IN: LazyLock<Mutex<Parser>> =
    LazyLock::new(|| Parser::new(&*EXTRAS, &Hints::default()).unwrap().into());

fn parser_for(format: &[u8]) -> Option<Parser> {
    let format: LogFormat = str::from_utf8(format).ok()?.parse().ok()?;
    Parser::new(&*EXTRAS, &Hints { formats: vec![format], ..Hints::default() }).ok()
}

fuzz_target!(|input: &[u8]| {
    let lines = || input.split(|&byte| byte == b'\n');
    let (mut given, mut built_in) = (lines().next().and_then(parser_for), BUILT_IN.lock().unwrap());
    let (parser, mut log) = (given.as_mut().unwrap_or(&mut built_in), LogState::default());
    for line in lines() {
        let Ok((entry, _)) = parser.parse(line, &mut log) else { continue };
        assert!(http::Method::from_bytes(entry.method).is_ok());
        assert!(entry.target.iter().all(u8::is_ascii_graphic));
        assert_eq!(entry.extras.count(), EXTRAS.len());
        let mut held = Vec::new();
        entry.write(&mut held);
        assert_eq!(Entry::read(&mut held.as_slice()), Some(entry));
    }
});
