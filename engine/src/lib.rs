//! A sans-IO firewall for the Model Context Protocol.
//!
//! An [`Engine`] stands between MCP clients and their servers. It takes [`Event`]s (bytes from either
//! side, a client that left, an operator's answer, the time) and yields [`Action`]s: forward,
//! block, redact, prompt, close. It does no I/O and reads no clock, so it runs under any runtime, and
//! in tests under none.
//!
//! # A proxy of your own
//!
//! Say whom the engine trusts in its [`Settings`], and what may pass in [`Rules`](rules::Rules). A
//! [`Grant`](rules::Grant) gives those rules to a principal, which is whoever a client acts for. Offer each client to
//! [`Engine::admit`], and start a server for it on [`Action::Open`]. From then on there is one rule:
//! after each event, take actions until there are none. Bytes may be cut anywhere on the way in, and
//! are whole lines on the way out.
//!
//! This example also adds a [`Rule`](rules::Rule) of its own:
//!
//! ```
//! use std::sync::Arc;
//!
//! use mcpwire_engine::rules::{Call, Glob, Grant, Principal, Rule, Rules};
//! use mcpwire_engine::{Action, Arrival, ConnectionEvent, Engine, Event, Now, Settings, Side};
//!
//! struct SelectOnly;
//!
//! impl Rule for SelectOnly {
//!     fn name(&self) -> &'static str {
//!         "select-only"
//!     }
//!
//!     fn check(&self, call: &Call<'_>) -> Result<(), String> {
//!         match call.arguments.and_then(|arguments| arguments.get("sql")?.as_str()) {
//!             Some(sql) if sql.starts_with("SELECT ") => Ok(()),
//!             _ => Err("'sql' must start with SELECT".into()),
//!         }
//!     }
//! }
//!
//! let rules = Rules {
//!     allow: Some(Glob::list("query,list_*")),
//!     checks: vec![Arc::new(SelectOnly)],
//!     ..Rules::default()
//! };
//! // A real proxy reads its clocks for each event, and draws the seed at random.
//! let (now, seed) = (Now::default(), 0x5eed);
//! let mut engine = Engine::new(Settings::share(), seed, now);
//! engine.handle_event(now, Event::Grant(Principal::default(), Grant::new("database", rules)));
//! let connection = engine.admit(now, Arrival::default())?;
//!
//! let query = |id: u32, sql: &str| {
//!     let params = format!(r#"{{"name":"query","arguments":{{"sql":"{sql}"}}}}"#);
//!     let line = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
//!     Event::Connection(connection, ConnectionEvent::Bytes(Side::Client, (line + "\n").into()))
//! };
//! let (mut server_input, mut client_input) = (Vec::new(), Vec::new());
//! for event in [query(1, "SELECT 42"), query(2, "DROP TABLE users")] {
//!     engine.handle_event(now, event);
//!     while let Some(action) = engine.poll_action() {
//!         match action {
//!             Action::Forward(message) | Action::Block(message) | Action::Redact(message) => match message.to {
//!                 Side::Server => server_input.extend(message.bytes),
//!                 Side::Client => client_input.extend(message.bytes),
//!             },
//!             other => println!("{other:?}"),
//!         }
//!     }
//! }
//!
//! let (server_input, client_input) = (String::from_utf8(server_input)?, String::from_utf8(client_input)?);
//! assert!(server_input.contains("SELECT 42") && !server_input.contains("DROP"));
//! assert!(client_input.contains("'sql' must start with SELECT"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The rest of a proxy's duties:
//!
//! | When | Do |
//! |---|---|
//! | [`Action::Prompt`], [`Action::Withdraw`] | Ask a person, and report [`Event::Answered`]. With nobody to ask, report [`Event::OperatorLeft`] once. |
//! | [`Action::Close`] | Write what is queued, then close that side. Report a server's end with [`ConnectionEvent::ServerEnded`]. |
//! | [`Action::Save`] | Store it, or report [`Event::SaveFailed`]. |
//! | [`Action::Record`] | Log it, or drop it. Its text is raw: mask and escape it first. If a log that must be whole takes no more, report [`Event::RecordFull`]. |
//! | [`Engine::poll_timeout`] has passed | Report [`Event::Timeout`]. |
//! | One side is slow to read, or [`Engine::may_read`] says no | Stop reading. The engine queues nothing for a writer. |
//! | [`Action::Exit`] | Every request has been answered, and every server has ended. |
//!
//! # What always holds
//!
//! The first nine need an end that is not trusted, or some rule.
//!
//! 1. An allowed call arrives, and its answer comes back.
//! 2. A call that the rules refuse never reaches the server, however it is spelled. A line that two
//!    parsers could read differently is refused.
//! 3. What the rules hide does not cross, whichever method would carry it.
//! 4. A rule never fails open. A mistyped name or an empty list restricts, and what cannot be saved stops the run.
//! 5. A principal reaches only its own servers, tools, tasks and quota. It cannot widen them: its roots never reach
//!    the server, and its responses pass only if they answer a request that it was shown.
//! 6. Once a principal is revoked or a rule is tightened, no call that this forbids starts, held calls included.
//! 7. With a redactor, no recognised secret reaches the client, and no marker reaches the server.
//! 8. Forwarded calls never exceed the budget or the rate, over all of a principal's connections.
//! 9. A call that needs approval runs only after a yes to that very call, and not once cancelled.
//! 10. Every request that is not cancelled gets exactly one answer. None is sent twice.
//! 11. What no rule changes keeps its meaning. A server's messages keep their bytes, except that a byte order mark is
//!     dropped and a miscopied id is mended.
//! 12. The output does not depend on how the input was cut.
//! 13. A client is sent nothing but whole protocol messages.

#![forbid(unsafe_code)]

mod action;
mod connection;
mod engine;
mod event;
mod firewall;
mod memory;
mod output;
mod ration;
mod reason;
pub mod record;
pub mod redact;
mod refusal;
pub mod rules;
mod settings;
pub mod text;
mod time;
mod upstream;
pub mod wire;

pub use action::{Action, Approval, ApprovalId, Label, Outgoing, Save};
pub use engine::Engine;
pub use event::{Answer, Arrival, ConnectionEvent, Event, Explainer};
pub use memory::Shares;
pub use reason::{CloseReason, ExitReason, UpstreamError, UpstreamErrorKind};
pub use record::{ConnectionId, Record};
pub use settings::{Approver, DEFAULT_MAX_CONNECTIONS, Lifetime, Settings};
pub use time::Now;
pub use upstream::MAX_HELD_BYTES;
pub use wire::Side;
