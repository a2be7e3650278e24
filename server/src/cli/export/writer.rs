//! Turns facts into the lines of an export.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use compact_str::CompactString;
use roostdb_protocol::Id;
use serde::Serialize;

use super::lines::*;
use crate::store::{
    facts::Fact,
    op::{self, Content},
};

const MEMBERS_A_LINE: usize = 1000;

pub struct Writer {
    dir: PathBuf,
    /// Each with its number of lines.
    files: BTreeMap<&'static str, (BufWriter<File>, u64)>,
    /// Only their replies know who wrote them, and those may be on any shard.
    answered: BTreeMap<Id, Deleted>,
}

fn create(path: &Path) -> io::Result<BufWriter<File>> {
    File::options().write(true).create_new(true).mode(0o600).open(path).map(BufWriter::new)
}

impl Writer {
    pub fn new(dir: &Path) -> io::Result<Self> {
        let file = |name| Ok((name, (create(&dir.join(name))?, 0)));
        let files = FILES.into_iter().map(file).collect::<io::Result<_>>()?;
        Ok(Self { dir: dir.to_owned(), files, answered: BTreeMap::new() })
    }

    pub fn add(&mut self, fact: Fact<'_>) -> io::Result<()> {
        match fact {
            Fact::Tweet { id, time_ms, content } => self.line(TWEETS, &tweet(id, time_ms, content)),
            Fact::Deleted { id, has_replies, reply_to } => {
                let line =
                    Deleted { id: Decimal(id), author: None, reply_to: reply_to.map(Decimal) };
                if !has_replies {
                    return self.line(DELETED, &line);
                }
                self.answered.insert(id, line);
                Ok(())
            }
            Fact::Tie { tie, user, target } => {
                self.line(file_of(tie), &Edge { user: user.into(), target: target.into() })
            }
            Fact::Like { id, user } => {
                self.line(LIKES, &Like { id: Decimal(id), user: user.into() })
            }
            Fact::Order(op::Order::Followers(user, followers)) => {
                self.order(FOLLOWER_ORDER, user, followers)
            }
            Fact::Order(op::Order::Likes(user, ids)) => {
                self.order(LIKE_ORDER, user, ids.into_iter().map(Decimal).collect())
            }
            Fact::Order(op::Order::Reposters(id, users)) => {
                self.order(REPOSTER_ORDER, Decimal(id), users)
            }
            Fact::String { key, value } => {
                self.line(STRINGS, &Value { key: Blob(key.into()), value: Blob(value.into()) })
            }
            Fact::List { key, cap, ids } => {
                let ids = ids.into_iter().map(Decimal).collect();
                self.line(LISTS, &List { key: Blob(key.into()), cap, ids })
            }
        }
    }

    fn order(
        &mut self,
        name: &str,
        of: impl Into<CompactString> + Copy,
        members: Vec<impl Into<CompactString> + Copy>,
    ) -> io::Result<()> {
        members.chunks(MEMBERS_A_LINE).try_for_each(|members| {
            let members = members.iter().map(|&member| member.into()).collect();
            self.line(name, &Order { of: of.into(), members })
        })
    }

    fn line(&mut self, name: &str, line: &impl Serialize) -> io::Result<()> {
        let (file, lines) = self.files.get_mut(name).expect("every file is open");
        *lines += 1;
        serde_json::to_writer(&mut *file, line)?;
        file.write_all(b"\n")
    }

    /// The caller syncs the directory.
    pub fn finish(mut self, time: u64) -> io::Result<Contents> {
        self.files.values_mut().try_for_each(|(file, _)| file.flush())?;
        if !self.answered.is_empty() {
            self.add_answered()?;
        }
        let mut contents = Contents { format: FORMAT, time, lines: BTreeMap::new() };
        for (name, (file, lines)) in self.files {
            file.into_inner()?.sync_all()?;
            contents.lines.insert(name.into(), lines);
        }
        let mut file = create(&self.dir.join(CONTENTS))?;
        writeln!(file, "{}", serde_json::to_string_pretty(&contents)?)?;
        file.into_inner()?.sync_all()?;
        Ok(contents)
    }

    fn add_answered(&mut self) -> io::Result<()> {
        let tweets = BufReader::new(File::open(self.dir.join(TWEETS))?);
        for line in tweets.lines() {
            let Tweet { reply_to, reply_to_user, .. } = serde_json::from_str(&line?)?;
            if let Some(parent) = reply_to.and_then(|Decimal(id)| self.answered.get_mut(&id)) {
                parent.author = parent.author.take().or(reply_to_user);
            }
        }
        std::mem::take(&mut self.answered).values().try_for_each(|line| self.line(DELETED, line))
    }
}

fn tweet(id: Id, time: u64, Content { author, text, meta, links }: Content<'_>) -> Tweet {
    let links = links.map(|links| *links).unwrap_or_default();
    Tweet {
        id: Decimal(id),
        author: author.into(),
        time,
        text: text.into(),
        meta: (!meta.is_empty()).then(|| Blob(meta.into())),
        reply_to: links.reply_to.map(Decimal),
        reply_to_user: links.reply_to_user.map(Into::into),
        quote_of: links.quote_of.map(Decimal),
        repost_of: links.repost_of.map(Decimal),
        mentions: links.mentions.into_iter().map(Into::into).collect(),
    }
}
