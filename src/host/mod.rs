//! What a host is: its facts, its operating system, and our record on it.

pub mod cargo;
pub mod containerd;
pub mod etcd;
mod facts;
pub mod images;
mod os;
pub mod packages;
pub mod probe;
pub mod programs;
pub mod record;

pub use facts::{Depth, Facts, Interface, Listener, Route, works_in_pods};
pub use os::{Family, Os};
