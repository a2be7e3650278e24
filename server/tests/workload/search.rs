//! Hashtag streams and searches are as exact as the other streams.

use super::{
    Actor, Feature, Model, Step, chance,
    model::Posted,
    pages::{Pages, Source},
};

#[derive(Default)]
pub struct Search(Pages);

fn has(tweet: &Posted, word: &str) -> bool {
    tweet.text.split(' ').any(|own| own == word)
}

fn sources() -> [Source; 5] {
    let source = |command, query, matches: fn(&Posted) -> bool| {
        Source::new(command, query, move |_, tweet, _| matches(tweet).into())
    };
    [
        source("STREAM.TAG", "rust", |tweet| has(tweet, "#rust")),
        source("STREAM.TAG", "#Raft", |tweet| has(tweet, "#raft")),
        source("SEARCH", "owl OR wren", |tweet| has(tweet, "owl") || has(tweet, "wren")),
        source("SEARCH", "rust -owl", |tweet| has(tweet, "#rust") && !has(tweet, "owl")),
        source("SEARCH", "from:ann wren", |tweet| tweet.author == "ann" && has(tweet, "wren")),
    ]
}

impl Feature for Search {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async { self.0.read_any(actor, &chance::pick(&sources())).await })
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async { self.0.read_all(actor, &chance::pick(&sources())).await })
    }

    fn check(&self, model: &Model) {
        self.0.check(model);
    }
}
