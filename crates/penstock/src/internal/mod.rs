//! What the `penstock` binary needs beyond the public API. It pins this crate's version, so
//! anything here may change in any release.

mod admin;
mod deciding;
mod policy;
mod replay;

pub use self::admin::*;
pub use self::deciding::*;
pub use self::policy::*;
pub use self::replay::*;
