//! Guests whose hello is not answered yet, because their server is still starting.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Beyond this the oldest is dropped, and dials again.
const MAX_WAITING: usize = 64;
/// A guest gives up a hello after five seconds, and says it again on another connection. Admitting the old one too
/// would start a server for nobody, and keep it for the whole resume window.
const HELLO_LIFETIME: Duration = Duration::from_secs(4);

pub(super) struct Waiting<T>(VecDeque<(Instant, T)>);

impl<T> Waiting<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, now: Instant, guest: T) {
        if self.0.len() == MAX_WAITING {
            self.0.pop_front();
        }
        self.0.push_back((now, guest));
    }

    /// The first guest that `is_ready`, of those that still wait for an answer.
    pub fn take(&mut self, now: Instant, is_ready: impl Fn(&T) -> bool) -> Option<T> {
        self.0.retain(|(since, _)| now < *since + HELLO_LIFETIME);
        let index = self.0.iter().position(|(_, guest)| is_ready(guest))?;
        self.0.remove(index).map(|(_, guest)| guest)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hello_that_a_guest_has_not_given_up_is_admitted() {
        let (mut waiting, start) = (Waiting::new(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        [0, 5, 10].into_iter().for_each(|second| waiting.push(at(second), second));
        assert_eq!(waiting.take(at(11), |_| false), None);
        assert_eq!([(); 2].map(|()| waiting.take(at(12), |_| true)), [Some(10), None]);
    }
}
