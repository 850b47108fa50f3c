//! One line of typed text.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;

use super::page::Page;

const MAX_CHARACTERS: usize = 250;

#[derive(Default)]
pub struct Field(pub String);

impl Field {
    pub fn handle_key(&mut self, key: KeyEvent) {
        // Windows reports AltGr, with which many layouts type `@` and `\`, as Ctrl with Alt.
        let is_control = key.modifiers & (KeyModifiers::CONTROL | KeyModifiers::ALT) == KeyModifiers::CONTROL;
        match key.code {
            KeyCode::Char('u') if is_control => self.0.clear(),
            KeyCode::Char('h') if is_control => _ = self.0.pop(),
            KeyCode::Backspace => _ = self.0.pop(),
            KeyCode::Char(typed) if !is_control => self.insert(typed.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    /// Adds text at the end, with a space for each line break or other control character.
    pub fn insert(&mut self, text: &str) {
        let room = MAX_CHARACTERS.saturating_sub(self.0.chars().count());
        self.0.extend(text.chars().take(room).map(|typed| if typed.is_control() { ' ' } else { typed }));
    }

    pub fn text(&self) -> &str {
        self.0.trim()
    }

    /// Adds a line with `label`, the text and a cursor.
    pub fn lay_out(&self, page: &mut Page, label: &str) {
        let (plain, cursor) = (Style::new(), Style::new().reversed());
        page.line(0, label.len()).exact(label, plain.bold()).exact(&self.0, plain).exact(" ", cursor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_holds_one_bounded_line() {
        let mut field = Field::default();
        field.insert("one\n\x1btwö");
        field.handle_key(KeyCode::Backspace.into());
        field.handle_key(KeyEvent::new(KeyCode::Char('x'), KeyModifiers::CONTROL));
        field.handle_key(KeyEvent::new(KeyCode::Char('@'), KeyModifiers::CONTROL | KeyModifiers::ALT));
        assert_eq!(field.text(), "one  tw@");
        field.insert(&"é".repeat(1000));
        assert_eq!(field.text().chars().count(), MAX_CHARACTERS);
        field.handle_key(KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL));
        assert_eq!(field.text(), "");
    }
}
