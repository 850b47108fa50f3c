//! The limit on guessing the token, which can be done only against a live relay.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::relay::Refusal;

const PERIOD: Duration = Duration::from_secs(60);
/// In one period, from one address.
const MAX_WRONG: u8 = 10;
/// Once this many addresses have guessed wrong in one period, all others wait for the next too.
const MAX_ADDRESSES: usize = 4096;

#[derive(Default)]
pub(super) struct Guesses {
    period_end: Option<Instant>,
    wrong: HashMap<IpAddr, u8>,
}

impl Guesses {
    /// An address that is over its limit does not learn whether it was right.
    pub fn judge(
        &mut self,
        from: IpAddr,
        now: Instant,
        is_right: impl FnOnce() -> bool,
    ) -> Result<(), Refusal> {
        if self.period_end.is_none_or(|end| now >= end) {
            *self = Self { period_end: Some(now + PERIOD), wrong: HashMap::new() };
        }
        if self.wrong.len() >= MAX_ADDRESSES || self.wrong.get(&from) == Some(&MAX_WRONG) {
            return Err(Refusal::TooManyGuesses);
        }
        if is_right() {
            return Ok(());
        }
        *self.wrong.entry(from).or_default() += 1;
        Err(Refusal::Token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_ten_wrong_guesses_a_minute_and_holds_up_no_other() {
        let (mut guesses, now) = (Guesses::default(), Instant::now());
        let [guesser, host] = [[192, 0, 2, 1], [192, 0, 2, 2]].map(IpAddr::from);
        for _ in 0..10 {
            assert_eq!(guesses.judge(guesser, now, || true), Ok(()));
            assert_eq!(guesses.judge(guesser, now, || false), Err(Refusal::Token));
        }
        assert_eq!(guesses.judge(guesser, now, || true), Err(Refusal::TooManyGuesses));
        assert_eq!(guesses.judge(host, now, || true), Ok(()));
        assert_eq!(guesses.judge(guesser, now + PERIOD, || true), Ok(()));
    }
}
