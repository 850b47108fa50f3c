//! A moment, as people type one.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::values::{MINUTES_OR_MONTHS, duration, has_unit};

/// Reads an age such as `30d`, or a date or time that is local unless it has an offset, as
/// microseconds since the Unix epoch.
pub fn parse(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let aged = || {
        let age = duration(text.to_lowercase().trim_end_matches("ago"))?;
        let age = SignedDuration::try_from(age).unwrap_or(SignedDuration::MAX);
        Some(Timestamp::now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH))
    };
    // `M` is months to some and minutes to others, even in a filter.
    if has_unit(text, "M") {
        return Err(MINUTES_OR_MONTHS.into());
    }
    // A bare number could be seconds, days or a date.
    let is_bare = text.to_lowercase().trim_end_matches("ago").trim_end().parse::<f64>().is_ok();
    let moment = moment(text).or_else(aged).filter(|_| !is_bare || text == "0");
    let moment = moment
        .ok_or("give an age such as 30d, 12h or 90min, or a time such as 2026-05-01 or 2026-05-01T14:30")?;
    Ok(moment.as_microsecond())
}

/// Reads a date or a time, which is local unless it has an offset.
pub fn moment(text: &str) -> Option<Timestamp> {
    let local = || TimeZone::system().to_timestamp(text.trim().parse::<DateTime>().ok()?).ok();
    text.trim().parse().ok().or_else(local)
}

/// The same for a moment before which things are deleted, where a guess at `6m` is not good enough either.
pub fn cutoff(text: &str) -> Result<i64, String> {
    if has_unit(text, "m") { Err(MINUTES_OR_MONTHS.into()) } else { parse(text) }
}

/// An age past which things are deleted.
pub fn retention(text: &str) -> Result<Duration, String> {
    cutoff(text)?;
    duration(text)
        .filter(|age| *age >= Duration::from_secs(1))
        .ok_or_else(|| "give an age such as 30d or 12h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_counts_back_from_now() {
        for text in ["2d", "48H", " 2 days ago ", "1d 24h"] {
            let age = Timestamp::now().as_second() - parse(text).unwrap() / 1_000_000;
            assert!((172_799..172_900).contains(&age), "{text}: {age}");
        }
    }

    #[test]
    fn a_time_may_be_a_date_or_carry_an_offset() {
        assert_eq!(parse("1970-01-01T01:00:01+01:00"), Ok(1_000_000));
        assert_eq!(parse("2026-05-01"), Ok(parse("2026-05-01 00:00").unwrap()));
    }

    #[test]
    fn what_could_delete_the_wrong_sessions_is_refused() {
        for text in ["30", "1.5", "30 ago", "3M", "", "-1d", "soon", "20260501"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse("6m").is_ok() && cutoff("6min").is_ok() && retention("6 months").is_ok());
        assert!(cutoff("6m").is_err() && cutoff("1y 6m").is_err());
        assert!(["6m", "6M", "30", "0", "2026-05-01"].iter().all(|text| retention(text).is_err()));
    }
}
