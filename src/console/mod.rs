//! What the host of a share sees and types: the console, the plain prompt and the checklist of `--pick`.
//!
//! The console runs beside the data path and never holds it up. Records update a bounded
//! [`Activity`] under a lock that is never held while the terminal is written, so a stalled
//! terminal delays only the picture.

mod activity;
mod app;
mod attention;
mod clipboard;
mod field;
mod forms;
mod page;
mod pick;
mod plain;
mod prompts;
mod run;
mod share;
mod terminal;
mod view;

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::Context;
use mcpwire_runtime_smol::Operator;

use self::activity::Activity;
use self::run::Event;
use self::terminal::Screen;
pub use self::{
    pick::rules::{choose_rules, require_terminal},
    plain::{ask_plainly, can_ask},
    share::{Invitations, Invited, Server, Share},
    terminal::available,
};
use crate::audit::sinks::{Batch, Sink};

/// Masking a larger result only to show its start would slow a busy share.
const LARGEST_RESULT: usize = 64 << 10;

/// The running console. Dropping it gives the terminal back.
pub struct Console {
    feed: Feed,
    thread: Option<JoinHandle<()>>,
}

impl Console {
    /// Takes over the terminal. The sink that comes with it must be given the share's records.
    pub fn start(share: Share, operator: Operator) -> anyhow::Result<(Self, Box<dyn Sink>)> {
        let screen = Screen::enter().context("cannot open the console; --plain shares without it")?;
        let (events, inbox) = mpsc::channel();
        let feed = Feed { activity: Arc::default(), events };
        let thread = run::spawn(screen, share, operator, feed.clone(), inbox);
        Ok((Self { feed: feed.clone(), thread: Some(thread) }, Box::new(feed)))
    }

    /// A function that replaces the servers and rules on show, as a reload must. It never blocks.
    pub fn updater(&self) -> impl Fn(Vec<Server>) + Clone + Send + use<> {
        let events = self.feed.events.clone();
        move |servers| drop(events.send(Event::Servers(servers)))
    }

    /// Gives the terminal back and prints what the share came to. Call it after the last record.
    pub fn finish(mut self) {
        self.close();
        crate::say(&self.feed.activity().summary());
    }

    fn close(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = self.feed.events.send(Event::Close);
            let _ = thread.join();
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.close();
    }
}

/// The way in for everything that the console's thread reacts to.
#[derive(Clone)]
struct Feed {
    activity: Arc<Mutex<Activity>>,
    events: Sender<Event>,
}

impl Feed {
    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for Feed {
    fn may_drop(&self) -> bool {
        true
    }

    fn largest_result(&self) -> usize {
        LARGEST_RESULT
    }

    fn write(&mut self, Batch { entries, session, .. }: &Batch<'_>) -> Result<(), String> {
        let mut activity = self.activity();
        activity.session.clone_from(session);
        for entry in *entries {
            activity.note(&entry.record);
        }
        // One wake-up for each frame, however many records arrive in it.
        if !entries.is_empty() && !std::mem::replace(&mut activity.undrawn, true) {
            let _ = self.events.send(Event::Activity);
        }
        Ok(())
    }
}

/// The two largest units of a time: `45s`, `3m 07s`, `2h 05m`, `3d 4h`.
fn span_of_time(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}
