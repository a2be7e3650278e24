//! Puts edges in the order of their times, in constant memory: sorted runs go to nameless temporary
//! files, and are then merged.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use compact_str::CompactString;

/// 64 MB of short names. A billion edges then need under a thousand open files.
pub const RUN_EDGES: usize = 1 << 20;

/// Sorts by time, then by place in the file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub time_ms: u64,
    pub line: u64,
    pub follower: CompactString,
    pub followee: CompactString,
}

impl Edge {
    /// Two numbers, then two names, each after a byte of length: a user has at most 255.
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.time_ms.to_le_bytes())?;
        out.write_all(&self.line.to_le_bytes())?;
        for name in [&self.follower, &self.followee] {
            out.write_all(&[name.len() as u8])?;
            out.write_all(name.as_bytes())?;
        }
        Ok(())
    }

    fn read(run: &mut BufReader<File>) -> io::Result<Option<Self>> {
        if run.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (time_ms, line) = (u64::from_le_bytes(array(run)?), u64::from_le_bytes(array(run)?));
        let mut name = || {
            let ([len], mut bytes) = (array(run)?, [0; u8::MAX as usize]);
            run.read_exact(&mut bytes[..len.into()])?;
            CompactString::from_utf8(&bytes[..len.into()]).map_err(io::Error::other)
        };
        Ok(Some(Self { time_ms, line, follower: name()?, followee: name()? }))
    }
}

fn array<const N: usize>(run: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    run.read_exact(&mut bytes).map(|()| bytes)
}

pub struct Sorter {
    run_edges: usize,
    open: Vec<Edge>,
    runs: Vec<BufReader<File>>,
}

impl Sorter {
    pub fn new(run_edges: usize) -> Self {
        Self { run_edges, open: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, edge: Edge) -> io::Result<()> {
        self.open.push(edge);
        if self.open.len() < self.run_edges {
            return Ok(());
        }
        self.open.sort_unstable();
        let mut run = BufWriter::new(tempfile::tempfile()?);
        self.open.drain(..).try_for_each(|edge| edge.write(&mut run))?;
        let mut run = run.into_inner()?;
        run.rewind()?;
        self.runs.push(BufReader::new(run));
        Ok(())
    }

    pub fn drain(mut self, mut each: impl FnMut(Edge) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.open.sort_unstable();
        let (mut open, last) = (self.open.into_iter(), self.runs.len());
        let mut next = |run: usize| -> io::Result<_> {
            let edge = if run == last { open.next() } else { Edge::read(&mut self.runs[run])? };
            Ok(edge.map(|edge| Reverse((edge, run))))
        };
        let mut heads = BinaryHeap::new();
        for run in 0..=last {
            heads.extend(next(run)?);
        }
        while let Some(Reverse((edge, run))) = heads.pop() {
            heads.extend(next(run)?);
            each(edge)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_merge_by_time_and_then_by_line() {
        let edge = |line: u64| Edge {
            time_ms: line * 7 % 13,
            line,
            follower: "é".repeat(line as usize).into(),
            followee: "x".repeat(255).into(),
        };
        let mut edges: Vec<Edge> = (0..100).map(edge).collect();
        let mut sorter = Sorter::new(8);
        edges.iter().for_each(|edge| sorter.push(edge.clone()).unwrap());
        assert_eq!(sorter.runs.len(), 12);
        edges.sort_by_key(|edge| edge.time_ms);
        let mut expected = edges.into_iter();
        let checked = sorter.drain(|edge| {
            assert_eq!(Some(edge), expected.next());
            Ok(())
        });
        assert!(checked.is_ok() && expected.next().is_none());
    }
}
