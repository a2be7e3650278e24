//! The IDs that fell off a user stream: a sorted set, packed as differences.

use std::io;

use roostdb_protocol::{Id, Window};

use crate::codec;

/// A change unpacks and packs one block.
const BLOCK_IDS: usize = 128;

#[derive(Debug, Clone, Default)]
pub struct Archive {
    /// Ascending, and none is empty.
    blocks: Vec<Block>,
    len: usize,
    packed_bytes: usize,
}

#[derive(Debug, Clone)]
struct Block {
    highest: Id,
    len: usize,
    packed: Vec<u8>,
}

impl Block {
    fn new(ids: &[Id]) -> Self {
        let mut packed = pack(ids.iter().copied());
        packed.shrink_to_fit();
        Self { highest: ids[ids.len() - 1], len: ids.len(), packed }
    }

    fn ids(&self) -> Vec<Id> {
        unpack(&self.packed).expect("this process packed the block")
    }
}

impl Archive {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn highest(&self) -> Option<Id> {
        self.blocks.last().map(|block| block.highest)
    }

    /// Ascending.
    pub fn iter(&self) -> impl Iterator<Item = Id> {
        self.blocks.iter().flat_map(Block::ids)
    }

    pub fn insert(&mut self, id: Id) {
        match self.blocks.last_mut() {
            Some(last) if id <= last.highest => self.edit(id, |ids, found| {
                if let Err(at) = found {
                    ids.insert(at, id);
                }
            }),
            Some(last) if last.len < BLOCK_IDS => {
                self.packed_bytes -= last.packed.len();
                push_varint(id.0 - last.highest.0, &mut last.packed);
                (last.highest, last.len) = (id, last.len + 1);
                if last.len == BLOCK_IDS {
                    last.packed.shrink_to_fit();
                }
                self.packed_bytes += last.packed.len();
                self.len += 1;
            }
            _ => self.splice(self.blocks.len()..self.blocks.len(), &[id]),
        }
    }

    pub fn remove(&mut self, id: Id) {
        self.edit(id, |ids, found| {
            if let Ok(at) = found {
                ids.remove(at);
            }
        });
    }

    fn edit(&mut self, id: Id, change: impl FnOnce(&mut Vec<Id>, Result<usize, usize>)) {
        let at = self.blocks.partition_point(|block| block.highest < id);
        let Some(mut ids) = self.blocks.get(at).map(Block::ids) else { return };
        let found = ids.binary_search(&id);
        change(&mut ids, found);
        self.splice(at..at + 1, &ids);
    }

    fn splice(&mut self, old: std::ops::Range<usize>, ids: &[Id]) {
        let size = if ids.len() > BLOCK_IDS { ids.len().div_ceil(2) } else { BLOCK_IDS };
        let new: Vec<Block> = ids.chunks(size).map(Block::new).collect();
        self.len += ids.len();
        self.packed_bytes += new.iter().map(|block| block.packed.len()).sum::<usize>();
        for block in self.blocks.splice(old, new) {
            self.len -= block.len;
            self.packed_bytes -= block.packed.len();
        }
    }

    /// Appends the window's IDs to `out`, highest first.
    pub fn read(&self, window: Window, out: &mut Vec<Id>) {
        let first = self.blocks.partition_point(|block| block.highest < window.lowest);
        let last = self.blocks.partition_point(|block| block.highest < window.highest);
        let blocks = self.blocks.get(first..self.blocks.len().min(last + 1)).unwrap_or_default();
        let within = |id: &Id| window.contains(*id);
        if window.oldest {
            let start = out.len();
            out.extend(blocks.iter().flat_map(Block::ids).filter(within).take(window.count));
            out[start..].reverse();
        } else {
            out.extend(blocks.iter().flat_map(Block::ids).rev().filter(within).take(window.count));
        }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.blocks.len() * size_of::<Block>() + self.packed_bytes
    }
}

/// Writes ascending IDs as LEB128 differences.
pub fn pack(ids: impl Iterator<Item = Id>) -> Vec<u8> {
    let (mut packed, mut previous) = (Vec::new(), 0);
    for Id(id) in ids {
        push_varint(id - previous, &mut packed);
        previous = id;
    }
    packed
}

pub fn unpack(mut packed: &[u8]) -> io::Result<Vec<Id>> {
    let (mut ids, mut id) = (Vec::with_capacity(packed.len() / 4), 0u64);
    while !packed.is_empty() {
        let next = unsigned_varint::decode::u64(packed).ok();
        (id, packed) = next
            .filter(|&(difference, _)| difference > 0 || ids.is_empty())
            .and_then(|(difference, rest)| Some((id.checked_add(difference)?, rest)))
            .ok_or_else(|| codec::invalid("a packed list of IDs is malformed"))?;
        ids.push(Id(id));
    }
    Ok(ids)
}

fn push_varint(number: u64, packed: &mut Vec<u8>) {
    packed.extend_from_slice(unsigned_varint::encode::u64(number, &mut [0; 10]));
}
