//! One shard's index.

use super::keys::Analyzer;
use super::limits::Shape;
use super::query::Query;
use super::stack::Stack;

/// The searchable form of a shard's tweets.
pub struct Index {
    /// Every key of every tweet.
    pub(super) all: Stack,
    /// The hashtags again. They are a hundredth of the postings, so here a tag lies in few runs.
    pub(super) tags: Stack,
    analyzer: Analyzer,
}

impl Default for Index {
    fn default() -> Index {
        Index::new([Shape::default(), Shape::for_tags()].map(|shape| Stack::new(shape, Vec::new())))
    }
}

impl Index {
    pub(super) fn new([all, tags]: [Stack; 2]) -> Index {
        Index { all, tags, analyzer: Analyzer::default() }
    }

    /// Makes a tweet searchable. IDs may come in any order; one added twice is found once.
    pub fn add(&mut self, id: u64, author: &str, text: &str) {
        self.all.add(id, |buffer| self.analyzer.tweet(author, text, |probe| buffer.push(probe)));
        if let tags @ [_, ..] = &self.analyzer.tags[..] {
            self.tags.add(id, |buffer| tags.iter().for_each(|&tag| buffer.push(tag)));
        }
    }

    /// The bytes that the index holds.
    pub fn memory(&self) -> usize {
        self.all.memory() + self.tags.memory() + self.analyzer.memory()
    }

    pub(super) fn stacks(&self) -> [&Stack; 2] {
        [&self.all, &self.tags]
    }

    pub(super) fn stacks_mut(&mut self) -> [&mut Stack; 2] {
        [&mut self.all, &mut self.tags]
    }

    pub(super) fn stack_for(&self, query: &Query) -> &Stack {
        if query.needs_only_tags { &self.tags } else { &self.all }
    }
}
