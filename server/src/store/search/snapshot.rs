//! Saves an index as the bytes of its runs, and loads it without reading a tweet.
//!
//! ```text
//! index   the stack of all keys, then that of tags
//! stack   the number of runs, each run, then a part: the IDs of the deleted tweets among them
//! run     level, tweets, keys, then four parts: ID headers, ID gaps, directory, entries
//! part    its length, then its bytes
//! ```
//!
//! Numbers are little-endian u64. Loading checks lengths and offsets, but leaves the postings to
//! the checksum of the enclosing file. Two indexes of the same tweets may differ in their bytes.

use std::io::{self, Read, Write};
use std::sync::Arc;

use super::buffer::Buffer;
use super::ids::Ids;
use super::index::Index;
use super::keys::FOLLOWER_BITS;
use super::limits::{MAX_PART_BYTES, Shape, TOP_LEVEL};
use super::postings::Doc;
use super::run::Run;
use super::spill::SPILL_LEVEL;
use super::stack::Stack;

const MAX_RUN_TWEETS: usize = (Doc::MAX >> (FOLLOWER_BITS + 1)) as usize;

/// An index as it was at one moment, to be written while the original moves on.
pub struct Frozen([FrozenStack; 2]);

struct FrozenStack {
    runs: Arc<[Arc<Run>]>,
    buffers: Vec<Arc<Buffer>>,
    removed: Vec<u64>,
}

impl Frozen {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for FrozenStack { runs, buffers, removed } in &self.0 {
            let latest = Vec::from_iter(buffers.iter().filter_map(|buffer| buffer.seal()));
            write_number(out, runs.len() + latest.len())?;
            for run in runs.iter().map(Arc::as_ref).chain(&latest) {
                for number in [run.level.into(), run.ids.len, run.keys] {
                    write_number(out, number)?;
                }
                run.parts().into_iter().try_for_each(|part| write_part(out, part))?;
            }
            write_part(out, &Vec::from_iter(removed.iter().flat_map(|id| id.to_le_bytes())))?;
        }
        Ok(())
    }
}

impl Index {
    /// Shares all but the open buffers, which are about a megabyte each at most.
    pub fn freeze(&self) -> Frozen {
        Frozen(self.stacks().map(|stack| FrozenStack {
            runs: Arc::clone(&stack.runs),
            buffers: stack.full.iter().cloned().chain([stack.buffer.clone().into()]).collect(),
            removed: stack.removed.iter().chain(&stack.purging).copied().collect(),
        }))
    }

    /// Reads exactly what [`Frozen::write`] wrote.
    pub fn read(input: &mut impl Read) -> io::Result<Index> {
        Index::read_within(input, usize::MAX, &|_| Err(io::Error::other("nothing is spilled")))
    }

    /// The same, and spills the large runs that come after the first `resident_bytes`.
    pub fn read_within(
        input: &mut impl Read,
        mut resident_bytes: usize,
        spill: &dyn Fn(&[u8]) -> io::Result<bytes::Bytes>,
    ) -> io::Result<Index> {
        let mut read_stack = |shape: Shape| {
            let mut runs = Vec::new();
            for _ in 0..read_number(input, usize::MAX)? {
                let mut run = read_run(input)?;
                resident_bytes = resident_bytes.saturating_sub(run.memory());
                if resident_bytes == 0 && run.level >= SPILL_LEVEL {
                    (run.entries, run.is_spilled) = (spill(&run.entries)?, true);
                }
                runs.push(Arc::new(run));
            }
            let (mut stack, removed) = (Stack::new(shape, runs), read_part(input)?);
            stack.removed.extend(removed.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id)));
            io::Result::Ok(stack)
        };
        Ok(Index::new([read_stack(Shape::default())?, read_stack(Shape::for_tags())?]))
    }
}

fn write_number(out: &mut impl Write, number: usize) -> io::Result<()> {
    out.write_all(&(number as u64).to_le_bytes())
}

fn write_part(out: &mut impl Write, part: &[u8]) -> io::Result<()> {
    write_number(out, part.len())?;
    out.write_all(part)
}

fn read_run(input: &mut impl Read) -> io::Result<Run> {
    let level = read_number(input, TOP_LEVEL.into())? as u8;
    let len = read_number(input, MAX_RUN_TWEETS)?;
    let keys = read_number(input, MAX_PART_BYTES)?;
    let ids = Ids { len, headers: read_part(input)?, gaps: read_part(input)? };
    if !ids.is_sound() {
        return Err(damaged("a run's IDs do not fit their blocks"));
    }
    let run = Run::new(level, keys, ids, read_part(input)?, read_part(input)?.into());
    if run.is_sound() {
        Ok(run)
    } else {
        Err(damaged("a run's directory does not fit its entries"))
    }
}

fn read_number(input: &mut impl Read, most: usize) -> io::Result<usize> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes)?;
    let number = usize::try_from(u64::from_le_bytes(bytes)).ok();
    number.filter(|&number| number <= most).ok_or_else(|| damaged("a count is out of range"))
}

fn read_part(input: &mut impl Read) -> io::Result<Vec<u8>> {
    /// Above the usual largest part. Past it, memory is taken only as bytes arrive.
    const TRUSTED_BYTES: usize = 96 << 20;
    let len = read_number(input, MAX_PART_BYTES)?;
    let mut part = Vec::with_capacity(len.min(TRUSTED_BYTES));
    if input.take(len as u64).read_to_end(&mut part)? < len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    part.shrink_to_fit();
    Ok(part)
}

fn damaged(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the search index is damaged: {cause}"))
}
