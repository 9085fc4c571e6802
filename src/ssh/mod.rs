//! One connection a host, with a root shell kept open on it.

pub mod askpass;
mod connection;
mod forward;
mod frame;
mod login;
mod master;
mod reboot;
mod script;
mod shell;
mod transfer;

pub use connection::{Connection, Holder};
pub use frame::{Frame, Reply};
pub use login::Dialer;
pub(crate) use script::template;
pub use script::{Script, quote};
