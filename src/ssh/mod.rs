//! One connection a host, with a root shell kept open on it.

mod connection;
mod frame;
mod login;
mod master;
mod reboot;
mod script;
mod shell;
mod transfer;

pub use connection::{Connection, Holder};
pub use frame::{Frame, Reply};
pub use login::{ASKPASS_VARIABLE, Dialer};
pub(crate) use script::template;
pub use script::{Script, quote};
