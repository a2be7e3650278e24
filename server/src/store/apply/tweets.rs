//! Posts, puts and deletes. A tweet's shard alone tells its parent and those it mentions, so its
//! delete can never overtake its arrival.

use roostdb_protocol::{Code, Error, Id, Shown, limits::MAX_USER_BYTES};

use super::Step;
use crate::{
    codec,
    store::{
        Change, Found,
        collections::Roll,
        op::{Content, Effect, Links, PostKey},
        record::Record,
        retries::{Retry, RetryKey},
        search::mentions,
    },
};

/// What the arrival or the delete of a tweet means for its parent and for mention streams.
fn echoes<'a>(id: Id, text: &'a str, links: Option<&Links<'a>>, adds: bool) -> Vec<Effect<'a>> {
    let mut users: Vec<&str> = mentions(text).filter(|user| user.len() <= MAX_USER_BYTES).collect();
    users.extend(links.iter().flat_map(|links| links.mentions.iter().chain(&links.reply_to_user)));
    users.sort_unstable();
    users.dedup();
    let reply = links.and_then(|links| {
        Some(Effect::Reply {
            parent: links.reply_to?,
            id,
            adds,
            asks: adds && links.reply_to_user.is_none(),
        })
    });
    users.into_iter().map(|user| Effect::Mention { user, id, adds }).chain(reply).collect()
}

impl Step<'_> {
    pub(super) fn post(
        &mut self,
        content: Content<'_>,
        key: Option<PostKey<'_>>,
    ) -> Result<Id, Error> {
        if let Some(id) = key.map(|key| self.first_post(content.author, key)).transpose()?.flatten()
        {
            self.await_arrival(id, &content);
            return Ok(id);
        }
        if let Some(other) = content.links.as_ref().and_then(|links| links.reply_to_user) {
            self.shard.check_unblocked(content.author, other)?;
        }
        self.needs_outbox()?;
        let author = content.author;
        let id = self.publish(content);
        if let Some(PostKey { key, content }) = key {
            let key = RetryKey::new(self.shard.names.intern(author), key);
            self.shard.retries.insert(Retry { key, content, id });
        }
        Ok(id)
    }

    pub(super) fn first_post(&self, author: &str, key: PostKey<'_>) -> Result<Option<Id>, Error> {
        let author = self.shard.names.find(author);
        match author.and_then(|author| {
            self.shard.retries.get(RetryKey::new(author, key.key), self.stamp.time_ms)
        }) {
            Some(first) if first.content != key.content => Err(Code::Conflict.because(format!(
                "KEY {} was used for tweet {}, which has other content: use a new KEY",
                Shown(key.key),
                first.id
            ))),
            first => Ok(first.map(|first| first.id)),
        }
    }

    pub(super) fn publish(&mut self, content: Content<'_>) -> Id {
        let time_ms = self.stamp.time_ms;
        let id = self.shard.allocator.post(self.shard.id, time_ms);
        self.in_stream(
            content.author,
            id,
            content.links.as_ref().and_then(|links| links.repost_of),
            true,
        );
        if self.shard.placement.of_id(id) != self.shard.id {
            self.await_arrival(id, &content);
        }
        self.emit(Effect::StoreBody { id, time_ms, content });
        id
    }

    /// Waits for the tweet's body, and for what the body's shard sends on.
    fn await_arrival(&mut self, id: Id, content: &Content<'_>) {
        let home = self.shard.placement.of_id(id);
        self.await_pending(home);
        for echo in echoes(id, content.text, content.links.as_deref(), true) {
            self.await_relay(home, echo.home(&self.shard.placement));
        }
    }

    pub(super) fn put(
        &mut self,
        id: Id,
        content: Content<'_>,
        time_ms: Option<u64>,
    ) -> Result<bool, Error> {
        let links = content.links.as_deref().cloned().unwrap_or_default();
        let is_new = match self.shard.tweets.get(id) {
            Found::Unknown => true,
            Found::Deleted => {
                self.await_all_pending();
                return Ok(false);
            }
            Found::Live(old) => {
                // Whether the parent's author was known is not part of what the client sent.
                let old_links =
                    Links { reply_to_user: links.reply_to_user, ..old.links().unwrap_or_default() };
                let old =
                    (self.shard.names.get(old.author).as_str(), old.text, old.meta, &old_links);
                if old != (content.author, content.text.as_bytes(), content.meta, &links) {
                    return Err(Code::Conflict.because(format!(
                        "tweet {id} has other content: give this one its own ID"
                    )));
                }
                false
            }
        };
        if is_new {
            self.needs_outbox()?;
            self.shard.allocator.fence(id, self.shard.id, self.stamp.time_ms);
            self.store_body(id, time_ms.unwrap_or(self.stamp.time_ms), &content);
            self.emit(Effect::InStream {
                author: content.author,
                id,
                repost_of: links.repost_of,
                adds: true,
            });
        } else {
            self.await_arrival(id, &content);
        }
        self.await_stream(content.author, links.repost_of);
        let has_replies =
            self.shard.reactions.get(&id).is_some_and(|reactions| reactions.replies.len() > 0);
        if has_replies || (links.reply_to.is_some() && (links.reply_to_user.is_none() || !is_new)) {
            self.await_settled();
        }
        Ok(is_new)
    }

    /// Waits for a change to an author's stream, and for the count of reposts that follows it.
    fn await_stream(&mut self, author: &str, repost_of: Option<Id>) {
        let home = self.shard.placement.of_name(author);
        self.await_relay(
            home,
            repost_of.map_or(home, |original| self.shard.placement.of_id(original)),
        );
    }

    pub(super) fn store_body(&mut self, id: Id, time_ms: u64, content: &Content<'_>) {
        let (&Content { author, text, meta, .. }, shard) = (content, &mut *self.shard);
        let links = content.links.as_ref().map(codec::encode).unwrap_or_default();
        let record = Record {
            id,
            author: shard.names.intern(author),
            time_ms,
            text: text.as_bytes(),
            meta,
            links: &links,
            has_reactions: false,
        };
        shard.tweets.insert(&record);
        shard.index.add(id.0, author, text);
        if let Some(early) = shard.reactions.get(&id) {
            let replies: Vec<Id> = early.replies.iter().collect();
            shard.tweets.note_reactions(id);
            replies.into_iter().for_each(|id| self.emit(Effect::ReplyToUser { id, user: author }));
        }
        echoes(id, text, content.links.as_deref(), true)
            .into_iter()
            .for_each(|echo| self.emit(echo));
    }

    pub(super) fn delete(&mut self, id: Id) -> bool {
        match self.shard.tweets.get(id) {
            // A tombstone does not say where the effects of the first delete are bound.
            Found::Deleted => self.await_settled(),
            Found::Unknown => _ = self.shard.allocator.fence(id, self.shard.id, self.stamp.time_ms),
            Found::Live(_) => {}
        }
        self.delete_body(id)
    }

    pub(super) fn delete_body(&mut self, id: Id) -> bool {
        let shard = &mut *self.shard;
        let body = shard
            .tweets
            .get(id)
            .live()
            .map(|old| (old.author, old.text.to_vec(), old.links.to_vec()));
        shard.tweets.delete(id);
        let links = body.as_ref().and_then(|(.., links)| codec::decode::<Links>(links).ok());
        let (mut was_reposted, mut late_user) = (false, None);
        let reply_to = links.as_ref().and_then(|links| links.reply_to);
        if reply_to.is_some() || shard.reactions.get(&id).is_some() {
            shard.reactions.update(&id, |reactions| {
                was_reposted = !std::mem::take(&mut reactions.reposters).is_empty();
                late_user =
                    reactions.reply_to_user.take().map(|user| shard.names.get(user).clone());
                reactions.likers = Roll::default();
                reactions.reply_to = reactions.reply_to.or(reply_to);
            });
        }
        let Some((author, text, _)) = &body else { return false };
        if was_reposted {
            shard.feed.push(*author, Change::RepostsVoid);
        }
        let (author, text) = (shard.names.get(*author).clone(), String::from_utf8_lossy(text));
        let repost_of = links.as_ref().and_then(|links| links.repost_of);
        self.emit(Effect::InStream { author: &author, id, repost_of, adds: false });
        self.await_stream(&author, repost_of);
        let late = late_user.as_deref().map(|user| Effect::Mention { user, id, adds: false });
        echoes(id, &text, links.as_ref(), false)
            .into_iter()
            .chain(late)
            .for_each(|echo| self.emit(echo));
        true
    }

    /// The author's shard also owns the fact that they have reposted a tweet.
    pub(super) fn in_stream(&mut self, author: &str, id: Id, repost_of: Option<Id>, adds: bool) {
        let shard = &mut *self.shard;
        let name = shard.names.intern(author);
        shard.users.update(name, |user| user.stream.set(id, adds));
        shard.feed.push(name, if adds { Change::Added(id) } else { Change::Removed(id) });
        let Some(original) = repost_of else { return };
        let flipped = shard.reposts.update(&(name.0, original), |reposts| {
            let had_none = reposts.ids.is_empty();
            reposts.ids.retain(|other| *other != id);
            reposts.ids.extend(adds.then_some(id));
            had_none != reposts.ids.is_empty()
        });
        if flipped {
            self.emit(Effect::Reposter { id: original, user: author, adds });
        }
    }
}
