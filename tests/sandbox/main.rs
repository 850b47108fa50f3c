//! The sandbox, through `mcpwire wrap`. Whatever a server here aims at, its own test has set up.
//!
//! Most of these need bubblewrap, Landlock, Node, Python and root, so `.ci/parts/sandbox` runs them.

#![cfg(target_os = "linux")]

mod denials;
mod escapes;
mod files;
mod hide;
mod home;
mod install;
mod kept;
mod network;
mod programs;
mod replaced;
mod scene;
mod servers;
mod starting;
#[path = "../support/mod.rs"]
mod support;
