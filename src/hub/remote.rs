//! The address of a file on the hub.

/// A file in a repository of the hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    pub(super) repository: String,
    pub(super) file: String,
}
