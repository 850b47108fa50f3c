//! Times the sandbox.

fn main() {}
