//! Work that changes where a replica keeps its data, and nothing of what the data is. Each replica
//! does it by itself. A [`Chore`] is chosen under the read lock, done with no lock, and put in place
//! under the write lock.

use std::{io, sync::Arc};

use bytes::Bytes;

use super::{
    Segment, Shard,
    search::{Merge, Purge, Spillable},
    segment::{Move, OpenSegment, Spill},
};

pub enum Chore {
    SpillSegment(usize, Arc<Segment>),
    SpillRun(Spillable),
    /// With the offsets of its deleted tweets.
    Compact(usize, Arc<Segment>, Vec<usize>),
    Purge(Box<Purge>),
    Merge(Box<Merge>),
}

pub enum Done {
    Segment { number: usize, old: Arc<Segment>, new: Segment, moves: Option<Vec<Move>> },
    Run(Spillable, Bytes),
    Purge(Box<Purge>),
    Merge(Box<Merge>),
}

impl Chore {
    /// It blocks. A merge of runs calls `pause` often.
    pub fn run(self, spill: Spill<'_>, pause: &mut dyn FnMut()) -> io::Result<Done> {
        Ok(match self {
            Self::SpillSegment(number, old) => {
                Done::Segment { number, new: old.spilled(spill)?, old, moves: None }
            }
            Self::SpillRun(run) => {
                let postings = spill(run.postings())?;
                Done::Run(run, postings)
            }
            Self::Purge(purge) => Done::Purge(purge.run(spill)?.into()),
            Self::Merge(merge) => Done::Merge(merge.run(pause).into()),
            Self::Compact(number, old, dead) => {
                old.check(0..old.bytes().len())?;
                let (kept, moves) = OpenSegment::compacted(old.bytes(), dead);
                let new = if old.is_spilled() && !moves.is_empty() {
                    kept.seal().spilled(spill)?
                } else {
                    kept.seal()
                };
                Done::Segment { number, old, new, moves: Some(moves) }
            }
        })
    }
}

impl Shard {
    /// What should leave RAM next: the oldest tweets, or the oldest part of the search index if that
    /// has come to outweigh them.
    pub fn next_to_spill(&self) -> Option<Chore> {
        let segment = self
            .tweets
            .oldest_resident()
            .map(|(number, segment)| Chore::SpillSegment(number, segment));
        let run = || self.index.spillable().map(Chore::SpillRun);
        if self.index.spillable_bytes() > self.tweets.spillable_bytes() / 2 {
            run()
        } else {
            segment.or_else(run)
        }
    }

    /// The first sealed segment from `number` on that holds deleted tweets.
    pub fn next_to_compact(&self, number: usize) -> Option<(usize, Chore)> {
        let (number, segment, dead) = self.tweets.next_with_dead(number)?;
        Some((number, Chore::Compact(number, segment, dead)))
    }

    /// A part of the search index that holds tweets deleted before [`Self::begin_scrub`].
    pub fn next_to_purge(&self) -> Option<Chore> {
        self.index.next_purge().map(|purge| Chore::Purge(purge.into()))
    }

    pub fn index_parts(&self) -> [usize; 2] {
        self.index.parts()
    }

    pub fn next_to_merge(&self, level: u8) -> Option<Chore> {
        self.index.next_merge(level).map(|merge| Chore::Merge(merge.into()))
    }

    /// Deals with the open segment and the index's buffers, which may be sealed at any moment.
    pub fn begin_scrub(&mut self) {
        self.tweets.compact_open();
        self.index.begin_purges();
    }

    /// Does nothing if the shard has moved on from what the chore began with. It gives a spent merge
    /// back, to be dropped outside the lock.
    pub fn finish(&mut self, done: Done) -> Option<Box<Merge>> {
        match done {
            Done::Segment { number, old, new, moves } => {
                self.tweets.replace(number, &old, new, moves)
            }
            Done::Purge(purge) => self.index.finish_purge(*purge),
            Done::Merge(mut merge) => {
                self.index.finish_merge(&mut merge);
                return Some(merge);
            }
            Done::Run(run, postings) => self.index.replace(&run, postings),
        }
        None
    }
}
