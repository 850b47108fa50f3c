//! Text laid out to a width, with nothing cut off and nothing hidden.

use ratatui::buffer::CellWidth;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::text::visible;

/// JSON that has taken this many lines runs on without breaks, so that the memory for a page stays
/// in proportion to its text.
const MAX_SPREAD_LINES: usize = 20_000;
/// Accents that one character may carry. More would pile up unseen in its cell.
const MAX_MARKS: usize = 3;

/// Rows of at most one width. All that is added is made visible first.
pub struct Page {
    pub rows: Vec<Line<'static>>,
    width: usize,
    /// Columns used in the last row.
    column: usize,
    /// The indent of the rows that continue the current line.
    hang: usize,
}

impl Page {
    pub fn new(width: u16) -> Self {
        Self { rows: Vec::new(), width: usize::from(width).max(8), column: 0, hang: 0 }
    }

    /// Starts a line at `indent`. What does not fit goes on at `hang`.
    pub fn line(&mut self, indent: usize, hang: usize) -> &mut Self {
        self.hang = hang.min(self.width / 2);
        self.row(indent.min(self.width / 2));
        self
    }

    pub fn blank(&mut self) {
        self.row(0);
    }

    /// Adds text, filling each row to its end, so that a line break cannot be mistaken for a space.
    pub fn exact(&mut self, text: &str, style: Style) -> &mut Self {
        let mut piece = String::new();
        let mut marks = MAX_MARKS;
        for character in visible(text).chars() {
            let width = columns(character);
            marks = if width == 0 { marks + 1 } else { 0 };
            if marks > MAX_MARKS {
                character.escape_unicode().for_each(|spelled| self.put(&mut piece, spelled, 1, style));
            } else {
                self.put(&mut piece, character, width, style);
            }
        }
        self.append(piece, style);
        self
    }

    /// Adds text, breaking it between words where it can.
    pub fn words(&mut self, text: &str, style: Style) -> &mut Self {
        for word in text.split_inclusive(' ') {
            let bare = word.trim_end_matches(' ');
            let width: usize = visible(bare).chars().map(columns).sum();
            if self.column + width > self.width && width <= self.width {
                self.row(self.hang.min(self.width - width));
            }
            self.exact(if self.column + width < self.width { word } else { bare }, style);
            if width > self.width && bare != word {
                self.exact(" ", style);
            }
        }
        self
    }

    /// Adds JSON, which may be cut short, one member to a line. Numbers keep their text, and strings
    /// get their plainest spelling: `"\u002e\u002e"` is shown as `".."`.
    pub fn json(&mut self, json: &[u8]) {
        let last_line = self.rows.len() + MAX_SPREAD_LINES;
        let mut rest = json.trim_ascii();
        let mut depth = 0_usize;
        self.line(0, 2);
        while let Some(&first) = rest.first() {
            if self.rows.len() > last_line {
                self.exact(&run_together(rest), Style::new());
                return;
            }
            let (token, after) = rest.split_at(token_length(rest));
            rest = after.trim_ascii_start();
            let closes = matches!(rest.first(), Some(b'}' | b']'));
            let text = spelled(token);
            match first {
                b'"' if rest.starts_with(b":") => _ = self.exact(&text, Style::new().cyan()),
                b'"' => self.string(&text, last_line),
                b':' => _ = self.exact(": ", Style::new()),
                _ => _ = self.exact(&text, Style::new()),
            }
            match (first, closes) {
                (b'{' | b'[', true) => continue,
                (b'{' | b'[', false) => depth += 1,
                (_, true) => depth = depth.saturating_sub(1),
                (b',', false) => {}
                _ => continue,
            }
            self.line(2 * depth, 2 * depth + 2);
        }
    }

    /// Adds a quoted string, going to a new row after each `\n` in it.
    fn string(&mut self, quoted: &str, last_line: usize) {
        let (mut start, mut escaped) = (0, false);
        for (at, byte) in quoted.bytes().enumerate() {
            if escaped && byte == b'n' && at + 2 < quoted.len() && self.rows.len() < last_line {
                self.exact(&quoted[start..at - 1], Style::new()).exact("\\n", Style::new().dim());
                self.row(self.hang);
                start = at + 1;
            }
            escaped = !escaped && byte == b'\\';
        }
        self.exact(&quoted[start..], Style::new());
    }

    fn put(&mut self, piece: &mut String, character: char, width: usize, style: Style) {
        if self.column + width > self.width {
            self.append(std::mem::take(piece), style);
            self.row(self.hang);
        }
        piece.push(character);
        self.column += width;
    }

    fn append(&mut self, piece: String, style: Style) {
        if let Some(row) = self.rows.last_mut() {
            row.push_span(Span::styled(piece, style));
        }
    }

    fn row(&mut self, indent: usize) {
        self.rows.push(" ".repeat(indent).reset().into());
        self.column = indent;
    }
}

/// How many cells ratatui gives a visible character. If we measured it differently, a row's end could be cut off.
pub fn columns(character: char) -> usize {
    character.encode_utf8(&mut [0; 4]).cell_width().into()
}

/// JSON on one line, with its strings in their plainest spelling.
pub fn run_together(mut json: &[u8]) -> String {
    let mut text = String::with_capacity(json.len());
    while !json.is_empty() {
        let (token, rest) = json.split_at(token_length(json));
        text.push_str(&spelled(token));
        json = rest.trim_ascii_start();
    }
    text
}

fn token_length(json: &[u8]) -> usize {
    let is_mark = |byte: &u8| b"{}[]:,\"".contains(byte);
    if json.starts_with(b"\"") {
        let mut escaped = true;
        let end = json.iter().position(|&byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        return end.map_or(json.len(), |end| end + 1);
    }
    json.iter().position(|byte| is_mark(byte) || byte.is_ascii_whitespace()).unwrap_or(json.len()).max(1)
}

fn spelled(token: &[u8]) -> std::borrow::Cow<'_, str> {
    let decoded = token.contains(&b'\\').then(|| serde_json::from_slice::<String>(token).ok()).flatten();
    decoded.map_or_else(
        || String::from_utf8_lossy(token),
        |text| mcpwire_engine::wire::json::quote(&text).into(),
    )
}

/// A position in rows of which only some fit.
#[derive(Clone, Copy, Default)]
pub struct Scroll {
    pub top: usize,
    height: usize,
}

impl Scroll {
    /// Whether `key` is one that scrolls.
    pub fn handle_key(&mut self, key: KeyCode) -> bool {
        moved(self.top, key, self.height).map(|top| self.top = top).is_some()
    }

    /// The rows to show of `count`, in a space of `height`.
    pub fn window(&mut self, count: usize, height: u16) -> std::ops::Range<usize> {
        self.height = height.into();
        self.top = self.top.min(count.saturating_sub(self.height));
        self.top..count.min(self.top + self.height)
    }

    /// Like [`Self::window`], but scrolled as little as needed to hold `row`.
    pub fn window_around(&mut self, row: usize, count: usize, height: u16) -> std::ops::Range<usize> {
        self.top = self.top.max((row + 1).saturating_sub(height.into())).min(row);
        self.window(count, height)
    }
}

/// Where `key` takes `position` in a list that shows `height` rows. The caller knows where it ends.
pub fn moved(position: usize, key: KeyCode, height: usize) -> Option<usize> {
    let page = height.saturating_sub(1).max(1);
    Some(match key {
        KeyCode::Up | KeyCode::Char('k') => position.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => position.saturating_add(1),
        KeyCode::PageUp => position.saturating_sub(page),
        KeyCode::PageDown => position.saturating_add(page),
        KeyCode::Home => 0,
        KeyCode::End => usize::MAX,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use ratatui::buffer::Buffer;
    use ratatui::layout::Rect;
    use ratatui::widgets::Widget;
    use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

    use super::*;

    fn rows(json: &str, width: u16) -> Vec<String> {
        let mut page = Page::new(width);
        page.json(json.as_bytes());
        page.rows.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn json_keeps_its_numbers_and_order_and_loses_its_disguises() {
        let json = r#"{"z":12345678901234567890.10, "path":"\u002e\u002e\/x","none":[],"list":[{},true]}"#;
        let expected = r#"{
  "z": 12345678901234567890.10,
  "path": "../x",
  "none": [],
  "list": [
    {},
    true
  ]
}"#;
        assert_eq!(rows(json, 80).join("\n"), expected);
    }

    #[test]
    fn only_a_real_newline_breaks_a_string() {
        assert_eq!(rows(r#""a\nb\\nc\"d\n""#, 80), [r#""a\n"#, r#"  b\\nc\"d\n""#]);
    }

    #[test]
    fn characters_that_hide_or_steer_are_spelled_out() {
        assert_eq!(rows("\"\\u001b[2J\u{202e}\u{9b}\"", 80), [r#""\u001b[2J\u{202e}\u{9b}""#]);
        let piled = format!("\"e{}\"", "\u{301}".repeat(4));
        assert_eq!(rows(&piled, 80), ["\"e\u{301}\u{301}\u{301}\\u{301}\""]);
    }

    #[test]
    fn no_character_is_lost_at_any_width_depth_or_length() {
        let deep = format!("{}\"漢字😀end\"{}", "[".repeat(100), "]".repeat(100));
        let long = format!("[{}\"last\"]", "1,".repeat(2 * MAX_SPREAD_LINES));
        for json in [&deep, &long, r#"{"cut":"sho"#] {
            for width in [9, 37, 80] {
                let rows = rows(json, width);
                assert!(rows.iter().all(|row| row.width() <= width.into()));
                assert_eq!(rows.concat().replace(' ', ""), json);
            }
        }
    }

    #[test]
    fn no_mark_pushes_other_text_off_the_screen() {
        for mark in ('\u{80}'..'\u{20000}').filter(|mark| mark.width() == Some(0)) {
            let mut page = Page::new(20);
            page.line(0, 0).exact(&format!("{};;;;;;;;;;", format!("ｶ{mark}").repeat(12)), Style::new());
            let drawn = page.rows.iter().map(|row| {
                let mut buffer = Buffer::empty(Rect::new(0, 0, 20, 1));
                row.render(buffer.area, &mut buffer);
                buffer.content.iter().map(|cell| cell.symbol().matches(';').count()).sum::<usize>()
            });
            assert_eq!(drawn.sum::<usize>(), 10, "{mark:?}");
        }
    }

    #[test]
    fn a_word_that_fits_a_row_is_never_split() {
        let mut page = Page::new(12);
        page.line(0, 4).words("one two three elevenchars", Style::new());
        let rows: Vec<_> = page.rows.iter().map(|row| row.to_string().trim_end().to_owned()).collect();
        assert_eq!(rows, ["one two", "    three", " elevenchars"]);
    }
}
