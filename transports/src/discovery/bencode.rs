//! As much bencode (BEP 3) as a DHT query and its reply need.
//!
//! The reader does not recurse, since a reply is read on the data thread and may be nested to any depth.

/// One encoded value.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    /// A dictionary's entry.
    pub fn get(self, key: &str) -> Option<Self> {
        let mut rest = self.0.strip_prefix(b"d")?;
        loop {
            let (name, value);
            (name, rest) = split_string(rest)?;
            (value, rest) = split_value(rest)?;
            if name == key.as_bytes() {
                return Some(Self(value));
            }
        }
    }

    /// A list's first element.
    pub fn first(self) -> Option<Self> {
        Some(Self(split_value(self.0.strip_prefix(b"l")?)?.0))
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        Some(split_string(self.0)?.0)
    }

    pub fn integer(self) -> Option<i64> {
        Some(split_number(self.0.strip_prefix(b"i")?, b'e')?.0)
    }
}

fn split_value(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut rest, mut depth) = (input, 0usize);
    loop {
        (rest, depth) = match rest.split_first()? {
            (b'd' | b'l', inner) => (inner, depth + 1),
            (b'e', after) => (after, depth.checked_sub(1)?),
            (b'i', digits) => (split_number(digits, b'e')?.1, depth),
            _ => (split_string(rest)?.1, depth),
        };
        if depth == 0 {
            return Some(input.split_at(input.len() - rest.len()));
        }
    }
}

fn split_string(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = split_number(input, b':')?;
    rest.split_at_checked(length.try_into().ok()?)
}

fn split_number(input: &[u8], end: u8) -> Option<(i64, &[u8])> {
    let length = input.iter().position(|byte| *byte == end)?;
    Some((str::from_utf8(&input[..length]).ok()?.parse().ok()?, &input[length + 1..]))
}

pub(crate) fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{}:", bytes.as_ref().len()).as_bytes(), bytes.as_ref()].concat()
}

pub(crate) fn integer(number: i64) -> Vec<u8> {
    format!("i{number}e").into_bytes()
}

/// A dictionary of values that are already encoded.
pub(crate) fn dictionary(mut entries: Vec<(&str, Vec<u8>)>) -> Vec<u8> {
    entries.sort();
    let entries = entries.into_iter().flat_map(|(key, value)| [string(key), value]).flatten();
    [b'd'].into_iter().chain(entries).chain([b'e']).collect()
}
