//! The pieces in which a slot's data moves, and their form on the way.
//!
//! ```text
//! piece | the names that it refers to | its rows as a snapshot has them, numbered by that list
//! ```
//!
//! A piece replaces whatever the taker had of it, so it may be sent any number of times.

use std::io;

use compact_str::CompactString;
use roostdb_protocol::{Id, Slot};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use super::{
    Found, Frozen, Shard,
    collections::{Roll, Row},
    custody::Role,
    keys::Entry,
    names::NameNo,
    op::Content,
    reactions::Reactions,
    retries::{Retry, RetryKey},
    users::User,
};
use crate::codec;

/// About how much a list of pieces comes to: a millisecond or two of work for each of the shards.
const LIST_BYTES: usize = 64 * 1024;
/// What a piece weighs besides its own bytes.
const PIECE_BYTES: usize = 64;

/// What an op or an effect changes.
#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    User(&'a str),
    Followers(&'a str),
    Tweet(Id),
    Key(&'a [u8]),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Piece {
    /// All but the followers, who may be millions.
    User(CompactString),
    Followers(CompactString),
    /// Its body or its tombstone, and its reactions.
    Tweet(Id),
    Key(ByteBuf),
    /// A user's reposts of one tweet.
    Reposts(CompactString, Id),
    /// An author's retry key, by its fingerprint, with that of its content and its tweet.
    Retry(CompactString, [u8; 12], u64, Id),
}

impl Subject<'_> {
    pub fn slot(self) -> Slot {
        match self {
            Self::User(user) | Self::Followers(user) => Slot::of(user),
            Self::Tweet(id) => Slot::of_id(id),
            Self::Key(key) => Slot::of(key),
        }
    }

    pub(super) fn piece(self) -> Piece {
        match self {
            Self::User(user) => Piece::User(user.into()),
            Self::Followers(user) => Piece::Followers(user.into()),
            Self::Tweet(id) => Piece::Tweet(id),
            Self::Key(key) => Piece::Key(ByteBuf::from(key)),
        }
    }
}

impl Piece {
    pub(super) fn retry(author: &str, retry: &Retry) -> Self {
        Self::Retry(author.into(), retry.key.fingerprint, retry.content, retry.id)
    }

    pub(super) fn slot(&self) -> Slot {
        match self {
            Self::User(user)
            | Self::Followers(user)
            | Self::Reposts(user, _)
            | Self::Retry(user, ..) => Slot::of(user.as_str()),
            Self::Tweet(id) => Slot::of_id(*id),
            Self::Key(key) => Slot::of(key),
        }
    }
}

impl Frozen {
    /// What the shard is giving away, or has given and still holds, in lists of even weight.
    pub fn parting_pieces(&self) -> Vec<Vec<Piece>> {
        let (mut lists, mut weight) = (Vec::<Vec<_>>::new(), LIST_BYTES);
        let (stays, is_giving) = match &self.custody.role {
            Role::Giving { what, .. } => (&what.after, true),
            _ => (&self.custody.held, false),
        };
        let mut add = |piece: Piece, bytes: usize| {
            if stays.of_slot(piece.slot()) == self.id {
                return;
            } else if weight >= LIST_BYTES {
                (weight, _) = (0, lists.push(Vec::new()));
            }
            weight += PIECE_BYTES + if is_giving { bytes } else { 0 };
            lists.last_mut().expect("there is one by now").push(piece);
        };
        let name = |number: u32| self.names[number as usize].clone();
        for user in self.users.iter() {
            // A name on its way is several times its number.
            let followers = user.followers.memory();
            add(Piece::User(name(user.name.0)), 3 * (user.memory() - followers));
            if !user.followers.is_unused() {
                add(Piece::Followers(name(user.name.0)), 3 * followers);
            }
        }
        self.tweets.live().for_each(|(record, _)| add(Piece::Tweet(record.id), record.size()));
        self.tweets.tombstones.iter().for_each(|&id| add(Piece::Tweet(id), 0));
        self.reactions.iter().for_each(|row| add(Piece::Tweet(*row.key()), 3 * row.memory()));
        self.keys.iter().for_each(|row| add(Subject::Key(row.key()).piece(), row.memory()));
        for &(user, original) in self.reposts.iter().map(Row::key) {
            add(Piece::Reposts(name(user), original), 0);
        }
        // The giver's own copies of these expire.
        for retry in self.retries.iter().filter(|_| is_giving) {
            add(Piece::retry(&name(retry.key.author), retry), 0);
        }
        lists
    }
}

impl Shard {
    pub(super) fn pack(&self, piece: &Piece, out: &mut Vec<u8>) {
        let (mut names, mut rows) = (Vec::new(), Vec::new());
        let number = |name| {
            names.push(self.names.get(NameNo(name)).as_str());
            names.len() as u32 - 1
        };
        self.save_piece(piece, number, &mut rows).expect("memory takes any write");
        codec::append(&(piece, names, Bytes::new(&rows)), out);
    }

    /// Writes no row that the shard does not have.
    fn save_piece(
        &self,
        piece: &Piece,
        number: impl FnMut(u32) -> u32,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let saved = match piece {
            Piece::User(name) => self.user(name).map(|user| user.renamed(number).save(out)),
            Piece::Followers(name) => {
                self.user(name).map(|user| user.followers.renamed(number).save(out))
            }
            Piece::Tweet(id) => {
                let body = self.tweets.get(*id).map(|record| {
                    let text = str::from_utf8(record.text).unwrap_or_default();
                    let (author, meta) = (self.names.get(record.author), record.meta);
                    (
                        record.time_ms,
                        Content { author, text, meta, links: record.links().map(Box::new) },
                    )
                });
                codec::write(&body, out)?;
                self.reactions.get(id).map(|row| row.renamed(number).save(out))
            }
            Piece::Key(key) => self.keys.get(key).map(|row| row.save(out)),
            Piece::Reposts(user, original) => {
                let row = self.names.find(user).and_then(|it| self.reposts.get(&(it.0, *original)));
                row.map(|row| codec::write(&row.ids, out))
            }
            Piece::Retry(..) => None,
        };
        saved.unwrap_or(Ok(()))
    }

    pub(super) fn unpack(&mut self, mut parcel: &[u8]) -> io::Result<()> {
        while !parcel.is_empty() {
            let (piece, names, rows): (Piece, Vec<&str>, &[u8]) = codec::take(&mut parcel)?;
            let numbers: Vec<u32> = names.iter().map(|name| self.names.intern(name).0).collect();
            self.load_piece(piece, &numbers, rows)?;
        }
        Ok(())
    }

    fn load_piece(&mut self, piece: Piece, numbers: &[u32], mut rows: &[u8]) -> io::Result<()> {
        let (number, names) = (|name: u32| numbers[name as usize], numbers.len());
        match piece {
            Piece::User(_) | Piece::Followers(_) if rows.is_empty() => {}
            Piece::User(name) => {
                let new = User::load(&mut rows, names, self.users.stream_cap)?.renamed(number);
                self.update_user(&name, |user| {
                    let (name, followers) = (user.name, std::mem::take(&mut user.followers));
                    *user = new;
                    (user.name, user.followers) = (name, followers);
                });
            }
            Piece::Followers(name) => {
                let followers = Roll::load_names(&mut rows, names)?.renamed(number);
                self.update_user(&name, |user| user.followers = followers);
            }
            Piece::Tweet(id) => {
                self.reactions.remove(&id);
                match codec::take::<Found<(u64, Content<'_>)>>(&mut rows)? {
                    Found::Live((time_ms, content)) if self.tweets.get(id) == Found::Unknown => {
                        self.index.revive(id.0);
                        self.store_body(id, time_ms, &content)
                    }
                    Found::Deleted => {
                        self.unindex(id);
                        self.tweets.delete(id);
                    }
                    _ => {}
                }
                if !rows.is_empty() {
                    let new = Reactions::load(&mut rows, names)?.renamed(number);
                    self.reactions.update(new.key(), |row| *row = new.clone());
                    self.tweets.note_reactions(id);
                }
            }
            Piece::Key(key) if rows.is_empty() => _ = self.keys.remove(&key),
            Piece::Key(_) => {
                let new = Entry::load(&mut rows)?;
                self.keys.update(new.key(), |row| *row = new.clone());
            }
            Piece::Reposts(user, original) => {
                let ids = if rows.is_empty() { Default::default() } else { codec::decode(rows)? };
                self.reposts.update(&(self.names.intern(&user).0, original), |row| row.ids = ids);
            }
            Piece::Retry(author, fingerprint, content, id) => {
                let key = RetryKey { author: self.names.intern(&author).0, fingerprint };
                if self.retries.get(key, 0).is_none_or(|known| known.id < id) {
                    self.retries.insert(Retry { key, content, id });
                }
            }
        }
        Ok(())
    }

    fn unindex(&mut self, id: Id) {
        if let Found::Live(tweet) = self.tweets.get(id) {
            self.index.remove(id.0, &String::from_utf8_lossy(tweet.text));
        }
    }

    /// Leaves no trace, not even a tombstone: the piece lives on elsewhere, and may come back.
    pub(super) fn forget(&mut self, piece: &Piece) {
        match piece {
            Piece::User(name) => self.names.find(name).map_or((), |name| self.users.remove(name)),
            Piece::Tweet(id) => {
                self.unindex(*id);
                self.tweets.forget(*id);
                self.reactions.remove(id);
            }
            Piece::Key(key) => _ = self.keys.remove(key),
            Piece::Reposts(user, original) => {
                self.names.find(user).map(|user| self.reposts.remove(&(user.0, *original)));
            }
            Piece::Followers(_) | Piece::Retry(..) => {}
        }
    }
}
