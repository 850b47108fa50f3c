//! A name in its place: what it says there, and how far its value reaches.

use std::ops::Range;

use super::idioms::is_in_netrc;
use super::link::Link;
use super::names::{self, Names, Strength};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_among, is_blank, is_name, is_symbolic, run, run_back,
};
use crate::redact::lines::{Line, MAX_NAME, name_start};
use crate::redact::records::{is_expanded_row, quote_length};

const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "key", "apikey", "api-key", "ssws", "oauth"];
/// The most of a line that is taken for the rest of a password.
const MAX_REST: usize = 128;

/// A name and what follows it.
pub(super) struct Named<'a> {
    pub text: &'a [u8],
    pub names: &'a Names,
    /// The name from its stem on.
    pub name: Range<usize>,
    /// Its true start.
    pub start: usize,
    /// What it says, before its place is allowed for.
    pub said: Option<Strength>,
    /// The end of what stands before the link: the name, or the label of a value that is apart from it.
    pub label_end: usize,
    pub link: Link,
    /// Where the link ends.
    pub value: usize,
    /// Whether the name may be a password's, whose value may be short.
    pub is_password: bool,
}

impl<'a> Named<'a> {
    /// The name at `start` whose part from its stem on is `name`, with nothing linked to it yet.
    #[inline(always)]
    pub fn new(text: &'a [u8], start: usize, name: Range<usize>, names: &'a Names) -> Self {
        let end = name.end;
        let said = names.strength(text, phrase_start(text, start..end)..end);
        Self {
            text,
            names,
            name,
            start,
            said,
            label_end: end,
            link: Link::Member,
            value: end,
            is_password: false,
        }
    }

    /// The name from its true start, which lies at or before the stem.
    pub fn whole_name(&self) -> Range<usize> {
        self.start..self.name.end
    }

    /// The start of what stands before the link.
    pub fn label_start(&self) -> usize {
        if self.label_end == self.name.end { self.start } else { name_start(self.text, self.label_end) }
    }

    #[inline(always)]
    pub fn ends_with(&self, word: &str) -> bool {
        holds(self.text, self.name.end.saturating_sub(word.len()), word)
    }

    /// Whether the link is followed by a word that is too short for a secret, and then by more of a sentence or a row.
    #[inline]
    pub fn precedes_short_word(&self) -> bool {
        let least = if self.is_password { 4 } else { 8 };
        let end = run(self.text, self.value, least - 1, |byte| byte.is_ascii_lowercase());
        // A scheme such as "bearer" would have a longer word after it, and a type would have `=`.
        let start = run(self.text, end, 8, |byte| byte == b' ');
        let next = run(self.text, start, 7, |byte| byte.is_ascii_lowercase());
        start > end && byte_at(self.text, next) == if next > start { b' ' } else { b'|' }
    }

    /// Whether the name may be sure enough for a value that is not plainly generated. A bare `key` or `token` is not.
    pub fn may_be_chosen(&self) -> bool {
        let is_qualified = self.text[self.name.start] | 0x20 == b's'
            || self.name.len() > 5
            || is_name(byte_before(self.text, self.name.start));
        self.is_password || is_qualified && self.said >= Some(Strength::Likely)
    }

    /// Whether a function of this name takes a password itself, as `setPassword` and SQL's `PASSWORD` do.
    pub fn sets_password(&self) -> bool {
        let name = self.whole_name();
        let function = self.text[name.clone()].rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        // PHP's `Form::password('name')` makes a field.
        is_among(function, &["password", "setpassword", "set_password", "withpassword"])
            && byte_before(self.text, name.start) != b':'
    }

    pub fn is_scheme(&self, word: &[u8]) -> bool {
        let is_header = self.link != Link::Space && holds(self.text, self.name.start, "authorization");
        is_among(word, SCHEMES) || is_header && word.len() < 20 && word.iter().all(|&byte| is_name(byte))
    }

    /// What the name says, allowing for how loosely it is linked to the value.
    pub fn strength(&self) -> Option<Strength> {
        let (text, name, said) = (self.text, self.whole_name(), self.said?);
        let before = byte_before(text, name.start);
        let is_qualified = self.link == Link::Member && text[..name.start].ends_with(b"::");
        if is_qualified
            || self.link == Link::Colon && self.label_end == name.end && self.is_in_path(name.start)
        {
            return None;
        }
        let is_flag = byte_at(text, name.start) == b'-';
        match self.link {
            Link::Call => (!names::is_lookup(&text[name])).then_some(said),
            Link::Tight | Link::Assign | Link::Space
                if said == Strength::Callee && self.ends_with("login") =>
            {
                Some(said)
            }
            _ if said == Strength::Callee => None,
            Link::Member if said == Strength::Password && before == b' ' && self.follows_caption() => {
                Some(Strength::Likely)
            }
            Link::Heading => (said >= Strength::Secret).then_some(Strength::Weak),
            Link::Element if !matches!(before, b'<' | b':' | b'"' | b'\'') => None,
            // A placeholder in a URL's pattern, `<user>:<password>@<host>`.
            Link::Element if holds(text, self.value, "@<") => None,
            Link::Space | Link::Operand if is_flag => Some(said),
            Link::Compare if said >= Strength::Secret => Some(said),
            Link::Space if said == Strength::Password && self.is_stated(&name) => Some(said),
            Link::Space | Link::Operand if said >= Strength::Secret && self.is_row(&name) => Some(said),
            Link::Space if said >= Strength::Secret && self.has_delimiter() => Some(Strength::Likely),
            Link::Space | Link::Operand if said == Strength::Password => Some(Strength::Likely),
            Link::Space if holds(text, name.start, "bearer") => Some(Strength::Likely),
            // "key" and a hash is too often a fingerprint or a cache entry.
            Link::Space
                if said == Strength::Weak && text[name.clone()].iter().all(u8::is_ascii_lowercase) =>
            {
                None
            }
            Link::Space | Link::Operand | Link::Compare => Some(Strength::Weak),
            Link::Tight
                if said == Strength::Likely
                    && phrase_start(text, name.clone()) + 6 < name.end
                    && self.is_data(name.clone(), false) =>
            {
                Some(Strength::Secret)
            }
            _ => Some(said),
        }
    }

    /// Whether the name ends a caption, such as "Forgot password" or "Email and password".
    fn follows_caption(&self) -> bool {
        let space = self.start - 1;
        names::is_caption(&self.text[run_back(self.text, space, 16, is_name)..space])
    }

    /// Whether the name, if it starts at `start` and has a colon after it, is a field of an ARN or an image before its tag.
    #[inline]
    pub fn is_in_path(&self, start: usize) -> bool {
        let text = self.text;
        let line_number = || start - 1 - run_back(text, start - 1, 8, |byte| byte.is_ascii_digit());
        matches!(byte_before(text, start), b':' | b'/')
            && !matches!(byte_at(text, self.name.end + 1), 0..=b' ' | b'\\')
            && !(1..8).contains(&line_number())
    }

    /// Whether a password after a space is stated as one: in quotes as Gradle and SQL have it, after "is", or in `.netrc`.
    fn is_stated(&self, name: &Range<usize>) -> bool {
        let text = self.text;
        let is_literal = quote_length(text, self.value) > 0
            && quote_length(text, name.end) == 0
            && text[self.value] != b'`';
        is_literal || self.has_verb() || self.is_in_netrc(name) || self.is_directive(name)
    }

    /// Whether the name and one word fill a line, as in the configuration of Redis or msmtp, or after a Dockerfile's `ENV`.
    pub fn is_directive(&self, name: &Range<usize>) -> bool {
        let text = self.text;
        let end = || run(text, self.value, MAX_REST, |byte| byte.is_ascii_graphic());
        let opens_line = matches!(byte_before(text, name.start), 0 | b'\n' | WALL)
            && text[name.start].is_ascii_lowercase();
        (opens_line || text[..name.start].ends_with(b"ENV "))
            && self.between().trim_ascii().is_empty()
            && matches!(byte_at(text, end()), 0 | b'\r' | b'\n' | WALL)
    }

    /// Whether a password's name opens a line, and a colon and one `word` in small letters follow, as in YAML.
    pub fn is_yaml_word(&self, name: &Range<usize>, word: Range<usize>) -> bool {
        self.is_password
            && self.between() == b": "
            && self.text[word].iter().all(u8::is_ascii_lowercase)
            && Line::opened_by(self.text, name.start).is_some()
    }

    /// The digits at `start`, if they are the whole value of a member.
    pub fn member_number(&self, start: usize) -> Option<Range<usize>> {
        if self.link != Link::Member || byte_before(self.text, start) == b'>' {
            return None;
        }
        let end = run(self.text, start, MAX_REST, |byte| byte.is_ascii_digit());
        let is_whole = matches!(byte_at(self.text, end), 0..=b' ' | b',' | b'}' | b']' | b')' | b'\\' | WALL);
        (end > start && is_whole).then_some(start..end)
    }

    /// Whether a number of this many digits is a password. Tables of error codes have short ones, under names in capitals.
    pub fn is_numeric_password(&self, digits: usize) -> bool {
        let least = if self.text[self.name.clone()].iter().any(u8::is_ascii_lowercase) { 4 } else { 6 };
        self.is_password && digits >= least && self.strength() == Some(Strength::Password)
    }

    pub fn between(&self) -> &[u8] {
        &self.text[self.label_end..self.value]
    }

    #[inline]
    pub fn has_verb(&self) -> bool {
        self.link == Link::Space
            && self.value > self.label_end + 2
            && matches!(
                self.between().trim_ascii_end(),
                [.., b':']
                    | [.., b' ', b'i', b's']
                    | [.., b' ', b't', b'o']
                    | [.., b' ', b'b', b'e']
                    | [.., b' ', b'w', b'a', b's']
            )
    }

    #[inline]
    fn has_delimiter(&self) -> bool {
        match self.between() {
            [only] => matches!(only, b'|' | b',' | b'\t'),
            between => matches!(between.trim_ascii_end(), [.., b'|' | b',']),
        }
    }

    /// Whether name and value are neighbouring cells in a table of settings, or in psql's expanded display.
    fn is_row(&self, name: &Range<usize>) -> bool {
        let (text, word) = (self.text, &self.text[name.clone()]);
        let fills_cell = || {
            let end =
                run(text, self.value, MAX_REST, |byte| byte.is_ascii_graphic() && !b",|)]".contains(&byte));
            !byte_at(text, run(text, end, 48, |byte| byte == b' ')).is_ascii_alphanumeric()
        };
        let is_variable = || !word.iter().any(u8::is_ascii_lowercase) && word.contains(&b'_');
        self.has_delimiter()
            && !byte_at(text, self.value).is_ascii_uppercase()
            && (is_variable() || is_expanded_row(text, name.start))
            && fills_cell()
    }

    fn is_in_netrc(&self, name: &Range<usize>) -> bool {
        let is_plain = &self.text[name.clone()] == b"password"
            && self.text[name.end..self.value].trim_ascii().is_empty();
        let end = || run(self.text, self.value, MAX_REST, |byte| byte > b' ' && byte != WALL);
        let ends_entry = || {
            let next = run(self.text, end(), 8, is_blank);
            !is_name(byte_at(self.text, next))
                || ["login ", "machine ", "account ", "default "]
                    .iter()
                    .any(|word| holds(self.text, next, word))
        };
        is_plain && ends_entry() && is_in_netrc(self.text, name.start)
    }

    /// The end of a password with spaces or entities in it, in an element or in a connection string such as `User=sa;Password=a b;`.
    pub fn field_end(&self, name_start: usize, start: usize, said: Strength) -> Option<usize> {
        if self.link == Link::Element && said == Strength::Password {
            let end =
                run(self.text, start, MAX_REST, |byte| byte >= b' ' && !matches!(byte, b'<' | b'"' | WALL));
            let is_own = byte_before(self.text, name_start) == b'<' && holds(self.text, end, "</");
            return (is_own && self.text[start..end].iter().any(|byte| b" &".contains(byte))).then_some(end);
        }
        if self.link != Link::Tight
            || said != Strength::Password
            || byte_before(self.text, name_start) != b';'
        {
            return None;
        }
        let end = run(self.text, start, MAX_NAME, |byte| byte == b' ' || byte != b'=' && is_symbolic(byte));
        (byte_at(self.text, end) == b';' && self.text[start..end].contains(&b' ')).then_some(end)
    }

    /// Where a secret ends that is known to fill `value`. If its name opens the line, as in an environment
    /// file, the marks that would end it elsewhere are part of it.
    pub fn rest_of_word(&self, name: &Range<usize>, value: Range<usize>) -> usize {
        let text = self.text;
        let in_word = |byte: u8| byte > b' ' && !matches!(byte, b'"' | b'\\' | WALL);
        if byte_before(text, value.end) == b'\\' {
            return escaped_words_end(text, value.end);
        }
        let goes_on =
            in_word(byte_at(text, value.end)) && self.link == Link::Tight && text[name.start] != b'-';
        if !(goes_on && Line::opened_by(text, name.start).is_some() && self.is_data(name.clone(), false)) {
            return value.end;
        }
        let end = run(text, value.end, MAX_REST, in_word);
        run_back(text, end, end - value.end, |byte| b".,;:)'".contains(&byte))
    }

    /// Whether the value stands where a program's names cannot.
    pub fn is_data(&self, name: Range<usize>, in_quotes: bool) -> bool {
        // `grep` joins a file's name to a line of context with a dash.
        let shouted = || {
            !self.text[name.clone()]
                .iter()
                .rev()
                .take_while(|&&byte| byte != b'-')
                .any(u8::is_ascii_lowercase)
        };
        let is_flag = byte_at(self.text, name.start) == b'-';
        match self.link {
            Link::Tight => {
                is_flag
                    || matches!(byte_before(self.text, name.start), b'?' | b'&' | b';' | b'/')
                    || shouted()
            }
            Link::Colon => in_quotes && shouted(),
            Link::Member => in_quotes || byte_before(self.text, self.value) == b'>',
            Link::Element => !matches!(byte_before(self.text, name.start), b'"' | b'\''),
            Link::Operand => is_flag,
            Link::Space => {
                // In a sentence about the flag, a word would follow.
                let precedes_argument = || {
                    let word_end =
                        |start: usize| run(self.text, start, MAX_REST, |byte| byte.is_ascii_graphic());
                    let end = word_end(self.value);
                    holds(self.text, end, " -")
                        || holds(self.text, end, " ")
                            && self.text[end..word_end(end + 1)].windows(3).any(|three| three == b"://")
                };
                self.is_password
                    && (is_flag && precedes_argument() || self.is_row(&name) || self.is_in_netrc(&name))
            }
            Link::Assign | Link::Compare | Link::Call | Link::Heading => false,
        }
    }
}

/// The end of a shell's word that goes on at `at` if a backslash stands before a space there.
fn escaped_words_end(text: &[u8], mut at: usize) -> usize {
    let limit = at + MAX_REST;
    while at < limit && text[..at].ends_with(b"\\") && byte_at(text, at) == b' ' {
        at = run(text, at + 1, MAX_REST, |byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte));
    }
    at
}

/// The start of `name`, or of the word before a short one, which belongs to it as in "API key" and "public key".
#[inline]
fn phrase_start(text: &[u8], name: Range<usize>) -> usize {
    match byte_before(text, name.start) == b' ' && name.len() <= 5 {
        true => run_back(text, name.start - 1, 16, |byte| byte.is_ascii_alphabetic()),
        false => name.start,
    }
}
