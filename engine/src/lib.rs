//! A sans-IO firewall for the Model Context Protocol.
//!
//! An [`Engine`] stands between MCP clients and their servers. It takes [`Event`]s (bytes from either
//! side, a guest that came or left, an operator's answer, the time) and yields [`Action`]s: forward,
//! block, redact, prompt, close. It does no I/O and reads no clock, so it runs under any runtime, and
//! in tests under none.
//!
//! # A proxy of your own
//!
//! Describe what may pass in a [`Policy`](policy::Policy). Announce each client with
//! [`Event::Arrived`], and start a server for it on [`Action::Open`]. From then on there is one rule:
//! after each event, take actions until there are none. Bytes may be cut anywhere on the way in, and
//! are whole lines on the way out.
//!
//! This example also adds a [`Rule`](policy::Rule) of its own:
//!
//! ```
//! use mcpwire_engine::policy::{Call, Glob, Policy, Rule};
//! use mcpwire_engine::{Action, Engine, Event, GuestEvent, GuestId, Now, Role, Side};
//!
//! struct SelectOnly;
//!
//! impl Rule for SelectOnly {
//!     fn name(&self) -> &'static str {
//!         "select-only"
//!     }
//!
//!     fn check(&mut self, call: &Call<'_>) -> Result<(), String> {
//!         match call.arguments.and_then(|arguments| arguments.get("sql")?.as_str()) {
//!             Some(sql) if sql.starts_with("SELECT ") => Ok(()),
//!             _ => Err("'sql' must start with SELECT".into()),
//!         }
//!     }
//! }
//!
//! let policy = Policy {
//!     allow: Some(Glob::list("query,list_*")),
//!     rules: vec![Box::new(SelectOnly)],
//!     ..Policy::default()
//! };
//! // A real proxy reads its clocks for each event, and draws the seed at random.
//! let (now, seed) = (Now::default(), 0x5eed);
//! let mut engine = Engine::new(Role::Share, policy, seed, now);
//!
//! let guest = GuestId(1);
//! let query = |id: u32, sql: &str| {
//!     let params = format!(r#"{{"name":"query","arguments":{{"sql":"{sql}"}}}}"#);
//!     let line = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
//!     Event::Guest(guest, GuestEvent::Bytes(Side::Client, (line + "\n").into()))
//! };
//! let arrival = Event::Arrived { guest, fingerprint: "#1".into(), path: "memory".into() };
//!
//! let (mut server_input, mut client_input) = (Vec::new(), Vec::new());
//! for event in [arrival, query(1, "SELECT 42"), query(2, "DROP TABLE users")] {
//!     engine.handle_event(now, event);
//!     while let Some(action) = engine.poll_action() {
//!         match action {
//!             Action::Forward { to, bytes, .. } | Action::Block { to, bytes, .. } => match to {
//!                 Side::Server => server_input.extend(bytes),
//!                 Side::Client => client_input.extend(bytes),
//!             },
//!             Action::Redact { bytes, .. } => client_input.extend(bytes),
//!             other => println!("{other:?}"),
//!         }
//!     }
//! }
//!
//! let (server_input, client_input) = (String::from_utf8(server_input)?, String::from_utf8(client_input)?);
//! assert!(server_input.contains("SELECT 42") && !server_input.contains("DROP"));
//! assert!(client_input.contains("'sql' must start with SELECT"));
//! # Ok::<(), std::string::FromUtf8Error>(())
//! ```
//!
//! The rest of a proxy's duties:
//!
//! | When | Do |
//! |---|---|
//! | [`Action::Prompt`], [`Action::Withdraw`] | Ask a person, and report [`Event::Answered`]. With nobody to ask, report [`Event::OperatorLeft`] once. |
//! | [`Action::Close`] | Write what is queued, then close that side. Report a server's end with [`GuestEvent::ServerEnded`]. |
//! | [`Action::Record`] | Log it, or drop it. Its text is raw: mask and escape it first. |
//! | [`Engine::poll_timeout`] has passed | Report [`Event::Timeout`]. |
//! | One side is slow to read | Stop reading from the other. The engine queues nothing for a writer. |
//! | [`Action::Exit`] | Every request has been answered, and every server has ended. |
//!
//! # What always holds
//!
//! The first five need [`Role::Share`], or some rule in the policy.
//!
//! 1. A call that the policy refuses never reaches the server, however it is spelled. A line that two
//!    parsers could read differently is refused.
//! 2. A guest cannot widen a share: its roots never reach the server, and its responses pass only if
//!    they answer a request that it was shown.
//! 3. With a redactor, no recognised secret reaches the client, and no marker reaches the server.
//! 4. Forwarded calls never exceed the budget or the rate, over all guests together.
//! 5. A call that needs approval runs only after a yes to that very call, and not once cancelled.
//! 6. Every request that is not cancelled gets exactly one answer. None is sent twice.
//! 7. What no rule changes keeps its meaning, and a server's messages keep their bytes.
//! 8. The output does not depend on how the input was cut.
//! 9. A client is sent nothing but whole protocol messages.

#![forbid(unsafe_code)]

mod allowance;
mod approval;
mod context;
mod engine;
mod event;
pub mod framing;
mod guest;
pub mod json;
mod message;
pub mod policy;
pub mod record;
pub mod redact;
mod refusal;
pub mod text;
mod time;

pub use approval::{Answer, Approval, ApprovalId};
pub use engine::{Engine, Role};
pub use event::{Action, Closure, Event, GuestEvent, Loss};
pub use guest::{MAX_HELD_BYTES, MAX_HELD_REQUESTS};
pub use message::Glimpse;
pub use record::{GuestId, Record, Side};
pub use time::Now;
