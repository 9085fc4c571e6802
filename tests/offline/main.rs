//! Tests that need no host.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod import;
mod layers;
mod limits;
mod roles;
mod systems;
