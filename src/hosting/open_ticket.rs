//! The admission of `share`: everyone who holds the ticket, under one quota.

use std::time::{Duration, Instant, SystemTime};

use mcpwire_engine::rules::{Grant, Principal, Quota, Usage};
use mcpwire_engine::{Arrival, Event, Save};
use mcpwire_runtime_smol::endpoints::ListenerEvent;

use super::{Admission, RuleTable};
use crate::audit::Secrets;
use crate::config::quota_file::{QuotaError, QuotaFile};
use crate::config::{Config, Offer};

pub struct OpenTicket {
    ticket: String,
    /// Set if the ticket outlives this run.
    quota_file: Option<QuotaFile>,
    started: (Instant, SystemTime),
}

impl OpenTicket {
    pub fn new(ticket: String, quota_file: Option<QuotaFile>) -> Self {
        Self { ticket, quota_file, started: (Instant::now(), SystemTime::now()) }
    }

    /// What is left under `config`, whose limits count from the start of this run, and what was used before that.
    pub fn quota(&mut self, config: &Config) -> Result<(Quota, Option<Usage>), QuotaError> {
        let asked = config.rules.quota();
        let asked = Quota { ttl: asked.ttl.map(|ttl| ttl.saturating_sub(self.elapsed())), ..asked };
        // A policy file can gain a budget at any time, against which the earlier calls must count too.
        let always_count = config.policy_file().is_some();
        self.quota_file.as_mut().map_or(Ok((asked, None)), |file| file.begin(asked, always_count))
    }

    /// The steady clock stops while the machine sleeps, and the wall clock can be set back, so the further one counts.
    fn elapsed(&self) -> Duration {
        self.started.0.elapsed().max(self.started.1.elapsed().unwrap_or_default())
    }

    /// What to tell the host if an earlier run left limits that go on.
    pub fn continuation(&self) -> Option<String> {
        self.quota_file.as_ref()?.continuation()
    }
}

impl Admission for OpenTicket {
    fn can_change(&self) -> bool {
        false
    }

    fn refresh(&mut self, secrets: &Secrets, _mistake: Option<&str>) -> anyhow::Result<bool> {
        secrets.conceal(&std::mem::take(&mut self.ticket));
        Ok(false)
    }

    fn grants(&mut self, offer: &Offer, rules: &RuleTable) -> anyhow::Result<Vec<ListenerEvent>> {
        let (quota, usage) = self.quota(&offer.common)?;
        let servers = rules.iter().map(|(name, by_role)| (name.clone(), by_role[&None].clone())).collect();
        let grant = Grant { servers, quota, usage, ..Grant::default() };
        Ok(vec![ListenerEvent::Changed(Event::Grant(Principal::default(), grant))])
    }

    fn server_for(&self, _arrival: &Arrival, offer: &Offer) -> Option<std::sync::Arc<str>> {
        offer.servers.keys().next().cloned()
    }

    fn is_locked(&self) -> bool {
        self.quota_file.as_ref().is_some_and(QuotaFile::is_locked)
    }

    fn save(&mut self, save: Save) -> anyhow::Result<()> {
        match (save, &mut self.quota_file) {
            (Save::Usage(_, usage), Some(file)) => Ok(file.save_usage(usage)?),
            (Save::Lock(locked), Some(file)) => Ok(file.save_lock(locked)?),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Mode;
    use crate::config::Layer;

    #[test]
    fn a_reload_gives_back_none_of_the_time_that_the_machine_slept() {
        let config = Config::load(Mode::Share, &Layer::from_words(&["--ttl=8h".into()]).unwrap()).unwrap();
        let mut ticket = OpenTicket::new(String::new(), None);
        ticket.started.1 -= Duration::from_secs(9 * 3600);
        assert_eq!(ticket.quota(&config).unwrap().0.ttl, Some(Duration::ZERO));
    }
}
