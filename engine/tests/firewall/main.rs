//! The engine's behaviour, under a virtual clock.

mod approval;
mod definitions;
mod endings;
mod exposure;
mod harness;
mod limits;
mod memory;
mod methods;
mod names;
mod pins;
mod principals;
mod record;
mod recovery;
mod redaction;
mod resources;
mod restoring;
mod roots;
mod rounds;
mod server_lines;
mod strictness;
mod tasks;
