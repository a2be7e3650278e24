//! Parses a query into clauses that must all hold, each a list of terms of which one must.
//!
//! ```text
//! query  = clause {clause}
//! clause = term {"OR" term}
//! term   = ["-"] (word | '"' phrase '"' | "#" tag | "@" name | "from:" user | 'from:"' user '"')
//! ```

use thiserror::Error;

use super::keys::{Analyzer, Field, Key, Probe};
use super::limits::{MAX_PROBES_PER_TERM, MAX_QUERY_BYTES, MAX_QUERY_TERMS, MAX_QUERY_WORDS};
use super::matcher::{Matcher, Phrase, Term, Test};
use super::text::{AT_SIGNS, HASH_SIGNS, fold, is_name_char, is_tag_char, words};

/// Keyboards and languages disagree on which quote opens, so any of these opens and any closes.
const QUOTES: [char; 10] = ['"', '“', '”', '„', '‟', '＂', '«', '»', '「', '」'];
const MINUS_SIGNS: [char; 3] = ['-', '－', '−'];
const AUTHOR_PREFIX: &str = "from:";

/// A parsed query, good for any number of searches on any shard.
#[derive(Clone, Debug)]
pub struct Query {
    pub(super) matcher: Matcher,
    /// What the index can check: for each clause without a negation, the probes of each term.
    pub(super) filter: Vec<Vec<Vec<Probe>>>,
    /// Whatever passes the filter matches, so no tweet need be read.
    pub(super) is_exact: bool,
    /// The key, if the query is exact and has just one.
    pub(super) sole_key: Option<Key>,
    /// The filter has only hashtags.
    pub(super) needs_only_tags: bool,
}

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum QueryError {
    /// The query makes no sense: `ERR`.
    #[error("{0}")]
    Invalid(&'static str),
    /// The query is past a limit: `LIMIT`.
    #[error("the query has more than {limit} {unit}; shorten it or split it into several")]
    TooLarge { limit: usize, unit: &'static str },
}

const EMPTY: QueryError = QueryError::Invalid(
    "the query is empty or only punctuation; give a word, a \"phrase\", #tag, @name or from:user",
);
const EMPTY_TAG: QueryError =
    QueryError::Invalid("the tag is empty; give one such as rust or #rust");
const EMPTY_AUTHOR: QueryError =
    QueryError::Invalid("from: names no user; write from:alice, with no space");
const OPEN_QUOTE: QueryError =
    QueryError::Invalid("a quote is left open; close the phrase or remove the quote");
const LONE_OR: QueryError = QueryError::Invalid(
    "OR needs a term on each side; add one, or write or in lower case to search for the word",
);
const ONLY_NEGATION: QueryError = QueryError::Invalid(
    "negation alone would match almost every tweet; add a term that tweets must have",
);

impl Query {
    pub fn parse(query: &str) -> Result<Query, QueryError> {
        at_most(query.len(), MAX_QUERY_BYTES, "bytes")?;
        let mut builder = Builder::default();
        let mut after_or = false;
        let mut rest = query.trim_start();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = next_piece(rest)?;
            rest = rest.trim_start();
            match piece {
                Piece::Or if after_or || builder.clauses.is_empty() => return Err(LONE_OR),
                Piece::Or => after_or = true,
                Piece::Term { negated, field, text } => {
                    after_or &= !builder.push(field, text, negated, after_or)?;
                }
            }
        }
        if after_or { Err(LONE_OR) } else { builder.finish() }
    }

    /// The tweets with one hashtag, whose `#` is optional.
    pub fn tag(tag: &str) -> Result<Query, QueryError> {
        at_most(tag.len(), MAX_QUERY_BYTES, "bytes")?;
        let tag = tag.strip_prefix(HASH_SIGNS).unwrap_or(tag);
        let mut builder = Builder::default();
        if builder.push(Some(Field::Tag), tag, false, false)? {
            builder.finish()
        } else {
            Err(EMPTY_TAG)
        }
    }
}

fn at_most(count: usize, limit: usize, unit: &'static str) -> Result<(), QueryError> {
    if count > limit { Err(QueryError::TooLarge { limit, unit }) } else { Ok(()) }
}

enum Piece<'a> {
    Or,
    /// With no field, `text` is a word or a phrase.
    Term {
        negated: bool,
        field: Option<Field>,
        text: &'a str,
    },
}

/// Takes at least one character off `query`, which does not start with a space.
fn next_piece(query: &str) -> Result<(Piece<'_>, &str), QueryError> {
    let body = query.strip_prefix(MINUS_SIGNS).unwrap_or(query);
    let negated = body.len() < query.len();
    let term = |field, text| Piece::Term { negated, field, text };
    if let Some((prefix, user)) = body.split_at_checked(AUTHOR_PREFIX.len())
        && prefix.eq_ignore_ascii_case(AUTHOR_PREFIX)
    {
        let (user, rest) = quoted(user)?.unwrap_or_else(|| split_before(user, char::is_whitespace));
        return if user.is_empty() {
            Err(EMPTY_AUTHOR)
        } else {
            Ok((term(Some(Field::Author), user), rest))
        };
    }
    if let Some((phrase, rest)) = quoted(body)? {
        return Ok((term(None, phrase), rest));
    }
    let (text, rest) = split_before(body, |c| c.is_whitespace() || QUOTES.contains(&c));
    let piece = if let Some(tag) = text
        .strip_prefix(HASH_SIGNS)
        .filter(|tag| !tag.starts_with(['\u{FE0F}', super::text::KEYCAP]))
    {
        term(Some(Field::Tag), tag.trim_end_matches(|c| !is_tag_char(c)))
    } else if let Some(name) = text.strip_prefix(AT_SIGNS) {
        term(
            Some(Field::Mention),
            name.trim_end_matches(|c: char| !is_name_char(c) && !c.is_alphanumeric()),
        )
    } else if text == "OR" && !negated {
        Piece::Or
    } else {
        term(None, text)
    };
    Ok((piece, rest))
}

/// What is inside the quotes that open `text`, and what comes after them.
fn quoted(text: &str) -> Result<Option<(&str, &str)>, QueryError> {
    text.strip_prefix(QUOTES).map(|inside| inside.split_once(QUOTES).ok_or(OPEN_QUOTE)).transpose()
}

fn split_before(text: &str, ends: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

#[derive(Default)]
struct Builder {
    clauses: Vec<Vec<(Term, Vec<Probe>)>>,
    analyzer: Analyzer,
    terms: usize,
    words: usize,
}

impl Builder {
    /// Adds a term to the last clause or to a new one. False if it is only punctuation.
    fn push(
        &mut self,
        field: Option<Field>,
        text: &str,
        negated: bool,
        same_clause: bool,
    ) -> Result<bool, QueryError> {
        let mut folded = String::new();
        fold(text, &mut folded);
        let mut probes = Vec::new();
        let test = if let Some(field) = field {
            let value = if field == Field::Author { text.to_owned() } else { folded };
            probes.extend((!value.is_empty()).then(|| field.probe(&value)));
            Test::Field(field, value)
        } else {
            let first_word = self.words;
            self.words += words(&folded).count();
            at_most(
                self.words,
                MAX_QUERY_WORDS,
                "words, or characters of a script without spaces",
            )?;
            self.analyzer.phrase(text, |probe| {
                if !probes.contains(&probe) {
                    probes.push(probe);
                }
            });
            Test::Phrase(Box::new(Phrase::new(&folded, first_word)))
        };
        if probes.is_empty() {
            return Ok(false);
        }
        self.terms += 1;
        at_most(self.terms, MAX_QUERY_TERMS, "terms")?;
        let spread = probes.iter().copied().step_by(probes.len().div_ceil(MAX_PROBES_PER_TERM));
        let term = (Term { negated, test }, spread.collect());
        match self.clauses.last_mut() {
            Some(clause) if same_clause => clause.push(term),
            _ => self.clauses.push(vec![term]),
        }
        Ok(true)
    }

    fn finish(self) -> Result<Query, QueryError> {
        let mut filter = Vec::new();
        let mut clauses = Vec::new();
        let (mut is_exact, mut needs_only_tags) = (true, true);
        for clause in self.clauses {
            let (terms, probes): (Vec<Term>, Vec<Vec<Probe>>) = clause.into_iter().unzip();
            // Hashes collide, so the index can vouch for a word's absence but not always for its presence.
            let is_filtered = terms.iter().all(|term| !term.negated);
            is_exact &= is_filtered
                && probes.iter().all(|probes| matches!(probes[..], [probe] if probe.is_exact()));
            if is_filtered {
                needs_only_tags &=
                    terms.iter().all(|term| matches!(term.test, Test::Field(Field::Tag, _)));
                filter.push(probes);
            }
            clauses.push(terms);
        }
        let mut probes = filter.iter().flatten().flatten();
        let sole_key =
            probes.next().filter(|_| is_exact && probes.next().is_none()).map(|probe| probe.key);
        match (clauses.is_empty(), filter.is_empty()) {
            (true, _) => Err(EMPTY),
            (_, true) => Err(ONLY_NEGATION),
            _ => Ok(Query {
                matcher: Matcher::new(clauses),
                filter,
                is_exact,
                sole_key,
                needs_only_tags,
            }),
        }
    }
}
