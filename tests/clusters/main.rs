//! Real clusters in the closed lab, judged by kubectl and by the hosts, never by our own output.
//! The ignored tests are those of `make test-all`.

#[path = "../support/mod.rs"]
mod support;

mod judge;
mod lab;
mod vm;

mod growing;
mod mixed;
mod single;
mod swapped;
mod versions;
