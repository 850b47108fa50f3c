//! The call budget and the rate, which all guests draw on together.

use std::collections::VecDeque;
use std::time::Duration;

use crate::policy::Rate;
use crate::refusal::Refusal;

#[derive(Debug)]
pub(crate) struct Allowance {
    left: Option<u64>,
    rate: Option<Rate>,
    /// When the latest calls were made. A bucket would let through twice the rate across its edge.
    recent: VecDeque<Duration>,
}

impl Allowance {
    pub fn new(budget: Option<u64>, rate: Option<Rate>) -> Self {
        Self { left: budget, rate, recent: VecDeque::new() }
    }

    pub fn is_spent(&self) -> bool {
        self.left == Some(0)
    }

    /// Whether one more call may be made now.
    pub fn check(&mut self, now: Duration) -> Result<(), Refusal> {
        if self.is_spent() {
            return Err(Refusal::BudgetSpent);
        }
        let Some(rate) = self.rate else { return Ok(()) };
        while self.recent.pop_front_if(|made| *made + rate.per <= now).is_some() {}
        match self.recent.front() {
            Some(&oldest) if self.recent.len() >= rate.calls.get() as usize => {
                Err(Refusal::Rate(oldest + rate.per - now))
            }
            _ => Ok(()),
        }
    }

    /// Counts a call that [`Self::check`] has just let through.
    pub fn spend(&mut self, now: Duration) {
        self.left = self.left.map(|left| left.saturating_sub(1));
        if self.rate.is_some() {
            self.recent.push_back(now);
        }
    }
}
