//! SQLite's FTS5 in memory at its best for the newest 20: no stored text, one transaction, one
//! optimised segment, and row IDs that rise as tweet IDs fall, since it reads faster forwards.

use anyhow::Result;
use rusqlite::Connection;

use super::corpus::{Corpus, tag_mark};
use super::engine::{Cost, Engine, PAGE, Prepared, cpu_time};
use super::questions::Question;

const SET_UP: &str = "
    PRAGMA journal_mode = OFF;
    CREATE VIRTUAL TABLE tweets USING fts5(text, marks, content = '', columnsize = 0);
    INSERT INTO tweets(tweets, rank) VALUES ('hashsize', 64 * 1024 * 1024);
    BEGIN;";

pub struct Fts5 {
    database: Connection,
    cost: Cost,
}

impl Fts5 {
    pub fn build(corpus: &Corpus) -> Result<Fts5> {
        let database = Connection::open_in_memory()?;
        database.execute_batch(SET_UP)?;
        let rows = corpus.marked_rows();
        let ((), time) = cpu_time(|| {
            let mut insert =
                database.prepare("INSERT INTO tweets(rowid, text, marks) VALUES (?, ?, ?)")?;
            for (id, marks, text) in &rows {
                insert.execute((i64::MAX - i64::try_from(*id)?, text, marks))?;
            }
            Ok(database.execute_batch("COMMIT")?)
        })?;
        database.execute_batch("INSERT INTO tweets(tweets) VALUES ('optimize'); VACUUM;")?;
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let bytes: i64 = database.query_row(size, [], |row| row.get(0))?;
        Ok(Fts5 { database, cost: Cost { time, bytes: bytes.try_into()? } })
    }
}

impl Engine for Fts5 {
    fn name(&self) -> &'static str {
        "FTS5"
    }

    fn cost(&self) -> Cost {
        self.cost
    }

    fn prepare(&self, question: &Question) -> Result<Prepared<'_>> {
        let expression = match question {
            Question::Tag(tag) => tag_mark(tag),
            Question::Word(word) => word.clone(),
            Question::Both(a, b) => format!("{a} AND {b}"),
            Question::Phrase(a, b) => format!("{a} + {b}"),
        };
        let select =
            format!("SELECT rowid FROM tweets WHERE tweets MATCH ? ORDER BY rowid LIMIT {PAGE}");
        Ok(Box::new(move || {
            let mut statement = self.database.prepare_cached(&select)?;
            let ids = statement.query_map([&expression], |row| {
                row.get(0).map(|rowid: i64| i64::MAX.abs_diff(rowid))
            })?;
            Ok(ids.collect::<rusqlite::Result<_>>()?)
        }))
    }
}
