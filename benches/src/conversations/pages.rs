//! A friend page among replies, reposts and mutes, beside the same page among plain tweets.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use rand::prelude::*;
use roostdb_protocol::Slot;

use super::{Counted, Suite};
use crate::load::{DEPTHS, Measurement, Shape, measure_all, measure_for, perform_all};
use crate::report::{Figure, Target, announce};
use crate::resp::{Reply, Requests};
use crate::stores::Roost;
use crate::timeline::on_roost::{self, Command};
use crate::timeline::{Dataset, History, Name, Op, PAGE, Seen, Stage, Stream};

const REPLY_SHARE: f64 = 0.30;
const REPOST_SHARE: f64 = 0.15;
const MUTES: usize = 10;
/// Twitter's ratio in 2013: 300,000 reads to 5,000 tweets.
const PAGES_A_POST: usize = 60;
/// How many readers' pages are checked.
const SAMPLE: usize = 500;

/// A node, and what its users have last posted.
struct Network<'a> {
    roost: Roost,
    dataset: &'a Dataset,
    is_mixed: bool,
    latest: Vec<Cell<u64>>,
}

enum Act<'a> {
    Plain(Op<'a>),
    Reply { author: &'a Name, text: &'a str, parent: u64, id: &'a Cell<u64> },
    Repost { user: &'a Name, original: u64 },
}

impl Suite<'_> {
    pub(super) async fn mixed_pages(&mut self, dataset: &Dataset) -> Result<()> {
        announce("loading plain and mixed tweets");
        let history = History::new(dataset);
        let plain = Network::load(self.node().await?, &history, false).await?;
        let mixed = Network::load(self.node().await?, &history, true).await?;
        let (both, duration) = ([&mixed, &plain], self.options.seconds);
        self.compare("Cold friend page, depth 16", both, None, async |network| {
            measure_all(&network.roost, Shape::depth(16), dataset.first_pages()).await
        })
        .await?;
        let reposts = mixed.check_pages().await?;
        let target = Some(Target::AtMost(1.5));
        for depth in DEPTHS {
            self.compare(&format!("Friend page, depth {depth}"), both, target, async |network| {
                let pages = dataset.pages(Stream::Friends);
                measure_for(&network.roost, Shape::depth(depth), pages, duration).await
            })
            .await?;
        }
        let work = format!("{PAGES_A_POST} friend pages to a post, depth 16");
        self.compare(&work, both, target, async |network| {
            measure_for(&network.roost, Shape::depth(16), network.traffic(), duration).await
        })
        .await?;
        self.report.note(dataset.describe());
        self.report.note(format!(
            "In the mixed node each reader mutes {MUTES} of those they follow. After an author's \
             first tweet, {:.0}% are replies and {:.0}% reposts, each of the latest tweet of someone \
             the author follows. Reposts made up {:.0}% of the pages checked. In each pair of rows \
             the mixed node comes first.",
            100.0 * REPLY_SHARE,
            100.0 * REPOST_SHARE,
            100.0 * reposts,
        ));
        Ok(())
    }

    async fn compare(
        &mut self,
        work: &str,
        [mixed, plain]: [&Network<'_>; 2],
        target: Option<Target>,
        measure: impl AsyncFn(&Network<'_>) -> Result<Measurement>,
    ) -> Result<()> {
        announce(work);
        let mixed = Measurement { store: "roostdb, mixed", ..measure(mixed).await? };
        let plain = Measurement { store: "roostdb, plain", ..measure(plain).await? };
        let ratio = mixed.cpu_us_per_operation / plain.cpu_us_per_operation;
        let figure = Figure::new(format!("{work}: CPU, mixed over plain"), ratio, "x");
        self.report.figure(target.into_iter().fold(figure, Figure::target));
        self.report.rate(work, mixed, Some(plain), None);
        Ok(())
    }
}

impl<'a> Network<'a> {
    async fn load(roost: Roost, history: &History<'a>, is_mixed: bool) -> Result<Self> {
        let dataset = history.dataset;
        on_roost::load_stage(&roost, history, Stage::Users).await?;
        on_roost::load_stage(&roost, history, Stage::Edges).await?;
        let latest = vec![Cell::new(0); dataset.users.len()];
        for first in history.tweets_of(Stage::Users) {
            latest[first.author.number as usize].set(first.id.get());
        }
        let network = Self { roost, dataset, is_mixed, latest };
        let mut rng = SmallRng::seed_from_u64(0);
        let tweets = history.tweets_of(Stage::Tweets);
        let acts = tweets.map(|tweet| network.act(tweet.author, tweet.text, &mut rng));
        perform_all(&network.roost, Shape::BULK, acts).await?;
        let mutes = dataset.users.iter().filter_map(|user| {
            let muted = network.muted(user);
            let line = format!("USER.MUTE {} {}", user.text, muted.join(" "));
            (!muted.is_empty()).then_some(Counted(line, muted.len() as u64))
        });
        perform_all(&network.roost, Shape::BULK, mutes).await?;
        Ok(network)
    }

    fn muted(&self, reader: &Name) -> Vec<&'a str> {
        let Dataset { users, following, .. } = self.dataset;
        let mut rng = SmallRng::seed_from_u64(reader.number.into());
        let count = if self.is_mixed { MUTES } else { 0 };
        let muted = following[reader.number as usize].choose_multiple(&mut rng, count);
        muted.map(|&user| &users[user as usize].text[..]).collect()
    }

    fn act<'s>(&'s self, author: &'s Name, text: &'s str, rng: &mut SmallRng) -> Act<'s> {
        let (id, draw) = (&self.latest[author.number as usize], rng.random::<f64>());
        let friend = self.dataset.following[author.number as usize].choose(rng);
        match friend.filter(|_| self.is_mixed).map(|&friend| self.latest[friend as usize].get()) {
            Some(parent) if draw < REPLY_SHARE => Act::Reply { author, text, parent, id },
            Some(original) if draw < REPLY_SHARE + REPOST_SHARE => {
                Act::Repost { user: author, original }
            }
            _ => Act::Plain(Op::Post { author, text, id: Some(id) }),
        }
    }

    /// Pages whose readers have new tweets to be judged.
    fn traffic(&self) -> impl Iterator<Item = Act<'_>> {
        let (mut rng, mut posts) = (SmallRng::seed_from_u64(1), self.dataset.posts());
        self.dataset.pages(Stream::Friends).map(move |page| {
            match (rng.random_range(0..=PAGES_A_POST) == 0).then(|| posts.next()).flatten() {
                Some(Op::Post { author, text, .. }) => self.act(author, text, &mut rng),
                _ => Act::Plain(page),
            }
        })
    }

    /// Checks that the mutes hold, and gives the share of reposts on the pages.
    async fn check_pages(&self) -> Result<f64> {
        let readers = &self.dataset.users[..SAMPLE.min(self.dataset.users.len())];
        let pages: Vec<RefCell<Vec<Seen>>> = readers.iter().map(|_| RefCell::default()).collect();
        let read = |(user, page)| Op::Page { user, stream: Stream::Friends, seen: Some(page) };
        perform_all(&self.roost, Shape::depth(1), readers.iter().zip(&pages).map(read)).await?;
        let mut reposts = 0;
        for (reader, page) in readers.iter().zip(pages) {
            let (muted, page) = (self.muted(reader), page.into_inner());
            let is_heeded = page.iter().all(|tweet| !muted.contains(&&tweet.author[..]));
            ensure!(is_heeded, "the page of {} has a muted author", reader.text);
            reposts += page.iter().filter(|tweet| tweet.text.is_empty()).count();
        }
        ensure!(reposts > 0, "no page has a repost");
        Ok(reposts as f64 / (readers.len() * PAGE) as f64)
    }
}

impl Command for Act<'_> {
    fn slot(&self) -> Slot {
        match self {
            Self::Plain(op) => op.slot(),
            Self::Reply { author: user, .. } | Self::Repost { user, .. } => user.slot,
        }
    }

    fn encode(&self, requests: &mut Requests) {
        match *self {
            Self::Plain(op) => op.encode(requests),
            Self::Reply { author, text, parent, .. } => {
                requests.begin(5).word(b"TWEET.POST").word(author.text.as_bytes());
                requests.word(text.as_bytes()).word(b"REPLY").number(parent);
            }
            Self::Repost { user, original } => {
                requests.begin(3).word(b"TWEET.REPOST").word(user.text.as_bytes()).number(original);
            }
        }
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        match self {
            Self::Plain(op) => op.check(reply),
            Self::Reply { id, .. } => reply.number().map(|new| id.set(new)),
            Self::Repost { .. } => reply.number().map(drop),
        }
    }
}
