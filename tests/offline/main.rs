//! Tests that need no host.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod layers;
mod systems;
