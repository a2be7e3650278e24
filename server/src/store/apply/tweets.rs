//! Posts, puts and deletes. A tweet's shard alone tells its parent and those it mentions, so its
//! delete can never overtake its arrival.

use roostdb_protocol::{Code, Error, Id, Shown, limits::MAX_USER_BYTES};

use super::Step;
use crate::{
    codec,
    store::{
        Change, Found, Shard,
        op::{Content, Effect, Links, PostKey, Target, Targets, Trail},
        parcel::{Piece, Subject},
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
    let reply = links.and_then(|links| Some(Effect::Reply { parent: links.reply_to?, id, adds }));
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
            let retry = Retry { key, content, id };
            self.touch_piece(Subject::User(author), || Piece::retry(author, &retry));
            self.shard.retries.insert(retry);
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
        if self.shard.routes().of_id(id) != self.shard.id {
            self.await_arrival(id, &content);
        }
        self.emit(Effect::StoreBody { id, time_ms, content });
        id
    }

    /// Waits for the tweet's body, and for what the body's shard sends on.
    fn await_arrival(&mut self, id: Id, content: &Content<'_>) {
        let home = self.shard.routes().of_id(id);
        self.await_pending(home);
        for echo in echoes(id, content.text, content.links.as_deref(), true) {
            self.await_relay(home, echo.home(self.shard.routes()));
        }
    }

    pub(super) fn put(
        &mut self,
        id: Id,
        given: Content<'_>,
        originals: Targets,
        time_ms: Option<u64>,
    ) -> Result<bool, Error> {
        match self.shard.tweets.get(id) {
            Found::Unknown => self.put_new(id, given, originals, time_ms)?,
            Found::Deleted => {
                self.await_all_pending();
                return Ok(false);
            }
            Found::Live(old) if self.shard.is_same(&old, &given, originals) => {
                let has_replies =
                    self.shard.reactions.get(&id).is_some_and(|all| all.replies.len() > 0);
                self.await_arrival(id, &given);
                self.await_stream(given.author, None);
                if has_replies || given.targets() != [None; 3] {
                    self.await_settled();
                }
                return Ok(false);
            }
            Found::Live(_) => {
                return Err(Code::Conflict
                    .because(format!("tweet {id} has other content: give this one its own ID")));
            }
        }
        Ok(true)
    }

    fn put_new(
        &mut self,
        id: Id,
        mut content: Content<'_>,
        originals: Targets,
        time_ms: Option<u64>,
    ) -> Result<(), Error> {
        self.needs_outbox()?;
        self.take_id(id);
        self.shard.store_body(id, time_ms.unwrap_or(self.stamp.time_ms), &content);
        let given = content.targets();
        let targets @ [.., repost_of]: Targets =
            std::array::from_fn(|nth| originals[nth].or(given[nth]));
        if let Some(links) = content.links.as_mut().filter(|_| targets != given) {
            [links.reply_to, links.quote_of, links.repost_of] = targets;
            self.react(id, |reactions| reactions.redirect(given, targets));
        }
        let was_awaited = self.shard.reactions.get(&id).is_some_and(|all| all.waiting() > 0);
        self.emit(Effect::InStream { author: content.author, id, repost_of, adds: true });
        self.await_stream(content.author, repost_of);
        self.arrive(id, &content);
        let loose = given.into_iter().zip(originals).filter(|(_, original)| original.is_none());
        let loose = loose.filter_map(|(target, _)| target);
        let trail = Trail::default();
        loose.clone().for_each(|target| self.emit(Effect::Ask { target, id, trail }));
        if was_awaited || loose.count() > 0 {
            self.await_settled();
        }
        Ok(())
    }

    /// Keeps a caller's ID from later posts. If another shard could post it, that has been fenced.
    fn take_id(&mut self, id: Id) {
        self.shard.allocator.fence(id, self.shard.id, self.stamp.time_ms);
        if self.shard.routes().worker(id.parts().worker).is_none() {
            self.shard.allocator.fence_unborn(id);
        }
    }

    /// Waits for a change to an author's stream, and for the count of reposts that follows it.
    fn await_stream(&mut self, author: &str, repost_of: Option<Id>) {
        let home = self.shard.routes().of_name(author);
        self.await_relay(
            home,
            repost_of.map_or(home, |original| self.shard.routes().of_id(original)),
        );
    }

    /// Tells others of a body that has just been stored.
    pub(super) fn arrive(&mut self, id: Id, content: &Content<'_>) {
        let links = content.links.as_deref();
        echoes(id, content.text, links, true).into_iter().for_each(|echo| self.emit(echo));
        self.announce(id, Target::new(content.author, links));
    }

    pub(super) fn delete(&mut self, id: Id) -> bool {
        match self.shard.tweets.get(id) {
            // A tombstone does not say where the effects of the first delete are bound.
            Found::Deleted => self.await_settled(),
            Found::Unknown => self.take_id(id),
            Found::Live(_) => {}
        }
        self.delete_body(id)
    }

    pub(super) fn delete_body(&mut self, id: Id) -> bool {
        let shard = &mut *self.shard;
        let found = shard.tweets.get(id);
        let never_came = found == Found::Unknown;
        let body = found.live().map(|old| {
            (old.author, old.text.to_vec(), shard.links(&old).as_ref().map(codec::encode))
        });
        shard.tweets.delete(id);
        let links =
            body.as_ref().and_then(|(.., links)| codec::decode::<Links>(links.as_ref()?).ok());
        let mut was_reposted = false;
        let reply_to = links.as_ref().and_then(|links| links.reply_to);
        if reply_to.is_some() || shard.reactions.get(&id).is_some() {
            shard.reactions.update(&id, |reactions| {
                was_reposted = !reactions.reposters.is_empty();
                reactions.bury(reply_to, never_came);
            });
        }
        let Some((author, text, _)) = &body else { return false };
        if was_reposted {
            shard.feed.push(*author, Change::RepostsChanged);
        }
        let (author, text) = (shard.names.get(*author).clone(), String::from_utf8_lossy(text));
        shard.index.remove(id.0, &text);
        let repost_of = links.as_ref().and_then(|links| links.repost_of);
        self.emit(Effect::InStream { author: &author, id, repost_of, adds: false });
        self.await_stream(&author, repost_of);
        echoes(id, &text, links.as_ref(), false).into_iter().for_each(|echo| self.emit(echo));
        true
    }

    pub(super) fn in_stream(&mut self, author: &str, id: Id, repost_of: Option<Id>, adds: bool) {
        let shard = &mut *self.shard;
        let name = shard.names.intern(author);
        shard.users.update(name, |user| user.stream.set(id, adds));
        shard.feed.push(name, if adds { Change::Added(id) } else { Change::Removed(id) });
        if let Some(original) = repost_of {
            self.reposted(author, id, original, adds);
        }
    }
}

impl Shard {
    pub(in crate::store) fn store_body(&mut self, id: Id, time_ms: u64, content: &Content<'_>) {
        let &Content { author, text, meta, .. } = content;
        let links = content.links.as_ref().map(codec::encode).unwrap_or_default();
        let record = Record {
            id,
            author: self.names.intern(author),
            time_ms,
            text: text.as_bytes(),
            meta,
            links: &links,
            has_reactions: false,
        };
        self.tweets.insert(&record);
        self.index.add(id.0, author, text);
        if self.reactions.get(&id).is_some() {
            self.tweets.note_reactions(id);
        }
    }

    /// Whether a `PUT` repeats a stored tweet. A link may name what it named at first, or anything
    /// that leads where it leads now.
    fn is_same(&self, old: &Record<'_>, new: &Content<'_>, originals: Targets) -> bool {
        let (first, now) = (old.links().unwrap_or_default(), self.links(old).unwrap_or_default());
        let is_same_link = |nth: usize| {
            let (given, now) = (new.targets()[nth], now.targets()[nth]);
            given == first.targets()[nth] || originals[nth].or(given) == now
        };
        let mentions = new.links.as_ref().map_or(&[][..], |links| &links.mentions);
        (self.names.get(old.author).as_str(), old.text, old.meta, &first.mentions[..])
            == (new.author, new.text.as_bytes(), new.meta, mentions)
            && (0..originals.len()).all(is_same_link)
    }
}
