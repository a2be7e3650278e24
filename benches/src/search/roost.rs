//! roostdb's index, fed as a shard feeds it.

use std::time::Duration;

use anyhow::Result;
use roostdb::store::search::{Budget, Index, Query, Window};

use super::corpus::Corpus;
use super::engine::{Cost, Engine, PAGE, Prepared, cpu_time};
use super::peers::micros;
use super::questions::Question;
use crate::report::{Figure, Report};

pub struct Roost<'a> {
    corpus: &'a Corpus,
    index: Index,
    time: Duration,
}

impl<'a> Roost<'a> {
    pub fn build(corpus: &'a Corpus) -> Result<Roost<'a>> {
        let rows = corpus.rows();
        let mut index = Index::default();
        let ((), time) = cpu_time(|| {
            // A node merges in the background. Here that is part of the time.
            for some in rows.chunks(1000) {
                some.iter().for_each(|&(id, author, text)| index.add(id, author, text));
                index.merge_all();
            }
            Ok(())
        })?;
        Ok(Roost { corpus, index, time })
    }

    /// Indexes again, since reading the clock around every tweet would spoil the mean.
    pub fn report_pauses(&self, report: &mut Report) -> Result<()> {
        let mut index = Index::default();
        let mut longest = Duration::ZERO;
        for (id, author, text) in self.corpus.rows() {
            let ((), time) = cpu_time(|| {
                index.add(id, author, text);
                Ok(())
            })?;
            longest = longest.max(time);
            index.merge_all();
        }
        let (frozen, freezing) = cpu_time(|| Ok(index.freeze()))?;
        let mut saved = Vec::new();
        frozen.write(&mut saved)?;
        let (_, loading) = cpu_time(|| Ok(Index::read(&mut saved.as_slice())?))?;
        for (name, time) in [
            ("Longest add, page faults included", longest),
            ("Freezing the index", freezing),
            ("Loading the index", loading),
        ] {
            report.figure(Figure::new(name, micros(time) / 1e3, " ms"));
        }
        Ok(())
    }
}

impl Engine for Roost<'_> {
    fn name(&self) -> &'static str {
        "roostdb"
    }

    fn cost(&self) -> Cost {
        Cost { time: self.time, bytes: self.index.memory() }
    }

    fn prepare(&self, question: &Question) -> Result<Prepared<'_>> {
        let query = Query::parse(&question.typed())?;
        Ok(Box::new(move || {
            Ok(self.index.search(
                &query,
                Window::newest(PAGE),
                self.corpus,
                &mut Budget::default(),
            )?)
        }))
    }
}
