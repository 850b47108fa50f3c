//! Shares and guests behind Linux routers, in network namespaces. `.ci/parts/network` runs these.

#![cfg(target_os = "linux")]

mod lab;
mod network;
mod reaching;
mod staying;
#[path = "../support/mod.rs"]
mod support;
mod table;
