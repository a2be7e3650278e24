//! A reader's chain of polls, which any worker may lengthen through any node.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use roostdb_client::{Id, PollCursor};

use super::{
    super::{
        Actor, Model,
        actor::Span,
        chance,
        model::{Holds, User},
        trace,
    },
    facts::{
        Fact, Facts,
        Rule::{All, Any, Is, Not},
        entries,
    },
    reads::Sight,
};

struct Link {
    span: Span,
    cursor: PollCursor,
    tweets: Vec<(Id, Fact)>,
    /// It was not full, so it left nothing behind.
    is_short: bool,
}

#[derive(Default)]
pub struct Chain(RefCell<Vec<Link>>);

impl Chain {
    /// Gives whether there may be more.
    pub async fn poll(&self, actor: &Actor, reader: User, facts: &RefCell<Facts>) -> bool {
        let (len, count) = (self.0.borrow().len(), chance::pick(&[1, 2, 20]));
        let cursor = self.0.borrow().last().map(|link| link.cursor.clone());
        let block = Duration::from_millis(chance::pick(&[0, 0, 100, 400]));
        let poll = async {
            match &cursor {
                None => actor.client.poll_start(reader).await.map(|cursor| (cursor, Vec::new())),
                Some(cursor) => {
                    let polled = actor.client.poll(reader, cursor, count, block).await?;
                    Ok((polled.cursor, polled.tweets))
                }
            }
        };
        let what = format!("poll {count} for {reader} from {cursor:?}, blocking {block:?}");
        let Some((span, (cursor, tweets))) = actor.read(what, poll).await else { return false };
        let mut sight = Sight { facts: &mut facts.borrow_mut(), span, settles: false };
        let tweets = Vec::from_iter(tweets.iter().map(|tweet| {
            let entry = sight.entry(tweet, Some(reader)).expect("a repost has its original");
            sight.facts.claim(sight.facts.passes(reader, entry), span, true);
            (tweet.id, entry)
        }));
        let is_short = tweets.len() < count;
        // Of two polls from one cursor, the reader keeps the first to be answered.
        if self.0.borrow().len() == len {
            self.0.borrow_mut().push(Link { span, cursor, tweets, is_short });
        }
        !is_short
    }

    pub fn check(&self, reader: User, facts: &Facts, model: &Model) {
        let (links, mut seen) = (self.0.borrow(), BTreeSet::new());
        let Some(start) = links.first().map(|first| first.span) else { return };
        for link in links.iter() {
            if link.tweets.last().is_some_and(|(id, _)| Some(id) < seen.last()) {
                trace::count("polled below a seen ID");
            }
            for &(id, entry) in &link.tweets {
                assert!(seen.insert(id), "{reader} was given {id} twice");
                let is_later = |&(write, on): &(Span, bool)| on && write.end > start.begin;
                assert!(facts.writes[&entry].iter().any(is_later), "{id} came before the cursor");
                trace::count("tweet polled");
            }
        }
        for (&entry, writes) in &facts.writes {
            let (post, others) = match entry {
                Fact::Tweet(number) if facts.tweets[number].put.is_none() => {
                    (writes[0], Vec::new())
                }
                Fact::Repost(_, number) if writes.len() == 1 && !facts.loaded.contains(&entry) => {
                    (writes[0], entries(number).filter(|other| *other != entry).collect())
                }
                _ => continue,
            };
            let (post, true) = post else { continue };
            let due = links.iter().position(|link| link.is_short && link.span.begin > post.end);
            let Some(due) = due.filter(|_| post.begin > start.end) else { continue };
            let since = |begin| Span { begin, end: links[due].span.end };
            let repeats =
                Any(others.into_iter().map(|other| facts.passes(reader, other)).collect());
            let fits = All(vec![facts.admits(reader, entry), Not(repeats.into())]);
            let is_owed = facts.holds(model, &fits, since(post.begin)) == Holds::Yes
                && facts.holds(model, &Is(entry), since(post.end + 1)) == Holds::Yes;
            let mut given = links[..=due].iter().flat_map(|link| &link.tweets);
            assert!(!is_owed || given.any(|given| given.1 == entry), "{reader} missed {entry:?}");
        }
    }
}
