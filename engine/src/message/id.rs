//! Request ids.

use std::fmt;

use super::MAX_NAME;
use crate::json::{self, Kind, Value};

/// The largest integer that JavaScript reads exactly.
const MAX_SAFE: i64 = (1 << 53) - 1;

/// An id, compared by what it means and not by its spelling. A string never equals a number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Id {
    Integer(i64),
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

    /// Whether every server would echo `value`, which this id was read from, unchanged.
    pub fn is_plain(&self, value: Value<'_>) -> bool {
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
