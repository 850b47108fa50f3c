//! Remote servers, logins and `--listen`, against scripted HTTP peers on loopback.

mod install;
mod listen;
mod login;
mod provider;
mod remote;
#[path = "../support/mod.rs"]
mod support;
mod web;
