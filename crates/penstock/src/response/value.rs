//! Header values that are cheap to make on every response.

use std::cell::RefCell;
use std::sync::LazyLock;

use http::HeaderValue;
use smallvec::SmallVec;

/// What a header can say, in the form that each sink takes most cheaply.
pub(crate) trait Value: Sized {
    fn header_value(self) -> HeaderValue;

    fn show(self, take: impl FnOnce(&[u8]));
}

impl Value for u64 {
    /// Most limits, counts and waits are small, and those need no allocation.
    fn header_value(self) -> HeaderValue {
        static SMALL: LazyLock<String> =
            LazyLock::new(|| (0..10_000).map(|number| format!("{number:04}")).collect());
        if self >= 10_000 {
            return from_ascii(itoa::Buffer::new().format(self).as_bytes());
        }
        let end = 4 * (self as usize + 1);
        HeaderValue::from_static(&SMALL[end - 1 - self.checked_ilog10().unwrap_or(0) as usize..end])
    }

    fn show(self, take: impl FnOnce(&[u8])) {
        take(itoa::Buffer::new().format(self).as_bytes());
    }
}

/// A number that many responses share, such as a Unix time or a limit.
pub(super) struct Recurring(pub u64);

impl Value for Recurring {
    fn header_value(self) -> HeaderValue {
        const PLACES: usize = 64;
        thread_local! {
            static RECENT: RefCell<[Option<(u64, HeaderValue)>; PLACES]> =
                const { RefCell::new([const { None }; PLACES]) };
        }
        let Self(wanted) = self;
        if wanted < 10_000 {
            return wanted.header_value();
        }
        let recall = |recent: &RefCell<[_; PLACES]>| match &mut recent.borrow_mut()
            [wanted as usize % PLACES]
        {
            Some((held, value)) if *held == wanted => HeaderValue::clone(value),
            place => place.insert((wanted, wanted.header_value())).1.clone(),
        };
        RECENT.try_with(recall).unwrap_or_else(|_| wanted.header_value())
    }

    fn show(self, take: impl FnOnce(&[u8])) {
        self.0.show(take);
    }
}

impl Value for &HeaderValue {
    fn header_value(self) -> HeaderValue {
        self.clone()
    }

    fn show(self, take: impl FnOnce(&[u8])) {
        take(self.as_bytes());
    }
}

impl Value for &mut Text {
    fn header_value(self) -> HeaderValue {
        from_ascii(&self.0)
    }

    fn show(self, take: impl FnOnce(&[u8])) {
        take(&self.0);
    }
}

fn from_ascii(bytes: &[u8]) -> HeaderValue {
    // Only numbers, punctuation and validated tier names come here.
    HeaderValue::from_bytes(bytes).unwrap_or(HeaderValue::from_static(""))
}

/// A value put together on the stack.
#[derive(Default)]
pub(super) struct Text(SmallVec<[u8; 128]>);

impl Text {
    pub(super) fn push(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub(super) fn field(&mut self, label: &str, number: u64) -> &mut Self {
        self.push(label).push(itoa::Buffer::new().format(number))
    }

    /// Starts a list item.
    pub(super) fn item(&mut self) -> &mut Self {
        if self.0.is_empty() { self } else { self.push(", ") }
    }
}
