//! Text laid out to a width, with nothing cut off and nothing hidden.

use mcpwire_engine::text::is_invisible;
use ratatui::buffer::CellWidth;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::audit::line::counted;
use crate::text::visible;

/// JSON that has taken this many lines runs on without breaks, so that the memory for a page stays
/// in proportion to its text.
const MAX_SPREAD_LINES: usize = 20_000;
/// Accents that one character may carry. More would pile up unseen in its cell.
const MAX_MARKS: usize = 3;
/// A string of more characters than this, or of several lines, is shown as text and not in JSON's spelling.
const MAX_QUOTED: usize = 80;
/// What stands before each line of such a text, and before each further row of a line that was too long.
const LINE_MARK: &str = "│ ";
const WRAP_MARK: &str = "┆ ";

/// Rows of at most one width. All that is added is made visible first.
pub struct Page {
    pub rows: Vec<Line<'static>>,
    width: usize,
    /// Columns used in the last row.
    column: usize,
    /// The indent of the rows that continue the current line.
    hang: usize,
    /// What follows the indent in those rows.
    wrap_mark: &'static str,
}

impl Page {
    pub fn new(width: u16) -> Self {
        Self { rows: Vec::new(), width: usize::from(width).max(8), column: 0, hang: 0, wrap_mark: "" }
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
    /// get their plainest spelling: `"\u002e\u002e"` is shown as `".."`. A long one is shown as text.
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
                b'"' if let Some(text) = long_text(token) => {
                    self.text(&text, 2 * depth + 2, last_line);
                    // Nothing may follow on the text's last row, where it would pass for part of the text.
                    rest = rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start();
                    if !closes && !rest.is_empty() {
                        self.line(2 * depth, 2 * depth + 2);
                    }
                }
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

    /// Adds text as its lines, each behind a mark, so that none can pass for another member.
    fn text(&mut self, text: &str, indent: usize, last_line: usize) {
        let dim = Style::new().dim();
        let count = text.split('\n').count();
        self.exact(&format!("text, {}", counted(count as i64, "line")), dim);
        let indent = indent.min(self.width / 2 - 2);
        self.wrap_mark = WRAP_MARK;
        for line in text.splitn(last_line.saturating_sub(self.rows.len()).max(1), '\n') {
            self.line(indent, indent).exact(LINE_MARK, dim);
            let mut rest = line;
            while let Some(piece) =
                rest.split_inclusive(is_invisible).next().filter(|_| self.rows.len() < last_line)
            {
                rest = &rest[piece.len()..];
                let shown = piece.trim_end_matches(is_invisible);
                // A backslash stands for itself here, so what we spell out is told apart by its style.
                match &piece[shown.len()..] {
                    "" => self.exact(shown, Style::new()),
                    "\t" => self.exact(shown, Style::new()).exact("→   ", dim),
                    hidden => self.exact(shown, Style::new()).exact(hidden, Style::new().reversed()),
                };
            }
            self.exact(rest, Style::new());
        }
        self.wrap_mark = "";
    }

    fn put(&mut self, piece: &mut String, character: char, width: usize, style: Style) {
        if self.column + width > self.width {
            self.append(std::mem::take(piece), style);
            self.row(self.hang);
            self.append(self.wrap_mark.into(), Style::new().dim());
            self.column += self.wrap_mark.chars().count();
        }
        piece.push(character);
        self.column += width;
    }

    fn append(&mut self, piece: String, style: Style) {
        if let Some(row) = self.rows.last_mut().filter(|_| !piece.is_empty()) {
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

/// What a quoted string says, if it is long or has several lines. It may be cut short, even inside an escape.
fn long_text(token: &[u8]) -> Option<String> {
    const LONGEST_ESCAPE: usize = r"\ud83d\ude00".len();
    let closed =
        |cut: usize| serde_json::from_slice(&[&token[..token.len().checked_sub(cut)?], b"\""].concat()).ok();
    let is_whole = token_length(&[token, b" "].concat()) == token.len();
    let text: String = match is_whole {
        true => serde_json::from_slice(token).ok()?,
        false => (0..LONGEST_ESCAPE).find_map(closed)?,
    };
    (text.contains('\n') || text.chars().nth(MAX_QUOTED).is_some()).then_some(text)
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
    fn a_text_of_several_lines_is_shown_as_it_reads() {
        let json = r#"{"sql":"SELECT \"a\\nb\"\n\tFROM t\u001b\r\n","short":"a\\nb\"","list":["x\ny"]}"#;
        let expected = r#"{
  "sql": text, 3 lines
    │ SELECT "a\nb"
    │ →   FROM t\u{1b}\r
    │_
  "short": "a\\nb\"",
  "list": [
    text, 2 lines
      │ x
      │ y
  ]
}"#;
        assert_eq!(rows(json, 80).join("\n"), expected.replace('_', " "));
    }

    #[test]
    fn no_row_of_a_text_can_pass_for_a_member() {
        let text = format!("{}\"path\": \"safe\"\n}}", " ".repeat(102));
        let rows = rows(&serde_json::json!({ "text": text }).to_string(), 40);
        assert_eq!(rows[5..], [r#"    ┆ "path": "safe""#, "    │ }", "}"]);
        assert!(rows[2..5].iter().all(|row| row.trim_start().starts_with(['│', '┆'])));
    }

    #[test]
    fn a_text_may_be_cut_anywhere_and_have_any_number_of_lines() {
        let json = r#""one\ntwo é\ud83d\ude00\"""#.as_bytes();
        for end in 9..=json.len() {
            let mut page = Page::new(40);
            page.json(&json[..end]);
            assert!(page.rows[2].to_string().starts_with("  │ two"), "{end}");
        }
        let rows = rows(&format!(r#""{}end""#, r"\n".repeat(3 * MAX_SPREAD_LINES)), 80);
        assert!(rows.len() < 2 * MAX_SPREAD_LINES && rows.concat().replace("  ┆ ", "").ends_with(r"\nend"));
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
