//! The console's thread: it sleeps until something happens, and then draws.
//!
//! It waits on a plain channel. A thread that waited on smol would take turns at the reactor with
//! the data path, whose wake-ups would then cross threads.

use std::io;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mcpwire_runtime_smol::{Operator, Order, Question};
use ratatui::crossterm::event::{self, Event as Input, KeyEvent};

use super::app::{App, Effect};
use super::attention::Attention;
use super::forms::Form;
use super::terminal::{Screen, is_interrupt};
use super::{Feed, Server, Share, clipboard, view};

/// Traffic is drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(80);

pub enum Event {
    /// A key, and when it was pressed.
    Key(KeyEvent, Instant),
    Pasted(String),
    Resized,
    Question(Question),
    /// There are records that have not been drawn.
    Activity,
    /// The share was reloaded, and now offers these.
    Servers(Vec<Server>),
    /// Something for the status line.
    Status(String),
    Close,
}

pub fn spawn(
    screen: Screen,
    share: Share,
    operator: Operator,
    feed: Feed,
    inbox: Receiver<Event>,
) -> JoinHandle<()> {
    let events = feed.events.clone();
    thread::spawn(move || forward_keys(&events));
    let (events, questions) = (feed.events.clone(), operator.questions.clone());
    thread::spawn(move || {
        while let Ok(question) = questions.recv_blocking()
            && events.send(Event::Question(question)).is_ok()
        {}
    });
    thread::spawn(move || {
        let guard = StopOnDrop(operator);
        let _ = run(screen, App::new(share), &guard.0, &feed, &inbox);
    })
}

/// Stops the share when the console ends, even by an error, so that it never runs on unwatched.
struct StopOnDrop(Operator);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = self.0.orders.try_send(Order::Stop);
        self.0.questions.close();
    }
}

fn forward_keys(events: &Sender<Event>) {
    loop {
        let event = match event::read() {
            Ok(Input::Key(key)) if !key.is_release() => Event::Key(key, Instant::now()),
            Ok(Input::Paste(text)) => Event::Pasted(text),
            Ok(Input::Resize(..)) => Event::Resized,
            Ok(_) => continue,
            Err(_) => break,
        };
        if events.send(event).is_err() {
            return;
        }
    }
    let _ = events.send(Event::Close);
}

fn run(
    mut screen: Screen,
    mut app: App,
    operator: &Operator,
    feed: &Feed,
    inbox: &Receiver<Event>,
) -> io::Result<()> {
    let (mut drawn, mut attention) = (Instant::now(), Attention::default());
    let (mut due, mut drawn_prompt) = (Some(drawn), None);
    loop {
        if due.is_some_and(|due| due <= Instant::now()) {
            let rendered = Instant::now();
            app.expire_status(rendered);
            // Terminals differ on the width of some scripts, and nothing may be left over in a prompt.
            let prompt = app.prompts.first().map(|approval| approval.id);
            if std::mem::replace(&mut drawn_prompt, prompt) != prompt {
                screen.invalidate()?;
            }
            screen.draw(|frame| view::draw(frame, &mut app, feed))?;
            attention.update(&mut screen, app.prompts.first())?;
            drawn = Instant::now();
            app.prompts.drawn(drawn);
            due = app.next_change(rendered);
        }
        let event = match due {
            Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => inbox.recv().ok(),
        };
        let mut wanted = drawn;
        match event {
            None | Some(Event::Resized) => {}
            Some(Event::Close) => return Ok(()),
            Some(Event::Activity) => wanted += FRAME,
            Some(Event::Question(question)) => {
                app.handle_question(question);
                wanted += FRAME;
            }
            Some(Event::Servers(servers)) => app.share.servers = servers,
            Some(Event::Status(status)) => app.say(status),
            Some(Event::Pasted(text)) => {
                app.form.iter_mut().filter_map(Form::field).for_each(|field| field.insert(&text));
            }
            Some(Event::Key(key, at)) => {
                let effect = match app.form.is_some() && !is_interrupt(key) {
                    true => app.form_key(key, at),
                    false => app.handle_key(key, at, &feed.activity()),
                };
                match effect {
                    Some(Effect::Order(order)) => drop(operator.orders.try_send(order)),
                    Some(Effect::Copy { what, text }) => {
                        clipboard::ask_terminal(&text)?;
                        let events = feed.events.clone();
                        thread::spawn(move || events.send(Event::Status(clipboard::ask_system(what, &text))));
                    }
                    Some(Effect::OpenInvite) => app.open_invite(),
                    Some(Effect::OpenRevoke(chosen)) => app.open_revoke(chosen.as_deref()),
                    Some(Effect::Repaint) => screen.invalidate()?,
                    None => {}
                }
            }
        }
        due = Some(due.map_or(wanted, |due| due.min(wanted)));
    }
}
