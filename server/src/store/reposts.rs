//! Which tweets a user has reposted.

use roostdb_protocol::Id;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Shard, collections::Row};

/// It lives on the user's shard. Only loaded history can hold two reposts of one tweet by one user.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reposts {
    /// The user's number, and the original.
    key: (u32, Id),
    pub ids: SmallVec<[Id; 1]>,
}

impl Row for Reposts {
    type Key = (u32, Id);

    fn new(&key: &(u32, Id)) -> Self {
        Self { key, ids: SmallVec::new() }
    }

    fn key(&self) -> &(u32, Id) {
        &self.key
    }

    fn memory(&self) -> usize {
        self.ids.len().saturating_sub(1) * size_of::<Id>()
    }

    fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl Shard {
    pub(super) fn reposts_of(&self, user: &str, original: Id) -> Vec<Id> {
        let reposts = self.names.find(user).and_then(|user| self.reposts.get(&(user.0, original)));
        reposts.map_or_else(Vec::new, |reposts| reposts.ids.to_vec())
    }
}
