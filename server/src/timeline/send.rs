//! Writes a page whose IDs are known: from ready copies where it can, and else from the shards.

use roostdb_protocol::{
    Error, Id, PageOptions,
    command::Stream,
    resp::{Replies, TweetRef},
};

use super::{
    Reading, Rules, Sight,
    hydrate::Tweets,
    ready::{Gap, is_worth_a_copy},
};
use crate::store::Found;

#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub rules: Rules<'a>,
    pub ids_only: bool,
    /// The tweets have not been judged, so none may be a reply or a repost.
    pub plain_only: bool,
    /// Other readers are about to be sent the same tweets.
    pub is_shared: bool,
}

impl<'a> Form<'a> {
    #[inline]
    pub fn of(stream: Stream<'_>, rules: Rules<'a>, options: PageOptions<'_>) -> Self {
        let has_many_readers =
            matches!(stream, Stream::Friends(_) | Stream::Tag(_) | Stream::Replies(_));
        let is_shared = has_many_readers && options.window.highest == Id::MAX;
        Self { rules, ids_only: options.ids_only, plain_only: false, is_shared }
    }

    #[inline]
    fn fits(&self, tweet: &TweetRef<'_>, tweets: &Tweets<'_, '_>) -> bool {
        match tweets.original(tweet) {
            None => !self.plain_only || tweet.reply_to().is_none(),
            Some(Found::Live(_)) => !self.plain_only,
            Some(_) => self.rules.reader.is_none(),
        }
    }
}

impl Reading<'_> {
    /// Writes the page and gives `true` if every tweet is there and fits the form.
    #[inline]
    pub(super) async fn write_page(
        &self,
        ids: &[Id],
        originals: &[Id],
        form: Form<'_>,
        out: &mut Replies,
    ) -> Result<bool, Error> {
        if form.ids_only || !form.is_shared || !self.copies_serve() {
            let write = |tweets: Tweets<'_, '_>| match form.ids_only {
                true => out.ids(ids),
                false => {
                    out.array(ids.len());
                    tweets.live().for_each(|tweet| tweets.write(tweet, out));
                }
            };
            return Box::pin(self.if_all_fit(ids, originals, form, write)).await;
        }
        let start = out.bytes.len();
        out.array(ids.len());
        let gaps = self.lists.ready.send(ids, originals, form.rules.viewer, form.plain_only, out);
        if gaps.is_empty() {
            return Ok(true);
        }
        let filled = Box::pin(self.fill(&gaps, originals, form, out)).await;
        if !matches!(filled, Ok(true)) {
            out.bytes.truncate(start);
        }
        filled
    }

    /// Copies are as new as this node's replicas, so every one of those must serve the view.
    #[inline]
    fn copies_serve(&self) -> bool {
        *self.copies_serve.get_or_init(|| {
            let cluster = self.view.cluster;
            let serve =
                self.view.map.layout.shard_ids().all(|shard| self.view.here(shard).is_some());
            if serve {
                self.lists.ready.catch_up(cluster);
            }
            serve
        })
    }

    async fn fill(
        &self,
        gaps: &[Gap],
        originals: &[Id],
        form: Form<'_>,
        out: &mut Replies,
    ) -> Result<bool, Error> {
        let (ids, mut wanted) = (Vec::from_iter(gaps.iter().map(|gap| gap.id)), Vec::new());
        let splice = |tweets: Tweets<'_, '_>| {
            let (first, end) = (gaps[0].at, out.bytes.len());
            let (rest, ends) = (out.bytes[first..].to_vec(), gaps[1..].iter().map(|gap| gap.at));
            out.bytes.truncate(first);
            for ((tweet, gap), end) in tweets.live().zip(gaps).zip(ends.chain([end])) {
                tweets.write(tweet, out);
                out.bytes.extend_from_slice(&rest[gap.at - first..end - first]);
                let both = tweets.original(tweet).and_then(Found::live).into_iter().chain([tweet]);
                wanted.extend(both.filter(|tweet| is_worth_a_copy(tweet)).map(|tweet| tweet.id));
            }
        };
        let is_whole = self.if_all_fit(&ids, originals, form, splice).await?;
        self.lists.ready.keep(self.view.cluster, wanted, out.version);
        Ok(is_whole)
    }

    async fn if_all_fit(
        &self,
        ids: &[Id],
        originals: &[Id],
        form: Form<'_>,
        mut write: impl FnMut(Tweets<'_, '_>),
    ) -> Result<bool, Error> {
        let sight = Sight { with_bodies: !form.ids_only, viewer: form.rules.viewer };
        self.with_originals(ids, originals.to_vec(), sight, |tweets| {
            let fit = tweets.live().filter(|tweet| form.fits(tweet, &tweets)).count();
            (fit == ids.len()).then(|| write(tweets)).is_some()
        })
        .await
    }
}
