//! The engine's behaviour, under a virtual clock.

mod approval;
mod definitions;
mod endings;
mod exposure;
mod limits;
mod recovery;
mod rig;
mod roots;
mod rounds;
mod server_lines;
mod strictness;
