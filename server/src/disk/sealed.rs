//! Files that are written once, whole, and then only read. Numbers are little-endian.
//!
//! ```text
//! "roostdb" | version: 1 | block... | an empty block
//! block:  length: 4 | CRC-32 of the header and of every block's data so far: 4 | data
//! ```
//!
//! A reader checks each block before it gives any of it out.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use super::{damaged, from_later_version};
use crate::env::{Disk, File, Pace};

const MAGIC: &[u8; 7] = b"roostdb";
const VERSION: u8 = 1;
const FILE_HEADER_BYTES: usize = MAGIC.len() + 1;
const BLOCK_HEADER_BYTES: usize = 8;
const BLOCK_BYTES: usize = 256 * 1024;
/// A long file is synced in steps, as the log's syncs queue behind whatever the disk is writing.
const SYNC_BYTES: u64 = 4 << 20;
/// About 100 µs of making the bytes.
const PAUSE_BYTES: usize = 32 * 1024;
const TEMPORARY: &str = ".tmp";

/// Writes a file under a temporary name, syncs it and renames it. The caller syncs the directory.
/// Gives the file's size.
pub fn write(
    disk: &dyn Disk,
    name: &str,
    fill: impl FnOnce(&mut Writer) -> io::Result<()>,
) -> io::Result<u64> {
    let temporary = temporary(name);
    let mut writer = Writer::new(disk.create(&temporary)?)?;
    fill(&mut writer)?;
    writer.flush()?;
    writer.end_block()?;
    writer.file.sync()?;
    disk.rename(&temporary, name)?;
    Ok(writer.offset)
}

/// Reads a file to its end. Whatever `parse` finds invalid is damage.
pub fn read<T>(
    disk: &dyn Disk,
    name: &str,
    parse: impl FnOnce(&mut Reader) -> io::Result<T>,
) -> io::Result<T> {
    read_open(disk, name, disk.open(name)?, parse)
}

pub fn read_open<T>(
    disk: &dyn Disk,
    name: &str,
    file: Arc<dyn File>,
    parse: impl FnOnce(&mut Reader) -> io::Result<T>,
) -> io::Result<T> {
    let whole = || {
        let mut header = [0; FILE_HEADER_BYTES];
        file.read_at(0, &mut header)?;
        let mut reader = Reader::new(file, &header);
        // The first checksum covers the header, so a flipped version reads as damage.
        reader.next_block()?;
        match header.split_last() {
            Some((&VERSION, magic)) if magic == MAGIC => {}
            _ => return Err(from_later_version(disk, name, header[MAGIC.len()])),
        }
        let value = parse(&mut reader)?;
        if reader.read(&mut [0])? > 0 {
            return Err(crate::codec::invalid("it goes on past its content"));
        }
        Ok(value)
    };
    whole().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => damaged(disk, name, error),
        io::ErrorKind::UnexpectedEof => damaged(disk, name, "it is cut short"),
        _ => error,
    })
}

pub fn temporary(name: &str) -> String {
    format!("{name}{TEMPORARY}")
}

pub fn is_temporary(name: &str) -> bool {
    name.ends_with(TEMPORARY)
}

pub struct Writer {
    file: Arc<dyn File>,
    offset: u64,
    synced: u64,
    /// Room for a block's header, then its data.
    block: Vec<u8>,
    checksum: crc32fast::Hasher,
    pace: Pace,
}

impl Writer {
    fn new(file: Arc<dyn File>) -> io::Result<Self> {
        let header = [&MAGIC[..], &[VERSION]].concat();
        file.write_at(0, &header)?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&header);
        Ok(Self {
            file,
            offset: FILE_HEADER_BYTES as u64,
            synced: 0,
            block: vec![0; BLOCK_HEADER_BYTES],
            checksum,
            pace: Pace::default(),
        })
    }

    fn end_block(&mut self) -> io::Result<()> {
        let (header, data) = self.block.split_at_mut(BLOCK_HEADER_BYTES);
        self.checksum.update(data);
        header[..4].copy_from_slice(&(data.len() as u32).to_le_bytes());
        header[4..].copy_from_slice(&self.checksum.clone().finalize().to_le_bytes());
        self.file.write_at(self.offset, &self.block)?;
        self.offset += self.block.len() as u64;
        self.block.truncate(BLOCK_HEADER_BYTES);
        if self.offset - self.synced >= SYNC_BYTES {
            self.synced = self.offset;
            self.file.sync()?;
        }
        Ok(())
    }
}

impl Write for Writer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_HEADER_BYTES + BLOCK_BYTES {
            self.end_block()?;
        }
        let taken = bytes.len().min(BLOCK_HEADER_BYTES + BLOCK_BYTES - self.block.len());
        if self.block.len() % PAUSE_BYTES + taken >= PAUSE_BYTES {
            self.pace.give_way();
        }
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.block.len() > BLOCK_HEADER_BYTES { self.end_block() } else { Ok(()) }
    }
}

pub struct Reader {
    file: Arc<dyn File>,
    offset: u64,
    block: Vec<u8>,
    /// How much of `block` has been given out.
    used: usize,
    checksum: crc32fast::Hasher,
}

impl Reader {
    fn new(file: Arc<dyn File>, header: &[u8]) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(header);
        Self { file, offset: FILE_HEADER_BYTES as u64, block: Vec::new(), used: 0, checksum }
    }

    fn next_block(&mut self) -> io::Result<()> {
        let mut header = [[0; 4]; 2];
        self.file.read_at(self.offset, header.as_flattened_mut())?;
        let [len, checksum] = header.map(u32::from_le_bytes);
        let mismatch = crate::codec::invalid(format!("a checksum fails at byte {}", self.offset));
        if len as usize > BLOCK_BYTES {
            return Err(mismatch);
        }
        self.block.resize(len as usize, 0);
        self.file.read_at(self.offset + BLOCK_HEADER_BYTES as u64, &mut self.block)?;
        self.checksum.update(&self.block);
        if self.checksum.clone().finalize() != checksum {
            return Err(mismatch);
        }
        self.offset += (BLOCK_HEADER_BYTES + self.block.len()) as u64;
        self.used = 0;
        Ok(())
    }
}

impl Read for Reader {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.used == self.block.len() && !self.block.is_empty() {
            self.next_block()?;
        }
        let given = (&self.block[self.used..]).read(out)?;
        self.used += given;
        Ok(given)
    }
}
