//! `import tweets`. Each row is a `TWEET.PUT`, which changes nothing the second time.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context, bail};
use compact_str::CompactString;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanCount;
use roostdb_client::{Code, Draft, Error, Id, IdKind};
use roostdb_protocol::id::Layout;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    columns::{Field, Kind, Row, missing},
    input::Input,
    numbers::Numbers,
    send::{self, Batches, Clients},
};

const BATCH_TWEETS: usize = 2048;
/// Twitter's IDs were serial numbers up to about here, and say nothing of their time.
const LEAST_SNOWFLAKE: Id = Id(30_000_000_000);
/// How many IDs in a row are tried for a tweet whose derived ID belongs to another.
const PROBES: u64 = 1000;

struct Tweet {
    line: u64,
    id: Id,
    /// `None` if the ID is derived.
    kind: Option<IdKind>,
    author: CompactString,
    time_ms: Option<u64>,
    text: String,
    meta: String,
    reply_to: Option<Id>,
    quote_of: Option<Id>,
    repost_of: Option<Id>,
}

#[derive(Default)]
struct Batch {
    tweets: Vec<Tweet>,
    deleted: u64,
}

pub fn id_kind(name: &str) -> Result<IdKind, &'static str> {
    let kind = IdKind::parse(name.as_bytes()).ok().filter(|kind| kind.layout().is_some());
    kind.ok_or("give twitter, discord, instagram or mastodon")
}

pub async fn import(
    clients: &Clients,
    input: Input,
    author: Option<String>,
    kind: IdKind,
) -> anyhow::Result<String> {
    let (name, progress) = (&input.name(), input.progress.clone());
    let batches = send::read_ahead(move |batches| read(&input, author.as_deref(), kind, batches));
    let (mut rows, mut deleted, added) = (0, 0, &AtomicU64::new(0));
    let tweets = batches.map_ok(|batch| {
        progress.set_message(format!("{} tweets sent", HumanCount(rows)));
        rows += batch.tweets.len() as u64;
        deleted += batch.deleted;
        stream::iter(batch.tweets).map(Ok)
    });
    send::concurrently(tweets.try_flatten(), |tweet: Tweet| async move {
        let stored = tweet.put(clients).await;
        added.fetch_add(
            stored.with_context(|| format!("{name}: line {}", tweet.line))?.into(),
            Relaxed,
        );
        Ok(())
    })
    .await?;
    progress.finish_and_clear();
    let added = added.load(Relaxed);
    let others = [(rows - added, "already there or since deleted"), (deleted, "deleted left out")];
    Ok(super::summary(added, "tweet", &others))
}

fn read(
    input: &Input,
    author: Option<&str>,
    kind: IdKind,
    batches: &Batches<Batch>,
) -> anyhow::Result<()> {
    let mut numbers = Numbers::new(input.source.exact_ids);
    let mut batch = Batch::default();
    input.rows(Kind::Tweets, |row| {
        if row.is_deleted() {
            batch.deleted += 1;
            return Ok(());
        }
        let time_ms =
            row.value(Field::Time).map(|cell| input.source.times.parse(cell)).transpose()?;
        batch.tweets.push(Tweet::new(row, time_ms, author, kind, &mut numbers)?);
        if batch.tweets.len() == BATCH_TWEETS {
            numbers.check()?;
            batches.send(mem::take(&mut batch))?;
        }
        Ok(())
    })?;
    numbers.check().with_context(|| input.name())?;
    batches.send(batch)
}

impl Tweet {
    fn new(
        row: &Row<'_>,
        time_ms: Option<u64>,
        default_author: Option<&str>,
        kind: IdKind,
        numbers: &mut Numbers,
    ) -> anyhow::Result<Self> {
        let text = row.cells[Field::Text as usize].ok_or_else(|| missing(Field::Text))?;
        let author = row.get(Field::Author).or(default_author).context(
            "there is no author: give one for every row with --author USER, or say where it is \
             with --column author=COLUMN",
        )?;
        let author = numbers.user(author, row.line)?;
        let mut id = |field| row.value(field).map(|cell| numbers.id(cell, row.line)).transpose();
        let given = id(Field::Id)?;
        let snowflake = given.filter(|id| *id >= LEAST_SNOWFLAKE).zip(kind.layout());
        let snowflake_ms = snowflake.map(|(id, layout)| layout.decode(id).time_ms);
        Ok(Self {
            line: row.line,
            id: match (given, time_ms) {
                (Some(id), _) => id,
                (None, Some(time_ms)) => derive_id(time_ms, author, text),
                (None, None) => bail!(
                    "a tweet needs an ID or a time: fill one in, or say where it is with \
                     --column id=COLUMN or --column time=COLUMN"
                ),
            },
            kind: given.and(Some(kind)),
            author: author.into(),
            time_ms: time_ms.or(snowflake_ms),
            text: text.to_owned(),
            meta: row.get(Field::Meta).unwrap_or_default().to_owned(),
            reply_to: id(Field::ReplyTo)?,
            quote_of: id(Field::QuoteOf)?,
            repost_of: id(Field::RepostOf)?,
        })
    }

    /// Exports give a repost a copy of its original's text and links, which is left out.
    fn draft(&self) -> Draft<'_> {
        let draft = match self.repost_of {
            Some(original) => Draft::repost(&self.author, original),
            None => {
                Draft::new(&self.author, &self.text).reply_to(self.reply_to).quote(self.quote_of)
            }
        };
        draft.meta(self.meta.as_bytes())
    }

    /// A second run meets the same conflicts, and so ends at the same derived ID.
    async fn put(&self, clients: &Clients) -> Result<bool, Error> {
        let (draft, kind, mut id) = (self.draft(), self.kind.unwrap_or_default(), self.id);
        loop {
            let may_move = self.kind.is_none() && id.0 - self.id.0 < PROBES;
            match send::settle(|| clients.next().put_as(kind, id, draft, self.time_ms)).await {
                Err(error) if may_move && error.code() == Some(Code::Conflict) => id.0 += 1,
                outcome => return outcome,
            }
        }
    }
}

/// A snowflake of the tweet's time whose low bits are a hash of its content. Changing this would
/// make a second run of an old import double its tweets.
fn derive_id(time_ms: u64, author: &str, text: &str) -> Id {
    /// Times before the epoch share the IDs of its first 82 minutes, and keep their own order.
    const EARLY_BITS: u32 = 4;
    let Layout { epoch_ms, worker_bits, sequence_bits } = Layout::TWITTER;
    let (ticks, bits) = match time_ms.checked_sub(epoch_ms) {
        Some(elapsed_ms) => (elapsed_ms, worker_bits + sequence_bits),
        None => (time_ms, EARLY_BITS),
    };
    let hash = xxh3_64_with_seed(text.as_bytes(), xxh3_64_with_seed(author.as_bytes(), 0));
    // A time past the layout's end stays in the future, where a node refuses it.
    Id(ticks.min(u64::MAX >> (bits + 1)) << bits | hash >> (u64::BITS - bits))
}
