//! Showing other people's text so that it stays text.

pub use mcpwire_engine::text::visible;
