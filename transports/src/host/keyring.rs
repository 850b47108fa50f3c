//! The tickets that a host answers to: its own, and those of its invitations.

use std::cell::{Ref, RefCell};

use smol::channel::{Receiver, Sender};

use super::pointers::Listing;
use crate::discovery::cache::Hints;
use crate::discovery::record::Refusal;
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
    root: Identity,
    /// `None` if only invitations admit.
    open: Option<Identity>,
    invitations: RefCell<Vec<Invitation>>,
    /// One for each invitation.
    hint_keys: RefCell<Vec<HintKey>>,
    changes: (Sender<()>, Receiver<()>),
}

impl Keyring {
    pub fn new(config: &HostConfig) -> Self {
        let (invitations, hint_keys) = Default::default();
        let (root, changes) = (config.identity.clone(), smol::channel::bounded(1));
        Self { open: (!config.invited_only).then(|| root.clone()), root, invitations, hint_keys, changes }
    }

    fn invitations(&self) -> Ref<'_, Vec<Invitation>> {
        self.invitations.borrow()
    }

    /// Returns whether a ticket that admitted no longer does.
    pub fn replace(&self, invitations: Vec<Invitation>) -> bool {
        self.hint_keys.replace(invitations.iter().map(|it| HintKey::new(&it.identity.ticket())).collect());
        let before = self.invitations.replace(invitations);
        let _ = self.changes.0.try_send(());
        before.iter().any(|it| it.ended.is_none() && self.refusal(&it.identity.ticket()).is_some())
    }

    /// Waits until the list has been replaced. Only one task may.
    pub async fn changed(&self) {
        let _ = self.changes.1.recv().await;
    }

    /// The identities whose tickets admit.
    pub fn live(&self) -> Vec<Identity> {
        let invitations = self.invitations();
        let invited = invitations.iter().filter(|it| it.ended.is_none()).map(|it| &it.identity);
        self.open.iter().chain(invited).cloned().collect()
    }

    /// The identities of ended invitations.
    pub fn ended(&self) -> Vec<Identity> {
        self.invitations().iter().filter(|it| it.ended.is_some()).map(|it| it.identity.clone()).collect()
    }

    /// Whose record holds the addresses: the open ticket's, or the one that all live tickets share.
    pub fn publishing_identity(&self) -> Identity {
        match &self.open {
            Some(open) if !self.has_invitations() => open.clone(),
            _ => self.root.shared_by(self.live().iter().map(Identity::ticket)),
        }
    }

    /// The tickets that need a record besides that one.
    pub fn listings(&self, hints: &Hints) -> Vec<Listing> {
        let open = self
            .open()
            .filter(|_| self.has_invitations())
            .map(|identity| Invitation { identity, ended: None });
        let listing = |Invitation { identity, ended }: &Invitation| Listing {
            identity: identity.clone(),
            refusal: ended.as_ref().map(Refusal::of),
            refused_from: ended.as_ref().and_then(|_| hints.refused_from(&identity.ticket())),
        };
        open.iter().chain(&*self.invitations()).map(listing).collect()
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
