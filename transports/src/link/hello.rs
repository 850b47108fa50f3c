//! The hello and the welcome, which open each connection.
//!
//! Both are lists of fields: a tag, a 16-bit length and a value. A reader skips tags that it does not know,
//! so a new feature is a new field, and the version stays.

use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};

use super::reason::harmless;

/// The version of the link protocol. A hello always starts with it, so any two releases can compare theirs.
pub const VERSION: u16 = 2;

/// Longer than any name that a host accepts, so one that is cut to this fits no server.
const MAX_SERVER_NAME: usize = 255;

// The hello's tags.
const PUNCHED: u8 = 1;
const RESUME: u8 = 2;
const SERVER: u8 = 3;
const DEVICE: u8 = 4;
const OFFERS_COMPRESSION: u8 = 5;

// The welcome's tags.
const SECRET: u8 = 1;
const RECEIVED: u8 = 2;
const MAX_MESSAGE: u8 = 3;
const RESUME_WINDOW: u8 = 4;
const RECEIVE_WINDOW: u8 = 5;
const COMPRESSION: u8 = 6;

/// Proof of owning a session, known only to its two ends.
pub type Secret = [u8; 32];

/// What a guest asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hello {
    /// The guest's [`VERSION`]. Under another version, the other fields are not read.
    pub version: u16,
    /// The connection came about by hole punching, which the host cannot tell by itself.
    pub punched: bool,
    /// The session to continue, if not a new one.
    pub resume: Option<Resume>,
    /// Which of the host's servers. No server has an empty name, so that asks for the list of them.
    pub server: Option<String>,
    /// Sent with an invitation.
    pub device: Option<DeviceProof>,
    /// The guest can compress and expand.
    pub compression: bool,
}

/// A device's claim to a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeviceProof {
    /// The device's ed25519 key for this ticket.
    pub key: [u8; 32],
    /// Its signature of the handshake's hash.
    pub signature: [u8; 64],
}

/// A claim to an existing session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resume {
    /// From the session's first welcome.
    pub secret: Secret,
    /// Counts the guest's hellos, so that one that was delayed cannot displace a later one.
    pub attempt: u64,
    /// Bytes of the session that the guest has.
    pub received: u64,
}

/// What a host grants.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Welcome {
    /// What resumes this session.
    pub secret: Secret,
    /// Bytes of the session that the host has.
    pub received: u64,
    /// The largest message that the host takes.
    pub max_message: u64,
    /// How long the host keeps a silent session.
    pub resume_window: Duration,
    /// Bytes that the guest may send beyond those that the host has consumed. Never zero.
    pub receive_window: u64,
    /// Either end may compress.
    pub compression: bool,
}

impl Default for Hello {
    fn default() -> Self {
        Self { version: VERSION, punched: false, resume: None, server: None, device: None, compression: true }
    }
}

impl Hello {
    pub(super) fn encode(&self, out: &mut BytesMut) {
        out.put_u16(self.version);
        if self.punched {
            put_field(out, PUNCHED, &[]);
        }
        if let Some(Resume { secret, attempt, received }) = &self.resume {
            put_field(out, RESUME, &[&secret[..], &attempt.to_be_bytes(), &received.to_be_bytes()].concat());
        }
        if let Some(server) = &self.server {
            put_field(out, SERVER, &server.as_bytes()[..server.floor_char_boundary(MAX_SERVER_NAME)]);
        }
        if let Some(DeviceProof { key, signature }) = &self.device {
            put_field(out, DEVICE, &[&key[..], signature].concat());
        }
        if self.compression {
            put_field(out, OFFERS_COMPRESSION, &[]);
        }
    }

    pub(super) fn decode(mut body: &[u8]) -> Option<Self> {
        let mut hello = Self { version: body.try_get_u16().ok()?, ..Self::default() };
        if hello.version == VERSION {
            let fields = Fields::decode(body)?;
            hello.punched = fields.get(PUNCHED).is_some();
            if let Some(value) = fields.get(RESUME) {
                hello.resume = Some(Resume::decode(value)?);
            }
            hello.compression = fields.get(OFFERS_COMPRESSION).is_some();
            hello.server = fields.get(SERVER).map(harmless);
            if let Some(value) = fields.get(DEVICE) {
                let (key, signature) = value.split_first_chunk()?;
                hello.device = Some(DeviceProof { key: *key, signature: signature.try_into().ok()? });
            }
        }
        Some(hello)
    }
}

impl Resume {
    fn decode(value: &[u8]) -> Option<Self> {
        let (secret, mut rest) = value.split_first_chunk()?;
        let (attempt, received) = (rest.try_get_u64().ok()?, rest.try_get_u64().ok()?);
        rest.is_empty().then_some(Self { secret: *secret, attempt, received })
    }
}

impl Welcome {
    pub(super) fn encode(&self, out: &mut BytesMut) {
        let resume_window = u32::try_from(self.resume_window.as_millis()).unwrap_or(u32::MAX);
        put_field(out, SECRET, &self.secret);
        put_field(out, RECEIVED, &self.received.to_be_bytes());
        put_field(out, MAX_MESSAGE, &self.max_message.to_be_bytes());
        put_field(out, RESUME_WINDOW, &resume_window.to_be_bytes());
        put_field(out, RECEIVE_WINDOW, &self.receive_window.to_be_bytes());
        if self.compression {
            put_field(out, COMPRESSION, &[]);
        }
    }

    pub(super) fn decode(body: &[u8]) -> Option<Self> {
        let fields = Fields::decode(body)?;
        Some(Self {
            secret: fields.array(SECRET)?,
            received: u64::from_be_bytes(fields.array(RECEIVED)?),
            max_message: u64::from_be_bytes(fields.array(MAX_MESSAGE)?),
            resume_window: Duration::from_millis(u32::from_be_bytes(fields.array(RESUME_WINDOW)?).into()),
            receive_window: fields
                .array(RECEIVE_WINDOW)
                .map(u64::from_be_bytes)
                .filter(|bytes| *bytes > 0)?,
            compression: fields.get(COMPRESSION).is_some(),
        })
    }
}

fn put_field(out: &mut BytesMut, tag: u8, value: &[u8]) {
    out.put_u8(tag);
    out.put_u16(value.len() as u16);
    out.put_slice(value);
}

/// The fields of one frame, in any order.
struct Fields<'a>(Vec<(u8, &'a [u8])>);

impl<'a> Fields<'a> {
    /// `None` if a field is cut short, or a tag comes twice.
    fn decode(mut body: &'a [u8]) -> Option<Self> {
        let mut fields = Self(Vec::new());
        while let Ok(tag) = body.try_get_u8() {
            let length = body.try_get_u16().ok()?;
            let value = body.split_off(..usize::from(length))?;
            if fields.get(tag).is_some() {
                return None;
            }
            fields.0.push((tag, value));
        }
        Some(fields)
    }

    fn get(&self, tag: u8) -> Option<&'a [u8]> {
        self.0.iter().find(|field| field.0 == tag).map(|field| field.1)
    }

    fn array<const N: usize>(&self, tag: u8) -> Option<[u8; N]> {
        self.get(tag)?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WELCOME: Welcome = Welcome {
        secret: [7; 32],
        received: 1,
        max_message: 2,
        resume_window: Duration::from_secs(3),
        receive_window: 4,
        compression: false,
    };

    fn encoded(encode: impl FnOnce(&mut BytesMut)) -> Vec<u8> {
        let mut out = BytesMut::new();
        encode(&mut out);
        out.to_vec()
    }

    #[test]
    fn fields_of_a_later_release_are_skipped_wherever_they_stand() {
        // As long as a claim to a session, so that only its tag tells it from one.
        let unknown = encoded(|out| put_field(out, 200, &[9; 48]));
        for resume in [None, Some(Resume { secret: [1; 32], attempt: 2, received: 3 })] {
            let server = resume.is_none().then(|| "db".into());
            let device = Some(DeviceProof { key: [4; 32], signature: [5; 64] });
            let (punched, compression) = (resume.is_some(), resume.is_none());
            let hello = Hello { version: VERSION, punched, resume, server, device, compression };
            let known = encoded(|out| hello.encode(out));
            for at in [2, known.len()] {
                let extended = [&known[..at], &unknown, &known[at..]].concat();
                assert_eq!(Hello::decode(&extended).as_ref(), Some(&hello));
            }
        }
        let known = encoded(|out| WELCOME.encode(out));
        for extended in [[&unknown[..], &known].concat(), [&known[..], &unknown].concat()] {
            assert_eq!(Welcome::decode(&extended), Some(WELCOME));
        }
    }

    #[test]
    fn a_field_that_is_cut_repeated_missing_or_misshapen_is_refused() {
        let known = encoded(|out| WELCOME.encode(out));
        assert!((0..known.len()).all(|length| Welcome::decode(&known[..length]).is_none()));
        assert_eq!(Welcome::decode(&known.repeat(2)), None);
        assert_eq!(
            Welcome::decode(&encoded(|out| Welcome { receive_window: 0, ..WELCOME }.encode(out))),
            None
        );
        for length in [47, 49] {
            let claim = encoded(|out| put_field(out, RESUME, &vec![0; length]));
            assert_eq!(Hello::decode(&[&VERSION.to_be_bytes()[..], &claim].concat()), None);
        }
    }

    #[test]
    fn the_hello_of_another_version_is_read_only_as_far_as_its_version() {
        assert_eq!(Hello::decode(b"\0\x01\x01"), Some(Hello { version: 1, ..Hello::default() }));
    }
}
