//! Showing other people's text so that it stays text.

pub use mcpwire_engine::text::visible;

/// [`visible`], for text whose line breaks are meant.
pub fn visible_lines(text: &str) -> String {
    text.lines().map(visible).collect::<Vec<_>>().join("\n")
}
