//! A running share. `share` and `serve` differ only in whom they admit, and both run on this.
//!
//! ```text
//! saved file, stored invitations → Supervisor → grants and restarts → engine
//!                                      └→ ServerSet: starts, tries and replaces servers
//! ```

mod invited;
mod open_ticket;
mod servers;
mod supervisor;
mod waiting;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use mcpwire_engine::record::Severity;
use mcpwire_engine::rules::Rules;
use mcpwire_engine::{Arrival, Event, ExitReason, Lifetime, Save, Settings};
use mcpwire_runtime_smol::endpoints::{Guests, ListenerEvent};
use mcpwire_runtime_smol::{Operator, RecordSink, Signals, Wiring, drive};
use mcpwire_transports::Host;

pub use self::invited::Invited;
pub use self::open_ticket::OpenTicket;
pub use self::servers::ServerSet;
use self::supervisor::{Handle, Supervisor};
pub use self::watch::WatchedFile;
use crate::audit::{Audit, Secrets, Session};
use crate::config::Offer;
use crate::console::{self, Console};

const NOBODY_TO_ASK: &str = "There is no terminal to ask on, so every call that needs approval will be denied. \
                             Run the share in one, or use --allow instead.";

/// The rules in force, by server and then by role.
type RuleTable = BTreeMap<Arc<str>, BTreeMap<Option<String>, Arc<Rules>>>;
/// Reads the new text of a share's file.
pub type Reader = Box<dyn Fn(&Offer, &str) -> Result<Offer, crate::UsageError>>;

/// Whom a share admits, and where it keeps what they have used.
trait Admission {
    /// Whether it can change while the share runs, so that [`refresh`](Self::refresh) is worth calling.
    fn can_change(&self) -> bool;

    /// Looks for changes made elsewhere, and gives whether there were any. After an error nobody can be admitted.
    /// `mistake` says why the saved file is not in force, if it is not.
    fn refresh(&mut self, secrets: &Secrets, mistake: Option<&str>) -> anyhow::Result<bool>;

    /// What the engine and the operator must be told, for these rules to hold for everyone.
    fn grants(&mut self, offer: &Offer, rules: &RuleTable) -> anyhow::Result<Vec<ListenerEvent>>;

    /// The one server that this client would get, if there is one.
    fn server_for(&self, arrival: &Arrival, offer: &Offer) -> Option<Arc<str>>;

    fn is_locked(&self) -> bool;

    fn save(&mut self, save: Save) -> anyhow::Result<()>;
}

/// Everything that a share needs in order to run.
pub struct Hosting<'a> {
    pub host: &'a Host,
    pub offer: Offer,
    pub servers: ServerSet,
    /// The file whose saved changes apply at once.
    pub file: Option<(WatchedFile, Reader)>,
    /// The console's picture of the share, less its servers.
    pub console: console::Share,
    /// What is shown in place of the console.
    pub greeting: String,
    /// What `--json` prints.
    pub json: serde_json::Value,
    pub session: Session,
    pub warnings: Vec<String>,
}

impl<'a> Hosting<'a> {
    /// Admits whoever holds the one ticket.
    pub async fn open(self, ticket: OpenTicket, signals: &mut Signals) -> anyhow::Result<ExitCode> {
        let guests = Guests::new(
            self.host,
            self.offer.common.rules.max_guests(),
            self.offer.common.host.is_persistent(),
        );
        self.run(guests, Box::new(ticket), Lifetime::Quota, signals).await
    }

    /// Admits those who were invited.
    pub async fn invited(self, invited: Invited<'a>, signals: &mut Signals) -> anyhow::Result<ExitCode> {
        let guests = Guests::invited(self.host, self.offer.common.rules.max_guests());
        self.run(guests, Box::new(invited), Lifetime::Unlimited, signals).await
    }

    async fn run(
        self,
        guests: Guests<'a>,
        admission: Box<dyn Admission + 'a>,
        lifetime: Lifetime,
        signals: &mut Signals,
    ) -> anyhow::Result<ExitCode> {
        let Self { offer, servers, file, mut console, greeting, json, session, mut warnings, .. } = self;
        let (common, is_locked) = (offer.common.clone(), admission.is_locked());
        warnings.extend((offer.asks_for_approval() && !console::can_ask()).then(|| NOBODY_TO_ASK.into()));
        (console.servers, console.is_locked) = (describe(&offer), is_locked);
        let rules = rule_table(&offer)?;

        let (operator, line) = Operator::connect();
        let print_json = || common.share.json.then(|| crate::print(&json.to_string())).transpose();
        let (console, mut audit) = if console::available() && !common.share.plain {
            print_json()?;
            let (console, screen) = Console::start(console, operator)?;
            (Some(console), Audit::open(&common.record, session, Some(screen))?)
        } else {
            let audit = Audit::open(&common.record, session, None)?;
            crate::say(&greeting);
            print_json()?;
            console::ask_plainly(operator, audit.printer());
            (None, audit)
        };
        let mut supervisor =
            Supervisor::new(guests, offer, rules, servers, admission, file, audit.secrets().clone())?;
        if let Some(console) = &console {
            supervisor.show_servers = Box::new(console.updater());
        }
        warnings.into_iter().for_each(|warning| audit.notice(Severity::Warning, warning));

        let supervisor = RefCell::new(supervisor);
        let reason = drive(Wiring {
            settings: Settings { lifetime, ..common.settings()? },
            setup: vec![Event::Lock(is_locked)],
            listener: &mut Handle(&supervisor),
            servers: &mut Handle(&supervisor),
            sink: &mut audit,
            store: &mut Handle(&supervisor),
            signals,
            operator: Some(line),
        })
        .await;
        audit.finish();
        console.into_iter().for_each(Console::finish);
        match reason {
            ExitReason::SaveFailed(cause) => Err(anyhow::anyhow!(cause)),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

fn rule_table(offer: &Offer) -> anyhow::Result<RuleTable> {
    offer.servers.keys().map(|name| Ok((name.clone(), offer.rules_of(name)?))).collect()
}

fn describe(offer: &Offer) -> Vec<console::Server> {
    let servers = offer.servers.iter().map(|(name, server)| console::Server {
        name: name.to_string(),
        command: server.config.masker().command(&server.config.command),
        rules: server.config.summary(),
    });
    servers.collect()
}
