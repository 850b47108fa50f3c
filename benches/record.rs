//! Times the record.

fn main() {}
