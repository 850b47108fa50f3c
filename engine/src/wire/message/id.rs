//! Request ids.

use std::fmt;

use super::MAX_NAME;
use crate::wire::json::{self, Kind, Value};

/// The largest integer that JavaScript reads exactly.
const MAX_SAFE: i64 = (1 << 53) - 1;

/// An id, compared by what it means and not by its spelling. A string never equals a number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    /// An integer that every parser reads exactly.
    Integer(i64),
    /// A string.
    Text(String),
    /// A fraction, or an integer that some parsers would round, as written.
    OtherNumber(String),
}

impl Id {
    /// `None` if no reply could carry this value as its id.
    pub fn read(value: Value<'_>) -> Option<Self> {
        match value.kind() {
            _ if value.raw().len() > MAX_NAME => None,
            Kind::String => value.as_str().map(|text| Self::Text(text.into_owned())),
            // Nearly every id is a counter, which needs no floating point.
            Kind::Number if value.raw().len() < 16 && value.raw().iter().all(u8::is_ascii_digit) => Some(
                Self::Integer(value.raw().iter().fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0'))),
            ),
            Kind::Number => {
                let number = value.as_f64().filter(|number| number.is_finite())?;
                Some(match number.fract() == 0.0 && number.abs() <= MAX_SAFE as f64 {
                    true => Self::Integer(number as i64),
                    false => Self::OtherNumber(String::from_utf8_lossy(value.raw()).into_owned()),
                })
            }
            _ => None,
        }
    }

    /// Whether a careless peer could have turned one of these ids into the other, by writing a number as a string
    /// or the reverse, or by rounding a number that is too large for JavaScript.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(text), Self::Integer(number)) | (Self::Integer(number), Self::Text(text)) => {
                text.parse() == Ok(*number)
            }
            (Self::OtherNumber(own), Self::OtherNumber(text) | Self::Text(text)) => {
                own.parse::<f64>().is_ok_and(|own| text.parse() == Ok(own))
            }
            _ => false,
        }
    }

    /// Whether every server would echo `value`, which this id was read from, unchanged.
    pub(crate) fn is_plain(&self, value: Value<'_>) -> bool {
        match self {
            Self::Text(_) => true,
            Self::Integer(_) => value.raw() != b"-0" && !value.raw().iter().any(|byte| b".eE".contains(byte)),
            Self::OtherNumber(_) => false,
        }
    }
}

/// The id as JSON.
impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(formatter),
            Self::Text(text) => formatter.write_str(&json::quote(text)),
            Self::OtherNumber(text) => formatter.write_str(text),
        }
    }
}
