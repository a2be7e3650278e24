//! A search of one shard, as a query that a peer can run.

use std::sync::{Arc, OnceLock};

use roostdb_protocol::{Code, Error, Id, Window};
use serde::{Deserialize, Serialize};

use super::{
    DiskRead, Shard,
    query::{AnyQuery, Query, Step},
    search::{self, Budget, QueryError, Wanted},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Search<'a> {
    text: &'a str,
    is_tag: bool,
    window: Window,
    /// Shared by the copies that go to this node's shards.
    #[serde(skip)]
    parsed: Arc<OnceLock<Result<search::Query, Error>>>,
}

impl<'a> Search<'a> {
    pub fn new(text: &'a str, is_tag: bool, window: Window) -> Result<Self, Error> {
        let search = Self { text, is_tag, window, parsed: Arc::default() };
        search.parsed()?;
        Ok(search)
    }

    fn parsed(&self) -> Result<&search::Query, Error> {
        let parse = if self.is_tag { search::Query::tag } else { search::Query::parse };
        let refusal = |error: QueryError| match error {
            QueryError::Invalid(cause) => Code::Err.because(cause),
            QueryError::TooLarge { .. } => Code::Limit.because(error.to_string()),
        };
        self.parsed.get_or_init(|| parse(self.text).map_err(refusal)).as_ref().map_err(Error::clone)
    }
}

impl Query for Search<'_> {
    type Answer = Result<Vec<Id>, Error>;

    fn steps(&self) -> impl FnMut(&Shard) -> Step<Self::Answer> + Send {
        let Window { lowest: Id(lowest), highest: Id(highest), count, oldest } = self.window;
        let window = search::Window { lowest, highest, count, oldest };
        let mut search = self.parsed().map(|query| search::Search::new(query, window));
        let mut budget = Budget::default();
        move |shard| {
            let search = match &mut search {
                Ok(search) => search,
                Err(error) => return Step::Done(Err(error.clone())),
            };
            match search.step(&shard.index, shard, &mut budget) {
                Ok(Some(ids)) => Step::Done(Ok(ids.into_iter().map(Id).collect())),
                Err(over) => Step::Done(Err(Code::Limit.because(over.to_string()))),
                Ok(None) => {
                    let read = search.wanted().and_then(|wanted| match wanted {
                        Wanted::Tweets(ids) => {
                            shard.disk_read(&Vec::from_iter(ids.into_iter().map(Id)))
                        }
                        Wanted::Lists(lists) => Some(DiskRead::Lists(lists)),
                    });
                    read.map_or(Step::Pause, Step::Read)
                }
            }
        }
    }

    fn for_peer(&self) -> AnyQuery<'_> {
        AnyQuery::Search(self.clone())
    }
}
