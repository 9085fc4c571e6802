//! Real clusters in the closed lab, judged by kubectl and by the hosts, never by our own output.
//! The ignored tests are those of `make test-all`.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod judge;
mod lab;
mod vm;
mod watch;

mod access;
mod addons;
mod adopting;
mod available;
mod bundles;
mod doctor;
mod external;
mod growing;
mod hostile;
mod interrupted;
mod kernel;
mod migrating;
mod mixed;
mod networks;
mod plugins;
mod restoring;
mod roles;
mod settings;
mod single;
mod sources;
mod steps;
mod stories;
mod swapped;
mod upgrades;
mod versions;
