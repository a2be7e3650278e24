//! The IDs of a friend stream: from the reader's list, or by merging user streams.

use std::collections::BTreeMap;

use compact_str::CompactString;
use roostdb_protocol::{Error, Id, Window};

use super::{
    FriendLists, Reading,
    lists::{Lookup, Ticket},
    page::best,
};
use crate::{
    layout::ShardId,
    meters::{LIST_HITS, LIST_MISSES},
    store::query::{Heard, Merge, MergeHeard},
};

/// Authors linked in one hold of the lock.
const LINK_STEP: usize = 512;

/// Drops a list that is left half built, by an error or by a client that has gone.
struct Building<'a>(&'a FriendLists, Option<Ticket>);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.1 {
            self.0.write().lists.abandon(ticket);
        }
    }
}

impl Reading<'_> {
    #[inline]
    pub(super) async fn friend_ids(&self, user: &str, window: Window) -> Result<Vec<Id>, Error> {
        let mut ids = Vec::with_capacity(window.count);
        let lookup = match self.lists_serve().await {
            true => self.lists.read_for(user).lists.read(user, window, &mut ids),
            false => Lookup::Merge,
        };
        if lookup == Lookup::Covered { &LIST_HITS } else { &LIST_MISSES }.add_one();
        match lookup {
            Lookup::Covered => Ok(ids),
            lookup => Box::pin(self.friend_ids_slowly(user, window, lookup)).await,
        }
    }

    async fn friend_ids_slowly(
        &self,
        user: &str,
        window: Window,
        lookup: Lookup,
    ) -> Result<Vec<Id>, Error> {
        if let Lookup::Build(depth) = lookup {
            self.build(user, depth).await;
            let mut ids = Vec::new();
            if self.lists.read_for(user).lists.read(user, window, &mut ids) == Lookup::Covered {
                return Ok(ids);
            }
        }
        self.merge(user, window, None).await
    }

    /// The order matters. The list exists before the reader's edges are read, so a later change to
    /// them discards it. It is linked before the streams are read, so a later tweet reaches it.
    /// And each read is of a state that has all the events that the updater had fetched by then.
    async fn build(&self, user: &str, depth: usize) -> Option<()> {
        let (ticket, mut feeds) = {
            let mut inner = self.lists.write();
            while inner.lists.len() >= self.view.cluster.settings.warm_readers
                && inner.lists.evict(u32::MAX)
            {}
            (inner.lists.begin(user, depth)?, inner.fetched.clone())
        };
        let mut building = Building(self.lists, Some(ticket));
        let authors = match ticket.is_linked {
            true => Vec::new(),
            false => self.authors(user, Some(&feeds)).await.ok()?,
        };
        for some in authors.chunks(LINK_STEP) {
            {
                let mut inner = self.lists.write();
                inner.lists.link(ticket, some);
                feeds.clone_from(&inner.fetched);
            }
            tokio::task::consume_budget().await;
        }
        let merged = self.merge(user, Window::newest(depth), Some(&feeds)).await.ok()?;
        let mut inner = self.lists.write();
        // The updater has passed a move, so some of the streams may have been read where they were.
        if inner.epoch > self.view.placement().epoch() {
            return None;
        }
        inner.lists.finish(building.1.take()?, &merged, depth);
        Some(())
    }

    pub(super) async fn authors(
        &self,
        user: &str,
        feeds: Option<&[u64]>,
    ) -> Result<Vec<CompactString>, Error> {
        let home = self.view.placement().of_name(user);
        let mut authors =
            self.view.ask_each(vec![(home, Heard { user })], feeds).await?.swap_remove(0);
        authors.push(user.into());
        Ok(authors)
    }

    pub(super) fn by_home<'u>(
        &self,
        users: &'u [CompactString],
    ) -> BTreeMap<ShardId, Vec<&'u str>> {
        self.view.placement().by_home(users.iter().map(CompactString::as_str))
    }

    /// The reader's own shard merges the streams that it has without spelling their authors' names.
    async fn merge(
        &self,
        user: &str,
        window: Window,
        feeds: Option<&[u64]>,
    ) -> Result<Vec<Id>, Error> {
        let own = vec![(self.view.placement().of_name(user), MergeHeard { user, window })];
        let (near, away) = self.view.ask_each(own, feeds).await?.swap_remove(0);
        if away.is_empty() {
            return Ok(near);
        }
        let homes = self.by_home(&away);
        let queries =
            homes.into_iter().map(|(home, authors)| (home, Merge { authors, window })).collect();
        let mut parts = self.view.ask_each(queries, feeds).await?;
        parts.push(near);
        Ok(best(parts, window))
    }
}
