//! tantivy in RAM at its best for the newest 20: one segment whose documents run newest first, no
//! stored text, no scores, and no collector, so that a query stops at its twentieth hit.

use anyhow::Result;
use tantivy::columnar::Column;
use tantivy::directory::RamDirectory;
use tantivy::query::{BooleanQuery, EnableScoring, PhraseQuery, Query, TermQuery};
use tantivy::schema::{FAST, Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{DocSet, Index, Searcher, TERMINATED, TantivyDocument, Term};

use super::corpus::{Corpus, tag_mark};
use super::engine::{Cost, Engine, PAGE, Prepared, cpu_time};
use super::questions::Question;

/// Sizes the writer's table of terms.
const WRITER_BYTES: usize = 1 << 30;

pub struct Tantivy {
    searcher: Searcher,
    ids: Column<u64>,
    text: Field,
    marks: Field,
    cost: Cost,
}

impl Tantivy {
    pub fn build(corpus: &Corpus) -> Result<Tantivy> {
        let indexed = |tokenizer: &str, record: IndexRecordOption| {
            let indexing =
                TextFieldIndexing::default().set_tokenizer(tokenizer).set_fieldnorms(false);
            TextOptions::default().set_indexing_options(indexing.set_index_option(record))
        };
        let mut schema = Schema::builder();
        let id = schema.add_u64_field("id", FAST);
        let text = schema
            .add_text_field("text", indexed("default", IndexRecordOption::WithFreqsAndPositions));
        let marks = schema.add_text_field("marks", indexed("whitespace", IndexRecordOption::Basic));
        let rows = corpus.marked_rows();
        let directory = RamDirectory::create();
        let (index, time) = cpu_time(|| {
            let builder = Index::builder().schema(schema.build());
            let mut writer =
                builder.single_segment_index_writer(directory.clone(), WRITER_BYTES)?;
            for (tweet_id, tweet_marks, tweet_text) in &rows {
                let mut document = TantivyDocument::new();
                document.add_u64(id, *tweet_id);
                document.add_text(text, tweet_text);
                document.add_text(marks, tweet_marks);
                writer.add_document(document)?;
            }
            Ok(writer.finalize()?)
        })?;
        let searcher = index.reader()?.searcher();
        let ids = searcher.segment_reader(0).fast_fields().u64("id")?;
        Ok(Tantivy {
            searcher,
            ids,
            text,
            marks,
            cost: Cost { time, bytes: directory.total_mem_usage() },
        })
    }
}

impl Engine for Tantivy {
    fn name(&self) -> &'static str {
        "tantivy"
    }

    fn cost(&self) -> Cost {
        self.cost
    }

    fn prepare(&self, question: &Question) -> Result<Prepared<'_>> {
        let word = |word: &str| Term::from_field_text(self.text, word);
        let only = |term: Term| -> Box<dyn Query> {
            Box::new(TermQuery::new(term, IndexRecordOption::Basic))
        };
        let query: Box<dyn Query> = match question {
            Question::Tag(tag) => only(Term::from_field_text(self.marks, &tag_mark(tag))),
            Question::Word(a) => only(word(a)),
            Question::Both(a, b) => {
                Box::new(BooleanQuery::intersection(vec![only(word(a)), only(word(b))]))
            }
            Question::Phrase(a, b) => Box::new(PhraseQuery::new(vec![word(a), word(b)])),
        };
        let weight = query.weight(EnableScoring::disabled_from_searcher(&self.searcher))?;
        Ok(Box::new(move || {
            let mut hits = weight.scorer(self.searcher.segment_reader(0), 1.0)?;
            let mut ids = Vec::with_capacity(PAGE);
            while hits.doc() != TERMINATED {
                ids.push(self.ids.values.get_val(hits.doc()));
                if ids.len() == PAGE {
                    break;
                }
                hits.advance();
            }
            Ok(ids)
        }))
    }
}
