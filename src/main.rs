//! The `mcpwire` command.

fn main() -> std::process::ExitCode {
    mcpwire::run()
}
