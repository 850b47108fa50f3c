//! Values that are typed the same way in a flag and in a policy file.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
pub use mcpwire_sandbox::expand_home;
use serde::{Deserialize, Deserializer};

use crate::UsageError;
use crate::text::visible;

/// Reads seconds, or parts such as `1h30m`. Every flag that takes a length of time reads it here.
pub fn duration(text: &str) -> Option<Duration> {
    // In lower case, or `30M` would be thirty months.
    let text = text.trim().to_ascii_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(&text).ok())
}

/// A [`duration`] for a time limit, which is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let sensible = Duration::from_millis(1)..=Duration::from_secs(100 * 365 * 86_400);
        duration(text)
            .filter(|span| sensible.contains(span))
            .map(Self)
            .ok_or("give seconds, or a duration such as 90s, 30m or 1h30m, above zero and below 100 years")
    }
}

/// A [`Span`] whose unit is beyond doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.parse::<f64>().is_ok_and(f64::is_normal) && !text.starts_with('-') {
            return Err(format!("add a unit, as in {text}d, {text}h or {text}min"));
        }
        if has_unit(text, "M") {
            return Err(MINUTES_OR_MONTHS.into());
        }
        let cure = "give a duration such as 30min, 12h or 7d, above zero and below 100 years";
        text.parse().map(|Span(length)| Self(length)).map_err(|_| cure.into())
    }
}

pub const MINUTES_OR_MONTHS: &str = "`m` could be minutes or months; write `min` or `months`";

pub fn has_unit(text: &str, unit: &str) -> bool {
    text.split(|character: char| !character.is_alphabetic()).any(|word| word == unit)
}

/// Bytes, or a number with a unit such as `64KiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale = match unit.trim_start() {
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "k" | "kib" => Some(1 << 10),
            "m" | "mib" => Some(1 << 20),
            "g" | "gib" => Some(1 << 30),
            _ => None,
        };
        let size = scale.and_then(|scale| number.parse::<usize>().ok()?.checked_mul(scale));
        size.map(Self).ok_or("give a number of bytes, or a size such as 64KiB or 4MiB")
    }
}

/// An empty value, as `NAME=` leaves in the environment, counts as none.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

pub fn mistake(flag: &str, value: &str, cure: &str) -> UsageError {
    UsageError(format!("{flag} {}: {cure}", visible(value)))
}

/// Reads one value as a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum OneOrMany<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match OneOrMany::deserialize(input)? {
        OneOrMany::One(one) => vec![one],
        OneOrMany::Many(many) => many,
    })
}

/// Reads a path on the command line, where `~` arrives as text if no shell started us.
pub fn path() -> impl TypedValueParser<Value = std::path::PathBuf> {
    PathBufValueParser::new().map(|path| expand_home(&path))
}

/// The one of `names` that `typed` was most likely meant to be.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// The [`nearest`], if it is near enough to be a typing mistake.
pub fn near<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(typed, names)
        .filter(|name| strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase()) >= 0.8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        let cases = [
            ("90", 90_000),
            ("1.5", 1500),
            (" 30M ", 1_800_000),
            ("1h30m", 5_400_000),
            ("500ms", 500),
            ("720h", 2_592_000_000),
        ];
        for (text, millis) in cases {
            assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", "0", "0s", "-5", "soon", "nan", "inf", "1e30", "99999999999999999999h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, size) in [("512", 512), ("64KiB", 65_536), ("2 mb", 2_000_000), ("1G", 1 << 30)] {
            assert_eq!(text.parse(), Ok(Size(size)), "{text}");
        }
        assert!("lots".parse::<Size>().is_err());
    }
}
