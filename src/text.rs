//! Showing other people's text so that it stays text.

use mcpwire_engine::text::is_invisible;
pub use mcpwire_engine::text::visible;
use mcpwire_sandbox::shell_word;

/// [`visible`], for text whose line breaks and tabs are meant.
pub fn visible_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(visible).collect::<Vec<_>>().join("\t");
    text.split('\n').map(|text| line(text.trim_end_matches('\r'))).collect::<Vec<_>>().join("\n")
}

/// JSON that means the same, with what [`visible`] would spell out written as escapes.
pub fn visible_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // In valid JSON these occur only between tokens, so a space means the same.
            '\t' | '\n' | '\r' => shown.push(' '),
            _ if is_invisible(character) => {
                shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// `words` as they would be typed into a shell.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}
