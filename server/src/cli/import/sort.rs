//! Groups edges by their owner, each group in the order of time, in constant memory: sorted runs go
//! to a nameless temporary file, and are then merged.
//!
//! ```text
//! edge   time: 8 | row: 8 | the owner's length: 1 | the member's length: 1 | owner | member
//! ```

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::Context;
use xxhash_rust::xxh3::xxh3_128;

/// Some 250,000 edges, whose keys take as much again.
pub const RUN_BYTES: usize = 8 << 20;
/// The merge holds this much of each run: 64 MB for a billion edges.
const READ_BYTES: usize = 16 << 10;
const HEADER_BYTES: usize = 18;
const MAX_EDGE_BYTES: usize = HEADER_BYTES + 2 * u8::MAX as usize;
const NO_ROOM: &str = "cannot sort in the temporary directory: see TMPDIR";

/// Its names have at most 255 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge<'a> {
    pub owner: &'a str,
    pub member: &'a str,
    pub time_ms: u64,
    /// Its place in the file, which orders edges of the same time.
    pub row: u64,
}

/// A hash of the owner that is too long to collide, then the time and the row.
type Key = (u128, u128);

fn key(edge: &[u8]) -> Key {
    let owner = &edge[HEADER_BYTES..][..edge[HEADER_BYTES - 2].into()];
    (xxh3_128(owner), u128::from_be_bytes(*edge.first_chunk().expect("it has a header")))
}

/// The edge that `bytes` start with.
fn first(bytes: &[u8]) -> &[u8] {
    let names = usize::from(bytes[HEADER_BYTES - 2]) + usize::from(bytes[HEADER_BYTES - 1]);
    &bytes[..HEADER_BYTES + names]
}

fn decode(edge: &[u8], (_, when): Key) -> anyhow::Result<Edge<'_>> {
    let names = str::from_utf8(&edge[HEADER_BYTES..])?;
    let (owner, member) = names.split_at(edge[HEADER_BYTES - 2].into());
    Ok(Edge { owner, member, time_ms: (when >> 64) as u64, row: when as u64 })
}

pub struct Sorter {
    run_bytes: usize,
    open: OpenRun,
    /// Sorts and writes the run before the open one, and gives its memory back.
    sealing: Option<JoinHandle<io::Result<OpenRun>>>,
    file: Arc<File>,
    runs: Vec<Range<u64>>,
}

#[derive(Default)]
struct OpenRun {
    edges: Vec<u8>,
    /// Each with its edge's offset.
    keys: Vec<(Key, usize)>,
}

impl OpenRun {
    fn write(mut self, file: &File) -> io::Result<Self> {
        self.keys.sort_unstable_by_key(|&(key, _)| key);
        let mut out = BufWriter::with_capacity(16 * READ_BYTES, file);
        self.keys.drain(..).try_for_each(|(_, at)| out.write_all(first(&self.edges[at..])))?;
        self.edges.clear();
        out.flush().map(|()| self)
    }
}

impl Sorter {
    pub fn new(run_bytes: usize) -> anyhow::Result<Self> {
        let file = tempfile::tempfile().context(NO_ROOM)?.into();
        Ok(Self { run_bytes, open: OpenRun::default(), sealing: None, file, runs: Vec::new() })
    }

    pub fn push(&mut self, Edge { owner, member, time_ms, row }: Edge<'_>) -> anyhow::Result<()> {
        if self.open.edges.len() + MAX_EDGE_BYTES > self.run_bytes {
            self.seal()?;
        }
        let OpenRun { edges, keys } = &mut self.open;
        let start = edges.len();
        edges.extend([time_ms, row].map(u64::to_be_bytes).as_flattened());
        edges.extend([owner.len() as u8, member.len() as u8]);
        edges.extend_from_slice(owner.as_bytes());
        edges.extend_from_slice(member.as_bytes());
        keys.push((key(&edges[start..]), start));
        Ok(())
    }

    fn seal(&mut self) -> anyhow::Result<()> {
        let (spare, file) = (self.finish_sealing()?, self.file.clone());
        let full = std::mem::replace(&mut self.open, spare);
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + full.edges.len() as u64);
        self.sealing = Some(thread::spawn(move || full.write(&file)));
        Ok(())
    }

    fn finish_sealing(&mut self) -> anyhow::Result<OpenRun> {
        let Some(sealing) = self.sealing.take() else { return Ok(OpenRun::default()) };
        sealing.join().expect("sorting does not panic").context(NO_ROOM)
    }

    pub fn drain(
        mut self,
        mut each: impl FnMut(Edge<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.seal()?;
        drop((self.finish_sealing()?, self.open));
        let run = |unread| Run { file: &self.file, unread, bytes: Vec::new(), used: 0 };
        let mut runs: Vec<Run<'_>> = self.runs.into_iter().map(run).collect();
        let mut heads = BinaryHeap::new();
        for (nth, run) in runs.iter_mut().enumerate() {
            heads.extend(run.peek()?.map(|key| Reverse((key, nth))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, nth)) = *head;
            each(decode(runs[nth].take(), key)?)?;
            match runs[nth].peek()? {
                Some(next) => *head = Reverse((next, nth)),
                None => _ = PeekMut::pop(head),
            }
        }
        Ok(())
    }
}

struct Run<'a> {
    file: &'a File,
    unread: Range<u64>,
    bytes: Vec<u8>,
    used: usize,
}

impl Run<'_> {
    /// Reads the next edge in, if there is one.
    fn peek(&mut self) -> io::Result<Option<Key>> {
        if self.bytes.len() - self.used < MAX_EDGE_BYTES && !self.unread.is_empty() {
            self.bytes.drain(..std::mem::take(&mut self.used));
            let kept = self.bytes.len();
            let more = (self.unread.end - self.unread.start).min((READ_BYTES - kept) as u64);
            self.bytes.resize(kept + more as usize, 0);
            self.file.read_exact_at(&mut self.bytes[kept..], self.unread.start)?;
            self.unread.start += more;
        }
        Ok((self.used < self.bytes.len()).then(|| key(&self.bytes[self.used..])))
    }

    fn take(&mut self) -> &[u8] {
        let edge = first(&self.bytes[self.used..]);
        self.used += edge.len();
        edge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_merge_by_owner_then_time_and_then_row() {
        let names: Vec<String> = (0..128).map(|len| "é".repeat(len) + "x").collect();
        let edge = |row: u64| Edge {
            owner: &names[row as usize % 5 * 31],
            member: &names[row as usize % 128],
            time_ms: row * 7 % 13,
            row,
        };
        let mut sorter = Sorter::new(3 * READ_BYTES).unwrap();
        (0..2000).for_each(|row| sorter.push(edge(row)).unwrap());
        assert!(sorter.runs.len() > 5);
        let mut sorted = Vec::new();
        let drained = sorter.drain(|seen| {
            sorted.push(edge(seen.row));
            assert_eq!(seen, edge(seen.row));
            Ok(())
        });
        let groups = Vec::from_iter(sorted.chunk_by(|a, b| a.owner == b.owner));
        assert!(drained.is_ok() && groups.len() == 5 && sorted.len() == 2000);
        for group in groups {
            assert!(group.is_sorted_by(|a, b| (a.time_ms, a.row) < (b.time_ms, b.row)));
        }
    }
}
