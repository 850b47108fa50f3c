//! The tickets that a host answers to: its own, and those of its invitations.

use std::cell::{Ref, RefCell};

use crate::transport::noise::{Hint, HintKey, Identities};
use crate::{CloseReason, HostConfig, Identity, Ticket};

/// One guest's own ticket.
#[derive(Debug, Clone)]
pub struct Invitation {
    /// Its key pair, from [`Identity::derive`].
    pub identity: Identity,
    /// What its holder is told in place of a welcome, once it admits nobody.
    pub ended: Option<CloseReason>,
}

pub(super) struct Keyring {
    /// `None` if only invitations admit.
    open: Option<Identity>,
    invitations: RefCell<Vec<Invitation>>,
    /// One for each invitation.
    hint_keys: RefCell<Vec<HintKey>>,
}

impl Keyring {
    pub fn new(config: &HostConfig) -> Self {
        let (invitations, hint_keys) = Default::default();
        Self { open: (!config.invited_only).then(|| config.identity.clone()), invitations, hint_keys }
    }

    pub fn invitations(&self) -> Ref<'_, Vec<Invitation>> {
        self.invitations.borrow()
    }

    /// Returns whether a ticket that admitted no longer does.
    pub fn replace(&self, invitations: Vec<Invitation>) -> bool {
        self.hint_keys.replace(invitations.iter().map(|it| HintKey::new(&it.identity.ticket())).collect());
        let before = self.invitations.replace(invitations);
        before.iter().any(|it| it.ended.is_none() && self.refusal(&it.identity.ticket()).is_some())
    }

    /// Why `ticket` admits nobody. One that has left the list counts as revoked.
    pub fn refusal(&self, ticket: &Ticket) -> Option<CloseReason> {
        if self.open.as_ref().is_some_and(|open| open.ticket() == *ticket) {
            return None;
        }
        let invitations = self.invitations();
        let invitation = invitations.iter().find(|it| it.identity.ticket() == *ticket);
        invitation.map_or(Some(CloseReason::Revoked), |it| it.ended.clone())
    }
}

impl Identities for Keyring {
    fn open(&self) -> Option<Identity> {
        self.open.clone()
    }

    fn has_invitations(&self) -> bool {
        !self.invitations().is_empty()
    }

    fn invited(&self, opening: &[u8], hint: &Hint) -> Option<Identity> {
        let index = self.hint_keys.borrow().iter().position(|key| key.fits(opening, hint))?;
        Some(self.invitations()[index].identity.clone())
    }
}
