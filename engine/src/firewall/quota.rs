//! What a principal has used of its time, its calls and its rate.

use std::collections::VecDeque;
use std::time::Duration;

use crate::action::Save;
use crate::reason::ExitReason;
use crate::refusal::Refusal;
use crate::rules::{Principal, Quota, Rate, Usage};
use crate::time::Now;

/// A saved rate window is cut into this many parts. After a restart a call counts for at most one part too long.
const SAVED_GROUPS: u64 = 8;

#[derive(Debug)]
pub(crate) struct QuotaState {
    principal: Principal,
    quota: Quota,
    granted: Now,
    usage: Usage,
    is_saved: bool,
    /// When each call that counts against the rate stops doing so. A token bucket would be smaller, but lets through
    /// twice the rate across its edge.
    window: VecDeque<Duration>,
}

impl QuotaState {
    pub fn new(principal: Principal, quota: Quota, usage: Option<Usage>, now: Now) -> Self {
        let (is_saved, usage) = (usage.is_some(), usage.unwrap_or_default());
        let window = rebuild_window(quota.rate, &usage, now);
        Self { principal, quota, granted: now, usage, is_saved, window }
    }

    pub fn replace(&mut self, quota: Quota, now: Now) {
        if quota.rate.map(|rate| rate.per) != self.quota.rate.map(|rate| rate.per) {
            self.window = rebuild_window(quota.rate, &self.usage, now);
        }
        (self.quota, self.granted) = (quota, now);
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved
    }

    pub fn is_limited(&self) -> bool {
        self.quota != Quota::default()
    }

    pub fn limits_calls(&self) -> bool {
        self.quota.max_calls.is_some() || self.quota.rate.is_some()
    }

    pub fn time_left(&self, now: Now) -> Option<Duration> {
        self.quota.ttl.map(|ttl| ttl.saturating_sub(now.since(self.granted)))
    }

    pub fn is_spent(&self) -> bool {
        self.quota.max_calls.is_some_and(|max| self.usage.calls >= max)
    }

    /// Why no more calls may be made at all, if so.
    pub fn end(&self, now: Now) -> Option<ExitReason> {
        let is_expired = self.time_left(now) == Some(Duration::ZERO);
        is_expired.then_some(ExitReason::Expired).or(self.is_spent().then_some(ExitReason::BudgetSpent))
    }

    /// Whether one more call may be made now.
    pub fn check(&mut self, now: Duration) -> Result<(), Refusal> {
        if self.is_spent() {
            return Err(Refusal::BudgetSpent);
        }
        let Some(rate) = self.quota.rate else { return Ok(()) };
        while self.window.pop_front_if(|until| *until <= now).is_some() {}
        match self.window.len().checked_sub(rate.calls.get() as usize) {
            Some(excess) => Err(Refusal::Rate(self.window[excess].saturating_sub(now))),
            None => Ok(()),
        }
    }

    /// Counts a call that [`Self::check`] has just let through, and gives what must be saved before it is forwarded.
    pub fn spend(&mut self, now: Now) -> Option<Save> {
        self.usage.calls += 1;
        if let Some(rate) = self.quota.rate {
            self.window.push_back(now.steady + rate.per);
            let (at, per) = (now.wall.as_millis() as u64 + 1, rate.per.as_millis() as u64);
            let (recent, part) = (&mut self.usage.recent, |time: u64| time / (per / SAVED_GROUPS).max(1));
            recent.retain(|&(last, _)| last.saturating_add(per) > at);
            recent.push((at, 1));
            // All groups are looked at, since those of a shorter period fall into one part of a longer one.
            recent.dedup_by(|later, kept| {
                let is_same = part(kept.0) >= part(later.0);
                if is_same {
                    *kept = (kept.0.max(later.0), kept.1.saturating_add(later.1));
                }
                is_same
            });
        }
        self.is_saved.then(|| Save::Usage(self.principal.clone(), self.usage.clone()))
    }
}

/// Until when each of the recent calls counts against `rate`, which need not be the one that they were made under.
fn rebuild_window(rate: Option<Rate>, usage: &Usage, now: Now) -> VecDeque<Duration> {
    let Some(rate) = rate else { return VecDeque::new() };
    let ends = usage.recent.iter().flat_map(|&(at, calls)| {
        // If the clock was set back since, the calls count as made just now.
        let age = now.wall.saturating_sub(Duration::from_millis(at));
        std::iter::repeat_n(now.steady + rate.per.saturating_sub(age), calls.min(rate.calls.get()) as usize)
    });
    ends.collect()
}
