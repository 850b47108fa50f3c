//! Readers of the record stream: terminal lines, the wirelog, the text log and SQLite.
