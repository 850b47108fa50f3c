//! The forms: a reason for a denial, an invitation and a revocation.
//!
//! A form takes every key until it is closed, whatever happens meanwhile. The rest of a sentence
//! can therefore never answer a prompt or stop the share.

use std::time::Instant;

use mcpwire_engine::{Answer, ApprovalId};
use mcpwire_runtime_smol::Order;
use ratatui::crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Effect, View};
use super::field::Field;
use super::page::{Scroll, moved};

pub enum Form {
    /// Why this call is denied.
    Reason(ApprovalId, Field),
    Invite(Invite),
    Revoke(Revoke),
}

pub struct Invite {
    pub name: Field,
    pub roles: Vec<String>,
    /// The chosen role. The place after the last stands for none, which opens the most and so is not the default.
    pub role: usize,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

pub struct Revoke {
    /// Never empty.
    pub names: Vec<String>,
    pub row: usize,
    pub scroll: Scroll,
    pub is_confirming: bool,
    pub error: Option<String>,
}

impl Form {
    pub fn field(&mut self) -> Option<&mut Field> {
        match self {
            Self::Reason(_, field) | Self::Invite(Invite { name: field, .. }) => Some(field),
            Self::Revoke(_) => None,
        }
    }

    /// Whether prompts wait out of sight while it is open.
    pub fn covers_prompts(&self) -> bool {
        !matches!(self, Self::Reason(..))
    }
}

/// These reach the stored invitations, so the lock on the activity must not be held.
impl App {
    pub fn open_invite(&mut self) {
        let Some(invitations) = &self.share.invitations else { return };
        let roles = invitations.roles();
        self.form = Some(Form::Invite(Invite { name: Field::default(), roles, role: 0, error: None }));
    }

    pub fn open_revoke(&mut self, chosen: Option<&str>) {
        let Some(invitations) = &self.share.invitations else { return };
        let names = invitations.guests();
        if names.is_empty() {
            return self.say("There is no invitation to revoke".into());
        }
        let row = names.iter().position(|name| Some(name.as_str()) == chosen).unwrap_or(0);
        let revoke = Revoke { names, row, scroll: Scroll::default(), is_confirming: false, error: None };
        self.form = Some(Form::Revoke(revoke));
    }

    pub fn form_key(&mut self, key: KeyEvent, at: Instant) -> Option<Effect> {
        self.prompts.unsettle(at);
        match (self.form.take()?, key.code) {
            (_, KeyCode::Esc) => {}
            (Form::Reason(id, reason), KeyCode::Enter) => {
                self.prompts.remove(id)?;
                return Some(Effect::Order(Order::Answer(id, Answer::NoBecause(reason.text().into()))));
            }
            (Form::Reason(id, mut reason), _) => {
                reason.handle_key(key);
                self.form = Some(Form::Reason(id, reason));
            }
            (Form::Invite(form), _) => self.form = self.invite_key(form, key).map(Form::Invite),
            (Form::Revoke(form), code) => self.form = self.revoke_key(form, code).map(Form::Revoke),
        }
        None
    }

    /// Gives the form back unless it is done.
    fn invite_key(&mut self, mut form: Invite, key: KeyEvent) -> Option<Invite> {
        form.error = None;
        match key.code {
            KeyCode::Left | KeyCode::Up | KeyCode::BackTab => form.role = form.role.saturating_sub(1),
            KeyCode::Right | KeyCode::Down => form.role = (form.role + 1).min(form.roles.len()),
            KeyCode::Tab => form.role = (form.role + 1) % (form.roles.len() + 1),
            KeyCode::Enter => {
                let (name, role) = (form.name.text(), form.roles.get(form.role).map(String::as_str));
                match self.share.invitations.as_ref()?.invite(name, role) {
                    Ok(invited) => {
                        (self.share.ticket, self.invitee) = (Some(invited), Some(name.into()));
                        (self.view, self.config_scroll) = (Some(View::Config), Scroll::default());
                        self.say(format!("Invited {name}"));
                        return None;
                    }
                    Err(error) => form.error = Some(error),
                }
            }
            _ => form.name.handle_key(key),
        }
        Some(form)
    }

    fn revoke_key(&mut self, mut form: Revoke, key: KeyCode) -> Option<Revoke> {
        form.error = None;
        let was_confirming = std::mem::replace(&mut form.is_confirming, key == KeyCode::Enter);
        match key {
            KeyCode::Char('q') => return None,
            KeyCode::Char('y' | 'Y') if was_confirming => {
                let name = &form.names[form.row];
                match self.share.invitations.as_ref()?.revoke(name) {
                    Ok(()) => {
                        if self.invitee.take_if(|invitee| invitee == name).is_some() {
                            self.share.ticket = None;
                        }
                        self.say(format!("Revoked {name}"));
                        return None;
                    }
                    Err(error) => form.error = Some(error),
                }
            }
            _ if let Some(row) = moved(form.row, key, self.entries_height) => {
                form.row = row.min(form.names.len() - 1);
            }
            _ => {}
        }
        Some(form)
    }
}
