//! Builds kubeadm clusters on CentOS- and Ubuntu-family hosts over SSH.
//!
//! Data flows one way: inventory, facts, checks, plan, stages, proof. Each module uses only the
//! ones listed before it, and `tests/offline/layers.rs` holds that order.

pub mod report;

pub mod model;

pub mod inventory;

pub mod sources;

pub mod ssh;

pub mod host;

pub mod role;

pub mod kube;

pub mod network;

pub mod checks;

pub mod cluster;

pub mod lab;

pub mod cli;
