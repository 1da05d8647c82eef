//! The kinds of value that keys hold, and how each is read from text.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::catalog::{Shape, nearest};
use crate::policy::duration::{format_duration, parse_duration};
use crate::policy::settings::{Limit, Secret, Window};
use crate::time::Millis;

const MAX_TEXT: usize = 64 * 1024;

/// An error is the problem, and after `; ` its fix. A secret kind's error never quotes the text.
type Parse<T> = Box<dyn Fn(&str) -> Result<T, String>>;

pub struct Kind<T> {
    pub shape: Shape,
    pub parse: Parse<T>,
}

impl<T: 'static> Kind<T> {
    /// `parse` gets the text without the spaces around it.
    pub fn new(shape: Shape, parse: impl Fn(&str) -> Result<T, String> + 'static) -> Self {
        Self { shape, parse: Box::new(move |text| parse(text.trim())) }
    }

    pub fn then<U>(self, next: impl Fn(T) -> Result<U, String> + 'static) -> Kind<U> {
        Kind { shape: self.shape, parse: Box::new(move |text| next((self.parse)(text)?)) }
    }
}

/// Text as it was written.
pub fn text() -> Kind<String> {
    let parse = |text: &str| match text.len() {
        ..=MAX_TEXT => Ok(text.to_owned()),
        _ => Err(format!("it is longer than {} KiB; shorten it", MAX_TEXT / 1024)),
    };
    Kind { shape: Shape::Text, parse: Box::new(parse) }
}

pub(crate) fn secret() -> Kind<Secret> {
    Kind { shape: Shape::Secret, ..text().then(|text| Ok(Secret(text))) }
}

pub(crate) fn parsed<T: FromStr<Err = String> + 'static>() -> Kind<T> {
    Kind::new(Shape::Text, str::parse)
}

/// A name that goes into headers, metrics or Redis keys unescaped.
pub(crate) fn name(marks: &'static str) -> Kind<String> {
    Kind::new(Shape::Text, move |text| {
        if text.len() <= 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        {
            return Ok(text.to_owned());
        }
        Err(format!(
            "this is not a valid name; use up to 64 ASCII letters, digits and any of `{marks}`"
        ))
    })
}

pub fn flag() -> Kind<bool> {
    Kind::new(Shape::Flag, |text| match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("this is not a boolean; write true or false".to_owned()),
    })
}

pub fn number<T: TryFrom<u64> + 'static>(range: RangeInclusive<u64>) -> Kind<T> {
    let (least, most) = (*range.start(), *range.end());
    Kind::new(Shape::Number { least, most }, move |text| {
        let number = whole_number(text).filter(|number| range.contains(number));
        number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
            format!(
                "this is not a number that fits here; write a whole number from {least} to {most}"
            )
        })
    })
}

fn whole_number(text: &str) -> Option<u64> {
    text.replace('_', "").parse().ok()
}

pub(crate) fn limit() -> Kind<Limit> {
    Kind::new(Shape::Limit, |text| match whole_number(text).map(u32::try_from) {
        Some(Ok(units)) => Ok(Limit::Units(units)),
        _ if text.eq_ignore_ascii_case("unlimited") => Ok(Limit::Unlimited),
        _ if text.contains('/') => {
            Err("a limit has no time in it; write the two apart, as `limit = 100` and \
                 `window = \"60s\"`"
                .to_owned())
        }
        _ => Err(format!(
            "this is not a limit; write a whole number from 0 to {}, or \"unlimited\"",
            u32::MAX
        )),
    })
}

/// From `least` to 366 days.
pub(crate) fn millis(least: Millis) -> Kind<Millis> {
    Kind::new(Shape::Duration, move |text| {
        let length = Millis::try_from(parse_duration(text)?.as_millis()).ok();
        length.filter(|length| (least..=Window::LONGEST).contains(length)).ok_or_else(|| {
            let (least, most) = (format_duration(least), format_duration(Window::LONGEST));
            format!("this duration is out of range; write one from \"{least}\" to \"{most}\"")
        })
    })
}

pub fn duration(least: Millis) -> Kind<Duration> {
    millis(least).then(|length| Ok(Duration::from_millis(length)))
}

/// One of a few words, whatever its letter case and with `_` or a space for `-`.
pub fn choice<T: Copy + 'static>(options: &'static [(&'static str, T)]) -> Kind<T> {
    let names = || options.iter().map(|(name, _)| *name);
    Kind::new(Shape::Choice(names().collect()), move |text| {
        let word = text.replace(['_', ' '], "-");
        if let Some((_, value)) = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word))
        {
            return Ok(*value);
        }
        let guess = nearest(&word, names()).map(|name| format!("did you mean \"{name}\"? "));
        let all = names().collect::<Vec<_>>().join(", ");
        Err(format!(
            "this is not one of its values; {}The values are {all}",
            guess.unwrap_or_default()
        ))
    })
}

/// The word that [`choice`] reads as `value`.
pub(crate) fn word_for<T: PartialEq>(options: &[(&'static str, T)], value: &T) -> &'static str {
    options.iter().find(|(_, option)| option == value).map_or("", |(name, _)| name)
}
