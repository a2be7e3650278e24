//! Reads pages of any stream, and checks that each has all that it must and only what it may.

use std::{cell::RefCell, rc::Rc};

use roostdb_client::{Consistency, Id, Tweet};

use super::{
    actor::{Actor, Span},
    chance,
    model::{Holds, Model, Posted},
    trace,
};

type Rule = dyn Fn(&Model, &Posted, Span) -> Holds;

#[derive(Clone)]
pub struct Source {
    /// The command and its first argument.
    pub words: [String; 2],
    /// Whether a tweet, if it exists, is in the stream for a read.
    pub has: Rc<Rule>,
}

impl Source {
    pub fn new(
        command: &str,
        argument: &str,
        has: impl Fn(&Model, &Posted, Span) -> Holds + 'static,
    ) -> Self {
        Self { words: [command.into(), argument.into()], has: Rc::new(has) }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Ask {
    count: usize,
    before: Option<Id>,
    /// `SINCE` or `AFTER`.
    floor: Option<(&'static str, Id)>,
    ids_only: bool,
    is_stale: bool,
}

type Answered = (Source, Ask, Span, Vec<Id>);

#[derive(Default)]
pub struct Pages(RefCell<Vec<Answered>>);

impl Pages {
    pub async fn read_any(&self, actor: &Actor, source: &Source) {
        let bound = || {
            let known: Vec<Id> = actor.model.numbers.borrow().keys().copied().collect();
            (!known.is_empty() && chance::one_in(5)).then(|| chance::pick(&known))
        };
        let ask = Ask {
            count: chance::pick(&[1, 2, 3, 6, 20]),
            before: bound(),
            floor: bound().map(|id| (chance::pick(&["SINCE", "AFTER"]), id)),
            ids_only: chance::one_in(3),
            is_stale: chance::one_in(10),
        };
        self.read(actor, source, ask).await;
    }

    /// Starts with a page that a capped list can serve, and goes on to the first tweet.
    pub async fn read_all(&self, actor: &Actor, source: &Source) {
        let mut ask = Ask { count: 3, ..Ask::default() };
        while let Some(ids) =
            self.read(actor, source, ask).await.filter(|ids| ids.len() == ask.count)
        {
            ask = Ask { count: (8 * ask.count).min(1000), before: ids.last().copied(), ..ask };
        }
    }

    async fn read(&self, actor: &Actor, source: &Source, ask: Ask) -> Option<Vec<Id>> {
        let mut words = source.words.to_vec();
        words.extend(["COUNT".into(), ask.count.to_string()]);
        for (option, id) in ask.before.map(|id| ("BEFORE", id)).into_iter().chain(ask.floor) {
            words.extend([option.into(), id.to_string()]);
        }
        words.extend(ask.ids_only.then(|| "IDS".into()));
        let consistency = if ask.is_stale { Consistency::Stale } else { Consistency::Strong };
        let page = async {
            let reply = actor.client.with_consistency(consistency).command(&words).await?;
            if ask.ids_only {
                return reply.decode();
            }
            Ok(reply.decode::<Vec<Tweet>>()?.iter().map(|tweet| actor.model.see(tweet)).collect())
        };
        let (span, ids): (_, Vec<Id>) =
            actor.read(format!("{} ({consistency:?})", words.join(" ")), page).await?;
        self.0.borrow_mut().push((source.clone(), ask, span, ids.clone()));
        Some(ids)
    }

    pub fn check(&self, model: &Model) {
        let (tweets, numbers) = (model.tweets.borrow(), model.numbers.borrow());
        for (source, ask, span, ids) in self.0.borrow().iter() {
            let page = || format!("{:?} {ask:?} {span:?} gave {ids:?}", source.words);
            let mut lowest = ask.floor.map_or(0, |(_, id)| id.0 + 1);
            let mut end = ask.before.map_or(u64::MAX, |id| id.0);
            assert!(ids.len() <= ask.count && ids.is_sorted_by(|a, b| a > b), "{}", page());
            let is_sound = |id: &Id| (lowest..end).contains(&id.0) && numbers.contains_key(id);
            assert!(ids.iter().all(is_sound), "{}", page());
            match ask.floor {
                _ if ids.len() < ask.count => {}
                Some(("AFTER", _)) => end = ids[0].0 + 1,
                _ => lowest = ids[ask.count - 1].0,
            }
            // A stale read is one that may have begun at any earlier time.
            let span = if ask.is_stale { Span { begin: 0, ..*span } } else { *span };
            for (id, &number) in numbers.iter().filter(|(id, _)| (lowest..end).contains(&id.0)) {
                let tweet = &tweets[number];
                let holds = model.exists(tweet, span).min((source.has)(model, tweet, span));
                assert!(
                    holds.allows(ids.contains(id)),
                    "a page is wrong: {}, but it should have {id}: {holds:?}. {tweet:?}",
                    page()
                );
            }
            trace::count("page checked");
        }
    }
}
