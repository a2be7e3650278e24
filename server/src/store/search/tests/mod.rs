mod cases;
mod public_data;
mod random;
mod reference;

use std::collections::BTreeMap;

use super::limits::Shape;
use super::stack::Stack;
use super::{Budget, Index, MERGE_LEVELS, Merge, Query, Tweets, Window};

/// An index with its tweets.
#[derive(Default)]
struct Shard {
    index: Index,
    tweets: BTreeMap<u64, (String, String)>,
    /// Begun at the last add and finished at the next, whatever has happened in between.
    merges: Vec<Merge>,
}

impl Tweets for Shard {
    fn get(&self, id: u64) -> Option<(&str, &str)> {
        self.tweets.get(&id).map(|(author, text)| (author.as_str(), text.as_str()))
    }

    fn has(&self, id: u64) -> bool {
        self.tweets.contains_key(&id)
    }
}

impl Shard {
    /// Seals after `buffer_tweets`.
    fn tiny(buffer_tweets: usize, fan_in: usize) -> Shard {
        let shape = Shape { buffer_tweets, fan_in, ..Shape::default() };
        Shard {
            index: Index::new([(); 2].map(|()| Stack::new(shape, Vec::new()))),
            ..Shard::default()
        }
    }

    fn add(&mut self, id: u64, author: &str, text: &str) {
        self.index.add(id, author, text);
        self.merges.drain(..).for_each(|merge| self.index.finish_merge(&mut merge.run(&mut || ())));
        self.merges.extend(MERGE_LEVELS.filter_map(|level| self.index.next_merge(level)));
        self.tweets.insert(id, (author.to_owned(), text.to_owned()));
    }

    fn delete(&mut self, id: u64) {
        self.tweets.remove(&id).inspect(|(_, text)| self.index.remove(id, text));
    }

    fn purge(&mut self) {
        self.index.begin_purges();
        while let Some(purge) = self.index.next_purge() {
            self.index.finish_purge(purge.run(&|bytes| Ok(bytes.to_vec().into())).unwrap());
        }
        assert!(!self.index.has_removed());
        for run in self.index.stacks().into_iter().flat_map(|stack| stack.runs.iter()) {
            assert!((0..run.ids.len as u32).all(|doc| self.has(run.ids.get(doc))));
        }
    }

    fn search(&self, query: &str, window: Window) -> Vec<u64> {
        let parsed = Query::parse(query).unwrap_or_else(|error| panic!("{query}: {error}"));
        self.index.search(&parsed, window, self, &mut Budget::default()).unwrap()
    }

    fn saved(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.index.freeze().write(&mut bytes).unwrap();
        bytes
    }

    fn restart(&mut self) {
        let shapes = (self.index.all.shape, self.index.tags.shape);
        let saved = self.saved();
        let mut unread = saved.as_slice();
        self.index = Index::read(&mut unread).unwrap();
        (self.index.all.shape, self.index.tags.shape) = shapes;
        assert!(unread.is_empty());
    }
}
