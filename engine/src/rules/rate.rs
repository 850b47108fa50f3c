//! A limit on calls in a span of time.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

const UNITS: [(u64, [&str; 3]); 3] =
    [(1, ["s", "sec", "second"]), (60, ["m", "min", "minute"]), (3600, ["h", "hr", "hour"])];

/// At most `calls` in any span of length `per`. It is written `60/m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many calls.
    pub calls: NonZeroU32,
    /// In how long.
    pub per: Duration,
}

/// The text is not a rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a rate is a number of calls above zero and a unit: 5/s, 60/m or 1000/h")]
pub struct RateError;

impl FromStr for Rate {
    type Err = RateError;

    fn from_str(text: &str) -> Result<Self, RateError> {
        let (calls, unit) = text.split_once('/').ok_or(RateError)?;
        let named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(unit.trim()));
        let (seconds, _) = UNITS.iter().find(|(_, names)| named(names)).ok_or(RateError)?;
        Ok(Self { calls: calls.trim().parse().map_err(|_| RateError)?, per: Duration::from_secs(*seconds) })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(seconds, _)| Duration::from_secs(*seconds) == self.per) {
            Some((_, [unit, ..])) => write!(formatter, "{}/{unit}", self.calls),
            None => write!(formatter, "{}/{:?}", self.calls, self.per),
        }
    }
}
