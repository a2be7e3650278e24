//! The shards that subjects and names live on.

use std::collections::BTreeMap;

use super::parcel::Subject;
use crate::layout::{Placement, ShardId};

impl Placement {
    #[inline]
    pub fn home(&self, subject: Subject<'_>) -> ShardId {
        if self.shards() == 1 { ShardId(0) } else { self.of_slot(subject.slot()) }
    }

    /// Groups users or keys by their shards. Each group keeps its order.
    pub fn by_home<'n, N: AsRef<[u8]> + ?Sized>(
        &self,
        names: impl IntoIterator<Item = &'n N>,
    ) -> BTreeMap<ShardId, Vec<&'n N>> {
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            homes.entry(self.of_name(name)).or_default().push(name);
        }
        homes
    }
}
