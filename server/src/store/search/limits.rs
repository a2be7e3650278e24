//! The bounds on a query, on a search and on the pauses that indexing may cause.

/// The longest query, in bytes: over 300 characters in any script.
pub const MAX_QUERY_BYTES: usize = 1024;
/// The most words, phrases, tags, mentions and authors in a query.
pub const MAX_QUERY_TERMS: usize = 32;
/// The most words in a query, phrases included; a character of a script without spaces counts as
/// a word. The matcher has one bit for each.
pub const MAX_QUERY_WORDS: usize = u128::BITS as usize;
/// More lists than this narrow a long phrase by less than it costs to find them.
pub const MAX_PROBES_PER_TERM: usize = 8;

/// Search work is counted, not timed, in units of roughly a nanosecond. This much makes a step.
pub const STEP_WORK: u64 = 100_000;
/// The work of a whole search: enough to intersect the commonest words of ten million tweets
/// several times over, or to read and reject about a million tweets.
pub const SEARCH_WORK: u64 = 400_000_000;

/// When the index seals and merges. Tests shrink it.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The buffer is full at this many postings. Sealing it takes a millisecond or two.
    pub buffer_postings: usize,
    /// Or at this many tweets: a search may have to go through all of them without a pause.
    pub buffer_tweets: usize,
    /// How many runs of one level merge into a run of the next.
    pub fan_in: usize,
}

impl Default for Shape {
    fn default() -> Shape {
        Shape { buffer_postings: 48 << 10, buffer_tweets: 4096, fan_in: MAX_FAN_IN }
    }
}

impl Shape {
    /// A tweet has a tag or two, and a search of the buffer takes a few steps for each.
    pub fn for_tags() -> Shape {
        Shape { buffer_tweets: 16 << 10, ..Shape::default() }
    }
}

/// Past this many that wait to be sealed, the next `add` seals one itself.
pub const MAX_FULL_BUFFERS: usize = 3;
pub const MAX_FAN_IN: usize = 8;
/// Runs of this level, some 50 MB, merge no further: that bounds the memory a merge doubles.
pub const TOP_LEVEL: u8 = 3;
/// No part of a run comes near this size, even if every tweet is of the largest size.
pub const MAX_PART_BYTES: usize = 1 << 30;
