//! Telling a passphrase from a caption, a message or a command that stands where one could.

use crate::redact::bytes::{Words, byte_at, holds};

/// "Password" in other languages. One word outside ASCII needs no entry, since it is taken for a caption.
#[rustfmt::skip]
const TRANSLATIONS: &[&str] = &[
    "passwor", "kennwort", "mot de passe", "contrasen", "contrasinal", "clave", "senha", "palavra", "wachtwoord",
    "wagwoord", "passord", "losenord", "adgangskode", "kodeord", "salasana", "haslo", "heslo", "geslo", "jelszo",
    "parol", "parool", "lozinka", "zaporka", "sifre", "sandi", "laluan", "pasahitz", "cyfrinair", "nenosiri",
    "pasvorto", "pasfhocal", "facal-faire", "ger-tremen", "senhal", "hudyat", "iphasiwedi", "passwuert", "wachtwurd",
    "passphrase", "passcode", "passwd", "contraseñ", "lösenord", "hasło", "jelszó", "şifre", "mật khẩu",
];
/// A text with one of these is about a password.
#[rustfmt::skip]
static INSTRUCTIONS: Words = Words::new(&[
    "must", "should", "required", "optional", "invalid", "incorrect", "wrong", "missing", "please", "enter", "your",
    "characters", "cannot", "can't", "not", "none", "empty", "blank", "string", "str", "least", "too", "field", "failed",
    "error", "unset", "used", "see", "null", "weak", "short", "files", "compat",
]);
/// Documentation has these, and so do expressions. A chosen phrase may, but then it is quoted or has a variable's name.
#[rustfmt::skip]
static GRAMMAR: Words = Words::new(&[
    "a", "an", "the", "to", "of", "for", "if", "or", "and", "in", "as", "when", "with", "new", "await", "typeof", "use",
    "from", "by", "on", "that", "this", "mut", "is",
]);
/// After `PASSWORD=word`, one of these is the command that gets the variable.
#[rustfmt::skip]
static COMMANDS: Words = Words::new(&[
    "psql", "pg_dump", "pg_restore", "mysql", "mysqldump", "npm", "npx", "yarn", "pnpm", "node", "python", "python3",
    "pytest", "make", "docker", "cargo", "go", "java", "bundle", "rails", "sh", "bash", "sudo", "env", "ssh", "sshpass",
    "curl", "terraform", "restic", "borg", "uv", "php", "ruby",
]);

/// Whether it has the word for a password, in any language.
pub(super) fn mentions_password(value: &[u8]) -> bool {
    /// For each of the first three places, and the low bits of a byte there, a bit for each word that has it.
    static OPENINGS: [[u64; 32]; 3] = {
        let (mut openings, mut cell) = ([[0; 32]; 3], 0);
        while cell < 3 * TRANSLATIONS.len() {
            openings[cell % 3][TRANSLATIONS[cell / 3].as_bytes()[cell % 3] as usize % 32] |= 1 << (cell / 3);
            cell += 1;
        }
        openings
    };
    let opens = |at: usize| {
        let mut words =
            (0..3).fold(!0, |words, place| words & OPENINGS[place][usize::from(value[at + place] % 32)]);
        while words != 0 && !holds(value, at, TRANSLATIONS[words.trailing_zeros() as usize]) {
            words &= words - 1;
        }
        words != 0
    };
    (0..value.len().saturating_sub(4)).any(opens)
}

fn words(value: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    value.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

/// Whether several words that stand for a password are one.
pub(super) fn is_phrase(value: &[u8]) -> bool {
    let is_plain = |byte: &u8| !b"=(){}[]<>|;:`/%$".contains(byte);
    let escapes_quote = |at: usize| matches!(byte_at(value, at + 1), b'"' | b'\'' | b'\\');
    matches!(value, [b'"' | b'\'', first, ..] | [b'\\', b'"' | b'\'', first, ..] | [first, ..] if first.is_ascii_alphanumeric())
        && value.iter().all(is_plain)
        && (0..value.len()).all(|at| value[at] != b'\\' || escapes_quote(at))
        && !matches!(value[value.len() - 1], b'.' | b'?' | b',' | b' ')
        && words(value).all(|word| word.iter().any(u8::is_ascii_alphanumeric))
        && (value.is_ascii() || !value[0].is_ascii_uppercase())
        && !is_title(value)
        && !is_caption(value)
}

/// Whether it is a word with both kinds of quote in it, and none of the marks that a program would have beside them.
pub(super) fn has_both_quotes(word: &[u8]) -> bool {
    word.contains(&b'"') && word.contains(&b'\'') && word[0].is_ascii_alphanumeric() && is_phrase(word)
}

/// Whether it is up to three words of which only the first has a capital, as a label in any language is.
fn is_title(value: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || *byte == b' ';
    value[0].is_ascii_uppercase() && value[1..].iter().all(is_plain) && words(value).count() <= 3
}

/// Whether several words say something about a password.
pub(super) fn is_caption(value: &[u8]) -> bool {
    words(value).any(|word| INSTRUCTIONS.has(word)) || mentions_password(value)
}

/// Whether words without quotes may be a sentence, an expression or a declaration.
pub(super) fn has_grammar(value: &[u8]) -> bool {
    value.iter().any(|byte| matches!(byte, b',' | b'_' | b'.')) || words(value).any(|word| GRAMMAR.has(word))
}

/// Whether what follows `NAME=word` is a command line.
pub(super) fn is_command(rest: &[u8]) -> bool {
    words(rest).next().is_some_and(|first| COMMANDS.has(first))
        || words(rest).any(|word| matches!(word[0], b'-' | b'.' | b'/'))
}
