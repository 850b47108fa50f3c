//! The console's own state, and what each key does to it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcpwire_engine::{Answer, ApprovalId, ConnectionId};
use mcpwire_runtime_smol::{Order, Question};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::Share;
use super::activity::{Activity, What};
use super::field::Field;
use super::forms::Form;
use super::page::{Page, Scroll, moved};
use super::prompts::Prompts;
use super::terminal::is_interrupt;

const STATUS_LASTS: Duration = Duration::from_secs(4);

pub struct App {
    pub share: Share,
    pub prompts: Prompts,
    /// The first prompt, laid out. Its arguments may be megabytes, so that is done once for a width.
    pub prompt_page: Option<(ApprovalId, u16, Page)>,
    pub prompt_scroll: Scroll,
    pub config_scroll: Scroll,
    pub entries_scroll: Scroll,
    /// The number of the chosen entry. `None` follows the newest.
    pub selected: Option<usize>,
    /// How many entries fit the screen.
    pub entries_height: usize,
    pub dialog: Option<Dialog>,
    pub form: Option<Form>,
    /// Whose ticket is on show, in a lasting share.
    pub invitee: Option<String>,
    /// Whether routine entries are listed too.
    pub shows_routine: bool,
    pub locked: bool,
    pub stopping: bool,
    /// The view that the user picked, if any.
    pub view: Option<View>,
    status: Option<(String, Instant)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Config,
    Activity,
}

pub enum Dialog {
    /// The entry with this number.
    Details(usize, Scroll),
    /// The choice is a guest and not a row, so that it stays put when others come and go.
    Disconnect(ConnectionId, Scroll),
    Help(Scroll),
}

/// What a key asks for beyond the console's own state.
pub enum Effect {
    Order(Order),
    Copy {
        what: &'static str,
        text: String,
    },
    OpenInvite,
    /// With this guest chosen.
    OpenRevoke(Option<Arc<str>>),
    Repaint,
}

impl App {
    pub fn new(share: Share) -> Self {
        Self {
            locked: share.is_locked,
            share,
            prompts: Prompts::default(),
            prompt_page: None,
            prompt_scroll: Scroll::default(),
            config_scroll: Scroll::default(),
            entries_scroll: Scroll::default(),
            selected: None,
            entries_height: 0,
            dialog: None,
            form: None,
            invitee: None,
            shows_routine: false,
            stopping: false,
            view: None,
            status: None,
        }
    }

    /// The view that the user picked. Until they pick one, it is Config before any guest has joined, then Activity.
    pub fn view(&self, activity: &Activity) -> View {
        self.view.unwrap_or(if activity.session.guests == 0 { View::Config } else { View::Activity })
    }

    pub fn say(&mut self, status: String) {
        self.status = Some((status, Instant::now() + STATUS_LASTS));
    }

    pub fn status(&self) -> Option<&str> {
        self.status.as_ref().map(|(status, _)| status.as_str())
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.share.expires.map(|expires| expires.duration_since(SystemTime::now()).unwrap_or_default())
    }

    /// Clears the status line once it has been shown for long enough.
    pub fn expire_status(&mut self, now: Instant) {
        self.status.take_if(|(_, until)| *until <= now);
    }

    /// When a frame rendered at `rendered` goes out of date, if nothing happens.
    pub fn next_change(&self, rendered: Instant) -> Option<Instant> {
        let tick = self.time_left().filter(|left| !left.is_zero());
        let tick = tick.map(|left| Instant::now() + Duration::new(0, left.subsec_nanos()));
        let ready = self.prompts.ready().filter(|ready| *ready > rendered);
        [tick, ready, self.status.as_ref().map(|(_, until)| *until)].into_iter().flatten().min()
    }

    pub fn handle_question(&mut self, question: Question) {
        if let Some(withdrawn) = self.prompts.handle(question) {
            self.say(format!("The call to {:.40} no longer waits for an answer", withdrawn.tool));
        }
    }

    pub fn handle_key(&mut self, key: KeyEvent, at: Instant, activity: &Activity) -> Option<Effect> {
        if is_interrupt(key) {
            return self.stop();
        }
        if !(key.modifiers - KeyModifiers::SHIFT).is_empty() {
            return (key.code == KeyCode::Char('l')).then_some(Effect::Repaint);
        }
        self.status = None;
        match key.code {
            KeyCode::Char('t' | 'c') if self.share.ticket.is_none() => {
                self.say("Each guest has a ticket of their own: i invites one".into());
                None
            }
            KeyCode::Char('t') => {
                Some(Effect::Copy { what: "ticket", text: self.share.ticket.clone()?.ticket })
            }
            KeyCode::Char('c') => {
                Some(Effect::Copy { what: "config", text: self.share.ticket.clone()?.config })
            }
            KeyCode::Char('l') => {
                self.locked = !self.locked;
                let status =
                    if self.locked { "Locked: no new guests" } else { "Unlocked: new guests may join" };
                self.say(status.into());
                Some(Effect::Order(Order::Lock(self.locked)))
            }
            KeyCode::Char('q') if self.dialog.is_none() => self.stop(),
            // This key was meant to close the dialog, which a prompt may have just covered, and not to stop the share.
            KeyCode::Char('q') => {
                self.dialog = None;
                self.prompts.unsettle(at);
                None
            }
            code if self.prompts.first().is_some() => self.prompt_key(code, at, activity),
            code if self.dialog.is_some() => self.dialog_key(code, activity),
            KeyCode::Char('i') => Some(Effect::OpenInvite),
            KeyCode::Char('r') => {
                let entry = self.chosen(activity).and_then(|number| activity.entries.get(&number));
                Some(Effect::OpenRevoke(entry.and_then(|entry| entry.origin.guest.clone())))
            }
            code => {
                self.view_key(code, activity);
                None
            }
        }
    }

    fn stop(&mut self) -> Option<Effect> {
        self.stopping = true;
        Some(Effect::Order(Order::Stop))
    }

    fn prompt_key(&mut self, key: KeyCode, at: Instant, activity: &Activity) -> Option<Effect> {
        let answer = match key {
            KeyCode::Char('y' | 'Y') => Answer::Yes,
            KeyCode::Char('n' | 'N') | KeyCode::Esc => Answer::No,
            KeyCode::Char('a' | 'A') => Answer::Always,
            KeyCode::Char('w' | 'W') if self.prompts.is_ready(at) => {
                self.form = Some(Form::Reason(self.prompts.first()?.id, Field::default()));
                return None;
            }
            KeyCode::Char('d') => {
                let guest = self.prompts.answer(at)?.connection;
                return self.disconnect(guest, activity);
            }
            // Other letters suggest typing that was meant for another window, so the prompt's delay starts again.
            KeyCode::Char(typed) if !matches!(typed, 'j' | 'k') => {
                self.prompts.unsettle(at);
                return None;
            }
            _ => {
                self.prompt_scroll.handle_key(key);
                return None;
            }
        };
        let approval = self.prompts.answer(at)?;
        if answer == Answer::Always {
            let whom = approval.guest.as_deref().unwrap_or("every guest");
            self.say(format!("{:.40} is now allowed for {whom}", approval.tool));
        }
        Some(Effect::Order(Order::Answer(approval.id, answer)))
    }

    fn dialog_key(&mut self, key: KeyCode, activity: &Activity) -> Option<Effect> {
        match (self.dialog.as_mut()?, key) {
            (&mut Dialog::Disconnect(guest, _), KeyCode::Enter) => {
                self.dialog = None;
                return self.disconnect(guest, activity);
            }
            (_, KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q' | '?')) => self.dialog = None,
            (Dialog::Disconnect(guest, _), _) => {
                let row = moved(activity.guests.range(..*guest).count(), key, self.entries_height)?;
                *guest = *activity.guests.keys().take(row.saturating_add(1)).next_back()?;
            }
            (Dialog::Details(_, scroll) | Dialog::Help(scroll), _) => _ = scroll.handle_key(key),
        }
        None
    }

    fn disconnect(&mut self, guest: ConnectionId, activity: &Activity) -> Option<Effect> {
        let advice = match (self.locked, self.share.is_lasting()) {
            (true, _) => "",
            (false, true) => ". The ticket still works: r revokes it",
            (false, false) => ". The ticket still works: l locks the share",
        };
        if let Some(present) = activity.guests.get(&guest) {
            self.say(format!("Disconnected {}{advice}", present.origin.name()));
        }
        Some(Effect::Order(Order::Disconnect(guest)))
    }

    /// The number of the entry that is chosen, or else of the newest on the list.
    fn chosen(&self, activity: &Activity) -> Option<usize> {
        let listed = activity.listed(self.shows_routine);
        listed.get(self.chosen_row(&listed)).copied()
    }

    /// Where the chosen entry is among those `listed`. If it has gone, the next one stands in.
    pub fn chosen_row(&self, listed: &[usize]) -> usize {
        let row = listed.partition_point(|&number| self.selected.is_none_or(|selected| number < selected));
        row.min(listed.len().saturating_sub(1))
    }

    fn view_key(&mut self, key: KeyCode, activity: &Activity) {
        let (view, chosen) = (self.view(activity), self.chosen(activity));
        let listed = activity.listed(self.shows_routine);
        match (key, view) {
            (KeyCode::Char('1'), _) => self.view = Some(View::Config),
            (KeyCode::Char('2'), _) => self.view = Some(View::Activity),
            (KeyCode::Tab | KeyCode::BackTab | KeyCode::Left | KeyCode::Right, _) => {
                self.view = Some(if view == View::Config { View::Activity } else { View::Config });
            }
            (KeyCode::Char('?'), _) => self.dialog = Some(Dialog::Help(Scroll::default())),
            (KeyCode::Char('d'), _) => {
                let caller = chosen.and_then(|number| activity.entries.get(&number)?.origin.connection);
                let present = caller.filter(|guest| activity.guests.contains_key(guest));
                match present.or_else(|| activity.guests.keys().next().copied()) {
                    Some(guest) => self.dialog = Some(Dialog::Disconnect(guest, Scroll::default())),
                    None => self.say("There is no guest to disconnect".into()),
                }
            }
            (KeyCode::Char('v'), View::Activity) => self.shows_routine = !self.shows_routine,
            (_, View::Config) => _ = self.config_scroll.handle_key(key),
            (KeyCode::Enter, View::Activity) => {
                let is_call = |number: &usize| matches!(activity.entries[number].what, What::Call(..));
                let last_call = listed.into_iter().rfind(is_call).filter(|_| self.selected.is_none());
                self.dialog = last_call.or(chosen).map(|number| Dialog::Details(number, Scroll::default()));
            }
            (KeyCode::Esc, View::Activity) => self.selected = None,
            (_, View::Activity) => {
                if let Some(row) = moved(self.chosen_row(&listed), key, self.entries_height) {
                    self.selected = listed.get(row).copied().filter(|_| row + 1 < listed.len());
                }
            }
        }
    }
}
