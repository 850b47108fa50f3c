//! What all guests share, and the queue of actions.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::allowance::Allowance;
use crate::approval::ApprovalId;
use crate::engine::Role;
use crate::event::Action;
use crate::message::Id;
use crate::policy::{NoMarker, Policy};
use crate::record::{Fact, GuestId, Record, Totals};
use crate::refusal::Withheld;
use crate::time::Now;

pub(crate) struct Context {
    pub role: Role,
    pub policy: Policy,
    /// Whether messages are judged. If not, they are only watched.
    pub guarded: bool,
    pub now: Now,
    pub actions: VecDeque<Action>,
    pub allowance: Allowance,
    pub totals: Totals,
    pub operator_present: bool,
    /// Whether the record already says that there is nobody to ask.
    pub has_explained_denials: bool,
    /// Tools that the operator has approved for good.
    pub always: BTreeSet<Arc<str>>,
    own_prefix: String,
    serial: u64,
}

impl Context {
    pub fn new(role: Role, mut policy: Policy, seed: u128, now: Now) -> Self {
        if policy.redactor.is_some() {
            policy.rules.insert(0, Box::new(NoMarker::new()));
        }
        Self {
            role,
            guarded: role != Role::Wrap || policy.judges_messages(),
            allowance: Allowance::new(policy.max_calls, policy.rate),
            policy,
            now,
            actions: VecDeque::new(),
            totals: Totals::default(),
            operator_present: role == Role::Share,
            has_explained_denials: false,
            always: BTreeSet::new(),
            own_prefix: format!("mcpwire-{seed:032x}-"),
            serial: 0,
        }
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn record(&mut self, guest: Option<GuestId>, fact: Fact) {
        self.act(Action::Record(Record { at: self.now.wall, guest, fact }));
    }

    /// What of the client's the server may not use.
    pub fn withheld(&self) -> &'static [Withheld] {
        match self.role {
            Role::Wrap => &[],
            Role::Join if !self.policy.allow_sampling => &[Withheld::Roots, Withheld::Sampling],
            Role::Share | Role::Join => &[Withheld::Roots],
        }
    }

    /// A fresh name for a request of our own. Neither side may use one, so none can collide.
    pub fn own_name(&mut self) -> String {
        self.serial += 1;
        format!("{}{}", self.own_prefix, self.serial)
    }

    pub fn is_own(&self, id: &Id) -> bool {
        matches!(id, Id::Text(text) if text.starts_with(&self.own_prefix))
    }

    pub fn approval_id(&mut self) -> ApprovalId {
        self.serial += 1;
        ApprovalId(self.serial)
    }
}
