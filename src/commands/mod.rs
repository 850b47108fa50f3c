//! One module for each command.

pub mod call;
pub mod completions;
pub mod demo;
pub mod doctor;
pub mod export;
pub mod guests;
pub mod install;
pub mod invite;
pub mod join;
pub mod login;
pub mod logout;
pub mod man;
pub mod node;
pub mod prune;
pub mod redact;
pub mod replay;
pub mod revoke;
pub mod search;
pub mod serve;
pub mod service;
pub mod sessions;
pub mod share;
pub mod tools;
pub mod uninstall;
pub mod view;
pub mod wrap;
