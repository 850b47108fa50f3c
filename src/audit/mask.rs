//! Turns a record into an entry that any log may keep: secrets go first, and previews are cut after.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use mcpwire_engine::record::{Message, MessageKind, Outcome, RecordKind, Verdict};
use mcpwire_engine::redact::{Coverage, MARKER, Redacted, Redactor, Rules, kinds, redact_arguments};
use mcpwire_engine::wire::json::{Dialect, Document, Value, unescape};
use mcpwire_engine::{ConnectionId, Record, Side};
use memchr::memmem;

use super::database::fingerprint::{Digest, digest};
use super::entry::cut;
use super::{CREDENTIALS, Entry, RecordFlags, Secrets, Session};

/// The length of a preview in characters, as in MCPWire's wirelog.
const PREVIEW: usize = 200;
/// The most that is kept of a name or an id, in bytes. The payload has the rest.
const LONGEST_NAME: usize = 512;
/// How many names of methods and tools are remembered as holding no secret.
const MAX_PLAIN_NAMES: usize = 256;
/// An id of up to this many digits is a client's counter, and too short for any secret.
const LONGEST_COUNTER: usize = 7;

pub struct Masker {
    /// Absent under `--audit-raw`.
    redactor: Option<Redactor>,
    /// Finds the values of `--redact-field` and nothing else, if any are named.
    fields: Option<Redactor>,
    secrets: Secrets,
    /// Servers that are part way through printing a private key, and whether their last line was all base64.
    printing_key: HashMap<Option<ConnectionId>, bool>,
    /// Servers' names, each with its masked form. A name may be made from a command line.
    servers: BTreeMap<Arc<str>, Arc<str>>,
    /// Names that need no masking. The same few come with every call, and a scan of one costs as much as a call's.
    plain_names: BTreeSet<Arc<str>>,
    /// The engine's latest rules, and whether they include ours.
    compared: Option<(Coverage, bool)>,
    /// Secrets masked in the current record.
    count: u32,
    /// The hashes of the generated ones.
    digests: Vec<Digest>,
}

impl Masker {
    /// A masker for text that was recorded elsewhere, by a share with this ticket.
    pub fn for_ticket(ticket: &str) -> Self {
        let secrets = Secrets::default();
        secrets.conceal(ticket);
        Self::new(secrets, false)
    }

    /// A masker like that of the session's logs.
    pub fn for_session(session: &Session, flags: &RecordFlags) -> Self {
        Self::new(Secrets::of(session, flags), flags.audit_raw)
    }

    pub(super) fn new(secrets: Secrets, is_raw: bool) -> Self {
        let rules = (!is_raw).then(|| secrets.take_news().unwrap_or_default());
        Self {
            fields: rules.as_ref().and_then(field_redactor),
            redactor: rules.map(redactor),
            secrets,
            printing_key: HashMap::new(),
            servers: BTreeMap::new(),
            plain_names: BTreeSet::new(),
            compared: None,
            count: 0,
            digests: Vec::new(),
        }
    }

    /// The command as one would type it.
    pub fn command(&mut self, command: &[String]) -> String {
        // Mask each word, since quoting can split a secret, and then the line, since a flag can mark the next
        // word as one.
        let mut words = if self.redactor.is_some() { redact_arguments(command) } else { command.to_vec() };
        words.iter_mut().for_each(|word| self.string(word));
        let mut line = crate::text::command_line(&words);
        self.string(&mut line);
        line
    }

    pub fn entry(&mut self, mut record: Record) -> Entry {
        if let Some((old, rules)) = self.redactor.as_mut().zip(self.secrets.take_news()) {
            self.fields = field_redactor(&rules);
            *old = redactor(rules);
            self.plain_names.clear();
            self.compared = None;
        }
        record.server = record.server.map(|name| self.server(name));
        self.count = 0;
        self.digests.clear();
        let (mut preview, mut error, mut revealed) = (None, None, None);
        match &mut record.kind {
            RecordKind::Message(message) => {
                self.message(message);
                revealed = self.revealed(message);
                self.mask_fields(message);
                let arguments = message.arguments.clone().and_then(|range| message.payload.get(range));
                preview = arguments.map(cut_preview);
                error = error_text(message);
            }
            RecordKind::ServerOutput(_, line) => self.output(record.connection, line),
            RecordKind::EgressRefused { target, reason } => {
                self.string(target);
                self.string(reason);
            }
            RecordKind::Closed(reason) => reason.text_mut().into_iter().for_each(|text| self.string(text)),
            RecordKind::Ended(reason, _) => reason.text_mut().into_iter().for_each(|text| self.string(text)),
            RecordKind::ServerEnded(error) => self.string(&mut error.message),
            RecordKind::Notice(_, text) => self.string(text),
            RecordKind::Opened { .. }
            | RecordKind::Refused { .. }
            | RecordKind::Omitted(_)
            | RecordKind::PathChanged(_)
            | RecordKind::RoundTrip(_) => {}
        }
        self.digests.sort_unstable();
        self.digests.dedup();
        Entry { record, preview, error, masked: self.count, revealed, secrets: mem::take(&mut self.digests) }
    }

    pub fn string(&mut self, text: &mut String) {
        if let Some(masked) = self.text(text.as_bytes()) {
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
    }

    fn server(&mut self, name: Arc<str>) -> Arc<str> {
        if let Some(masked) = self.servers.get(&name) {
            return masked.clone();
        }
        let masked = self.name(&name).map_or_else(|| name.clone(), Arc::from);
        self.servers.entry(name).or_insert(masked).clone()
    }

    fn message(&mut self, message: &mut Message) {
        for name in [&mut message.method, &mut message.tool].into_iter().flatten() {
            if self.plain_names.contains(name) {
                continue;
            }
            match self.name(name) {
                Some(masked) => *name = Arc::from(masked),
                None if self.plain_names.len() < MAX_PLAIN_NAMES => {
                    self.plain_names.insert(name.clone());
                }
                None => {}
            }
        }
        let is_counter =
            |id: &str| id.len() <= LONGEST_COUNTER && id.bytes().all(|byte| byte.is_ascii_digit());
        if let Some(id) = message.id.as_deref().filter(|id| !is_counter(id)).and_then(|id| self.name(id)) {
            message.id = Some(id);
        }
        if let Verdict::Blocked { reason, .. } = &mut message.verdict {
            self.string(reason);
        }
        // The secrets masked so far also occur in the payload, and must be counted only once.
        self.count = 0;
        let masked = match self.is_cleared(message) || message.payload.is_empty() {
            true => self.without_tickets(&message.payload, None),
            false => self.payload(&message.payload),
        };
        masked.into_iter().for_each(|masked| replace_payload(message, masked));
    }

    /// Whether the engine has looked through the payload for all that we would, and found nothing.
    fn is_cleared(&mut self, message: &Message) -> bool {
        let Some((theirs, redactor)) = message.cleared_by.as_ref().zip(self.redactor.as_ref()) else {
            return false;
        };
        self.compared.take_if(|(known, _)| known != theirs);
        self.compared.get_or_insert_with(|| (theirs.clone(), theirs.includes(redactor.coverage()))).1
    }

    /// Masks the named fields in what a server sent. A client's own words stay, or it could hide what it did by
    /// writing `dob=` before it.
    fn mask_fields(&mut self, message: &mut Message) {
        let Some(fields) = self.fields.as_mut().filter(|_| message.from == Side::Server) else { return };
        let redacted = match Document::parse(&message.payload, Dialect::Lenient) {
            Ok(document) => fields.redact_message(&document, message.method.as_deref().unwrap_or_default()),
            Err(_) => fields.redact_text(&message.payload),
        };
        if let Some(Redacted { bytes, findings, .. }) = redacted {
            self.count += findings.values().sum::<u32>();
            replace_payload(message, bytes);
        }
    }

    /// How many of the secrets that were just masked in a message its client was given.
    fn revealed(&mut self, message: &mut Message) -> Option<u32> {
        let delivered = message.delivered.take();
        let was_passed = matches!(message.verdict, Verdict::Forwarded | Verdict::Redacted(_));
        if message.from != Side::Server
            || !was_passed
            || message.payload.is_empty()
            || self.redactor.is_none()
        {
            return None;
        }
        let Some(delivered) = delivered.filter(|_| self.count > 0) else { return Some(self.count) };
        // The client's rules are not the log's, so what it got is looked through in the same way.
        let (masked, secrets) = (mem::take(&mut self.count), self.digests.len());
        self.payload(&delivered);
        self.digests.truncate(secrets);
        Some(mem::replace(&mut self.count, masked).min(masked))
    }

    fn name(&mut self, name: &str) -> Option<String> {
        let masked = self.text(name.as_bytes()).map(|masked| String::from_utf8_lossy(&masked).into_owned());
        let whole = masked.as_deref().unwrap_or(name);
        match whole.len() > LONGEST_NAME {
            true => Some(format!("{}…", &whole[..whole.floor_char_boundary(LONGEST_NAME)])),
            false => masked,
        }
    }

    fn payload(&mut self, line: &[u8]) -> Option<Vec<u8>> {
        let redacted = self.redactor.as_mut().and_then(|redactor| {
            let document = Document::parse(line, Dialect::Lenient);
            let redacted = match &document {
                Ok(document) => redactor.redact_for_log(document),
                Err(_) => redactor.redact_text(line),
            };
            redacted.inspect(|found| self.digests.extend(digests(found, line, document.is_ok())))
        });
        self.without_tickets(line, redacted)
    }

    /// A private key spans lines, and each line is a record of its own.
    fn output(&mut self, guest: Option<ConnectionId>, line: &mut Bytes) {
        let has = |text: &str| memmem::find(line, text.as_bytes()).is_some();
        if self.redactor.is_some() && has("PRIVATE KEY") && has("-----BEGIN") && !has("-----END") {
            self.printing_key.insert(guest, false);
        } else if has("-----END") {
            self.printing_key.remove(&guest);
        } else if let Some(follows_full_line) = self.printing_key.get_mut(&guest) {
            // Whatever a logger puts around them, a key is full lines of base64 and one that is shorter.
            let is_other = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte);
            let is_full = line.split(is_other).any(|run| run.len() >= 16);
            if mem::replace(follows_full_line, is_full) || is_full {
                *line = Bytes::from_static(MARKER.as_bytes());
                self.count += 1;
            }
        }
        if let Some(masked) = self.text(line) {
            *line = masked.into();
        }
        if let Some(redacted) = self.fields.as_mut().and_then(|fields| fields.redact_text(line)) {
            self.count += redacted.findings.values().sum::<u32>();
            *line = redacted.bytes.into();
        }
    }

    fn text(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let redacted = self.redactor.as_mut().and_then(|redactor| redactor.redact_text(text));
        self.digests.extend(redacted.iter().flat_map(|found| digests(found, text, false)));
        self.without_tickets(text, redacted)
    }

    fn without_tickets(&mut self, original: &[u8], redacted: Option<Redacted>) -> Option<Vec<u8>> {
        self.count += redacted.iter().flat_map(|redacted| redacted.findings.values()).sum::<u32>();
        let redacted = redacted.map(|redacted| redacted.bytes);
        let Some((masked, tickets)) = self.secrets.tickets.mask(redacted.as_deref().unwrap_or(original))
        else {
            return redacted;
        };
        self.count += tickets;
        Some(masked)
    }
}

fn redactor(rules: Rules) -> Redactor {
    // Email addresses stay: readers of a record need to know whom an agent wrote to, and an address is no
    // credential.
    let skip = vec!["email".into(), "phone".into()];
    let rules = Rules { skip, fields: Vec::new(), credentials: CREDENTIALS.clone(), ..rules };
    Redactor::new(&rules).expect("the policy has checked its patterns")
}

/// Fields have a redactor of their own, which reads a message in its true shape: a field may be called `id` or `name`.
fn field_redactor(rules: &Rules) -> Option<Redactor> {
    (!rules.fields.is_empty()).then(|| {
        let skip = kinds().map(|(kind, _)| kind.to_owned()).collect();
        Redactor::new(&Rules { skip, fields: rules.fields.clone(), ..Rules::default() })
            .expect("the config has checked its fields")
    })
}

fn replace_payload(message: &mut Message, masked: Vec<u8>) {
    message.arguments = message.arguments.take().and_then(|span| {
        if span.len() == message.payload.len() {
            return Some(0..masked.len());
        }
        let document = Document::parse(&masked, Dialect::Lenient).ok()?;
        let path: &[_] = if message.tool.is_some() { &["params", "arguments"] } else { &["params"] };
        document.root().at(path).map(Value::span)
    });
    message.payload = masked.into();
}

/// The hashes of the generated secrets that were found in `input`.
fn digests(found: &Redacted, input: &[u8], is_json: bool) -> impl Iterator<Item = Digest> {
    let generated = found.secrets.iter().filter(|secret| secret.is_generated);
    generated.filter_map(|secret| input.get(secret.original.clone())).map(move |secret| match is_json {
        true => digest(unescape(secret).trim().as_bytes()),
        false => digest(secret.trim_ascii()),
    })
}

/// What a failed response says went wrong.
fn error_text(message: &Message) -> Option<String> {
    let MessageKind::Response { outcome: Outcome::ToolError | Outcome::Error(_), .. } = message.kind else {
        return None;
    };
    let document = Document::parse(&message.payload, Dialect::Lenient).ok()?;
    let root = document.root();
    // A task's state is the result or its `task`, and may hold the call's own result or error.
    let holders = [&[][..], &["result"], &["result", "result"], &["result", "task"]];
    let holders = || holders.iter().filter_map(|path| root.at(path));
    let text = (holders().find_map(|holder| holder.at(&["error", "message"])))
        .or_else(|| {
            holders().find_map(|holder| holder.get("content")?.items().find_map(|item| item.get("text")))
        })
        .or_else(|| holders().find_map(|holder| holder.get("statusMessage")))?;
    Some(cut_preview(text.as_str()?.as_bytes()))
}

fn cut_preview(text: &[u8]) -> String {
    let (text, _) = cut(text, 4 * (PREVIEW + 1));
    if text.len() <= PREVIEW || text.chars().count() <= PREVIEW {
        return text.into_owned();
    }
    text.chars().take(PREVIEW - 1).chain(['…']).collect()
}
