//! Tests that need no host.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod import;
mod layers;
mod roles;
mod systems;
