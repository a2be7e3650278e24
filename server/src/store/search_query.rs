//! A search of one shard, as a query that a peer can run.

use std::sync::{Arc, OnceLock};

use roostdb_protocol::{Code, Error, Id, Window};
use serde::{Deserialize, Serialize};

use super::{
    Shard,
    query::{AnyQuery, Query},
    search::{self, Budget, QueryError},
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

    fn steps(&self) -> impl FnMut(&Shard) -> Option<Self::Answer> + Send {
        let Window { lowest: Id(lowest), highest: Id(highest), count, oldest } = self.window;
        let window = search::Window { lowest, highest, count, oldest };
        let mut search = self.parsed().map(|query| search::Search::new(query, window));
        let mut budget = Budget::default();
        move |shard| {
            let step = search.as_mut().map_err(|error| error.clone()).and_then(|search| {
                search
                    .step(&shard.index, shard, &mut budget)
                    .map_err(|over| Code::Limit.because(over.to_string()))
            });
            step.transpose().map(|ids| Ok(ids?.into_iter().map(Id).collect()))
        }
    }

    fn for_peer(&self) -> AnyQuery<'_> {
        AnyQuery::Search(self.clone())
    }
}
