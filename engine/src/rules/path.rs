//! Paths and URIs, judged by their text alone.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::wire::message::fold;

/// Servers decode a URI once, and now and then twice. Anything encoded deeper than this is refused.
const MAX_DECODINGS: usize = 4;

/// Whether some server could find a `.` or `..` segment in `uri`.
pub(super) fn may_climb(uri: &str) -> bool {
    let mut text = Cow::Borrowed(uri.as_bytes());
    for _ in 0..MAX_DECODINGS {
        // URL parsers drop tabs and line breaks, which would join `.` and `.` behind our back.
        if text.iter().any(u8::is_ascii_control) || text.split(|byte| b"/\\?#;:=".contains(byte)).any(is_dots)
        {
            return true;
        }
        match Cow::from(percent_decode(&text)) {
            Cow::Borrowed(_) => return false,
            Cow::Owned(decoded) => text = decoded.into(),
        }
    }
    true
}

/// Whether `part`, put into a URI template, could lead a server out of the template's folder.
pub(crate) fn may_leave_folder(part: &str) -> bool {
    // Joining an absolute path to a folder gives that path, in most languages.
    let decoded = percent_decode(part.trim_start().as_bytes()).collect::<Vec<_>>();
    may_climb(part) || matches!(decoded[..], [b'/' | b'\\' | b'~', ..] | [_, b':', b'/' | b'\\', ..])
}

fn is_dots(segment: &[u8]) -> bool {
    matches!(segment.trim_ascii(), b"." | b"..")
}

/// An absolute path with `.` and `..` resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Resolved<Component = String> {
    windows: bool,
    components: Vec<Component>,
}

impl<'a, Component: From<&'a str>> Resolved<Component> {
    /// `None` for a relative path, which only the server could resolve.
    pub fn new(path: &'a str) -> Option<Self> {
        let (windows, fixed) = match path.as_bytes() {
            [b'/', ..] => (false, 0),
            [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => (true, 1),
            [b'\\', b'\\', ..] => (true, 2),
            _ => return None,
        };
        let mut components = Vec::with_capacity(16);
        for component in path.split(|character| character == '/' || (windows && character == '\\')) {
            match component {
                "" | "." => {}
                ".." => components.truncate(components.len().saturating_sub(1).max(fixed)),
                _ => components.push(component.into()),
            }
        }
        Some(Self { windows, components })
    }
}

impl Resolved {
    /// Whether `path` is surely neither this folder nor in it.
    ///
    /// Servers and file systems differ on escapes, `\`, letter case, the forms of an accented letter, and what they
    /// trim from a name. So names are compared loosely, and a path with `..` or a second meaning is not sure.
    pub fn excludes(&self, path: &str) -> bool {
        let decoded = percent_decode(path.as_bytes()).decode_utf8_lossy();
        let is_encoded_twice = matches!(Cow::from(percent_decode(decoded.as_bytes())), Cow::Owned(_));
        // Windows also knows a file by a short name such as `SECRET~1`, and by a network or device path.
        let has_alias = self.windows && (path.contains('~') || path.starts_with(r"\\"));
        let is_outside = |path: &str| {
            let mut names = path.split(['/', '\\']).filter(|name| !name.is_empty()).map(loosely);
            !self.components.iter().all(|own| names.next() == Some(loosely(own)))
        };
        Resolved::<&str>::new(path).is_some_and(|resolved| resolved.windows == self.windows)
            && !(may_climb(path) || is_encoded_twice || has_alias)
            && is_outside(path)
            && is_outside(&decoded)
    }

    /// Whether `path` is this folder or lies in it.
    pub fn holds(&self, path: &str) -> bool {
        let Some(resolved) = Resolved::<&str>::new(path) else { return false };
        let is_same = |(own, other): (&String, &&str)| match self.windows {
            true => own.eq_ignore_ascii_case(other),
            false => own == other,
        };
        // A server that decodes the path, or cuts it at a NUL, would resolve it otherwise than we do.
        let plain = |component: &str| matches!(component, "." | "..") || !may_climb(component);
        resolved.windows == self.windows
            && resolved.components.len() >= self.components.len()
            && self.components.iter().zip(&resolved.components).all(is_same)
            && path.split(|character| character == '/' || (self.windows && character == '\\')).all(plain)
    }
}

/// What is left of a name that every spelling of it shares.
fn loosely(name: &str) -> String {
    let mut kept = String::new();
    for letter in fold(name.split(':').next().unwrap_or_default().trim().trim_end_matches(['.', ' '])).chars()
    {
        // An accented letter is one character, or a plain letter and combining marks. Either becomes one `*`.
        if matches!(letter, '\u{300}'..='\u{36f}' | '\u{3099}' | '\u{309a}') && !kept.ends_with('*') {
            kept.pop();
        }
        if letter.is_ascii() || !kept.ends_with('*') {
            kept.push(if letter.is_ascii() { letter } else { '*' });
        }
    }
    kept
}
