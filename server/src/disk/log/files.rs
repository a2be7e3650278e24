//! The log's files. They are zeroed ahead of the frames, which makes a sync three times cheaper
//! than after an append, and means that a file which ends at its data has been cut.

use std::{io, sync::Arc};

use super::{
    frame::{ALIGN, HEADER_BYTES, Header, Place, frame_bytes},
    record::Record,
};
use crate::{
    codec,
    disk::{damaged, from_later_version},
    env::{Disk, File},
    layout::Identity,
};

const PREFIX: &str = "log-";
const ZEROED_AHEAD: usize = 1 << 20;

pub fn is_log(name: &str) -> bool {
    number_of(name).is_some()
}

fn name_of(file: u32) -> String {
    format!("{PREFIX}{file:08}")
}

fn number_of(name: &str) -> Option<u32> {
    name.strip_prefix(PREFIX)?.parse().ok().filter(|&number| name_of(number) == name)
}

/// Reads frames.
#[derive(Clone)]
pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub identity: Identity,
    /// A file takes no more frames once it has this many bytes.
    pub file_bytes: usize,
}

/// Appends frames.
pub struct Tail {
    files: Files,
    file: Arc<dyn File>,
    oldest: u32,
    next: Place,
    zeroed: usize,
}

impl Files {
    pub fn read_frame(&self, place: Place) -> io::Result<Vec<Record>> {
        let file = self.disk.open(&name_of(place.file))?;
        let mut bytes = vec![0; HEADER_BYTES];
        file.read_at(place.offset.into(), &mut bytes)?;
        if let Some(header @ Header::Frame { len, .. }) =
            Header::decode(&bytes, self.identity, place)
        {
            bytes.resize(len, 0);
            file.read_at(u64::from(place.offset) + HEADER_BYTES as u64, &mut bytes)?;
            if Header::of(&bytes) == header {
                return self.records(&bytes, place);
            }
        }
        Err(self.fails_at(place))
    }

    fn records(&self, mut payload: &[u8], place: Place) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        while !payload.is_empty() {
            records
                .push(codec::take(&mut payload).map_err(|error| self.damaged(place.file, error))?);
        }
        Ok(records)
    }

    pub fn damaged(&self, file: u32, cause: impl std::fmt::Display) -> io::Error {
        damaged(&*self.disk, &name_of(file), cause)
    }

    fn fails_at(&self, place: Place) -> io::Error {
        self.damaged(place.file, format!("a checksum fails at byte {}", place.offset))
    }

    pub fn create(&self) -> io::Result<()> {
        self.start_file(1).map(drop)
    }

    fn start_file(&self, number: u32) -> io::Result<Tail> {
        let file = self.disk.create(&name_of(number))?;
        let next = Place { file: number, offset: 0 };
        let mut tail = Tail { files: self.clone(), file, oldest: number, next, zeroed: 0 };
        tail.zero_for(0)?;
        self.disk.sync()?;
        Ok(tail)
    }

    /// Gives each record to `replay`, in order, and drops a torn last frame.
    pub fn recover(&self, mut replay: impl FnMut(Record, Place)) -> io::Result<Tail> {
        let mut numbers: Vec<u32> =
            self.disk.list()?.iter().filter_map(|name| number_of(name)).collect();
        numbers.sort_unstable();
        let oldest = numbers.first().copied().unwrap_or(1);
        let mut place = Place { file: oldest, offset: 0 };
        // The last frame, or the mark that leads to the last file.
        let mut last_written = None;
        loop {
            if !numbers.contains(&place.file) {
                return Err(self.damaged(place.file, "it is missing"));
            }
            let (file, bytes) = self.read_file(place.file)?;
            let mut last_frame = None;
            let goes_on = self.replay_file(&bytes, &mut place, &mut |record, place| {
                last_frame = Some(place.offset);
                replay(record, place);
            })?;
            let end = place.offset as usize + if goes_on { HEADER_BYTES } else { 0 };
            if let Some(start) = goes_on.then_some(place.offset).or(last_frame) {
                last_written = Some((file.clone(), start, bytes[start as usize..end].to_vec()));
            }
            if goes_on {
                place = Place { file: place.file + 1, offset: 0 };
                continue;
            }
            if self.has_header(&bytes, place.file, place.offset as usize + ALIGN) {
                return Err(self.fails_at(place));
            }
            // A crash can leave a next file that was made ready and never used.
            for &later in numbers.iter().filter(|&&number| number > place.file) {
                if later > place.file + 1 || self.has_header(&self.read_file(later)?.1, later, 0) {
                    return Err(self.fails_at(place));
                }
                self.disk.remove(&name_of(later))?;
            }
            // What was read may be only in the page cache. If its sync failed, the kernel counts it
            // as clean, and no sync reaches the disk with it until it is written again.
            if let Some((file, offset, bytes)) = last_written {
                file.write_at(offset.into(), &bytes)?;
                file.sync()?;
            }
            let torn = &bytes[place.offset as usize..];
            let torn = torn.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            file.write_at(place.offset.into(), &vec![0; torn])?;
            file.sync()?;
            self.disk.sync()?;
            let tail = Tail { files: self.clone(), file, oldest, next: place, zeroed: bytes.len() };
            tail.mark(Header::End)?;
            return Ok(tail);
        }
    }

    /// Leaves `place` after the last whole frame. Gives whether the log goes on in the next file.
    fn replay_file(
        &self,
        bytes: &[u8],
        place: &mut Place,
        replay: &mut impl FnMut(Record, Place),
    ) -> io::Result<bool> {
        loop {
            let rest = &bytes[place.offset as usize..];
            match Header::decode(rest, self.identity, *place) {
                _ if rest.len() < HEADER_BYTES => {
                    return Err(self.damaged(place.file, "it is cut short"));
                }
                Some(Header::Frame { len, .. }) if rest.len() < frame_bytes(len) => {
                    return Err(self.damaged(place.file, "it is cut short"));
                }
                Some(header @ Header::Frame { len, .. }) => {
                    let payload = &rest[HEADER_BYTES..][..len];
                    if Header::of(payload) != header {
                        return Ok(false);
                    }
                    self.records(payload, *place)?
                        .into_iter()
                        .for_each(|record| replay(record, *place));
                    place.offset += frame_bytes(len) as u32;
                }
                Some(Header::Later { version }) => {
                    return Err(from_later_version(&*self.disk, &name_of(place.file), version));
                }
                header => return Ok(header == Some(Header::GoesOn)),
            }
        }
    }

    fn read_file(&self, number: u32) -> io::Result<(Arc<dyn File>, Vec<u8>)> {
        let file = self.disk.open(&name_of(number))?;
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes)?;
        Ok((file, bytes))
    }

    fn has_header(&self, bytes: &[u8], file: u32, from: usize) -> bool {
        (from..bytes.len()).step_by(ALIGN).any(|offset| {
            let place = Place { file, offset: offset as u32 };
            Header::decode(&bytes[offset..], self.identity, place).is_some()
        })
    }
}

impl Tail {
    pub fn oldest(&self) -> u32 {
        self.oldest
    }

    pub fn next(&self) -> Place {
        self.next
    }

    pub fn is_full(&self) -> bool {
        self.next.offset as usize >= self.files.file_bytes
    }

    pub fn roll(&mut self) -> io::Result<()> {
        let next = self.files.start_file(self.next.file + 1)?;
        self.mark(Header::GoesOn)?;
        self.file.sync()?;
        *self = Self { oldest: self.oldest, ..next };
        Ok(())
    }

    /// `frame` is room for a header, then the payload. It is durable on return.
    pub fn append(&mut self, frame: &mut Vec<u8>) -> io::Result<Place> {
        let (place, payload) = (self.next, &frame[HEADER_BYTES..]);
        let (header, size) = (Header::of(payload), frame_bytes(payload.len()));
        frame[..HEADER_BYTES].copy_from_slice(&header.encode(self.files.identity, place));
        frame.resize(size, 0);
        self.zero_for(size)?;
        self.file.write_at(place.offset.into(), frame)?;
        self.file.sync()?;
        self.next.offset += size as u32;
        self.mark(Header::End)?;
        Ok(place)
    }

    /// Removes the files before `needed`, the oldest first, so that no crash leaves a gap.
    pub fn remove_before(&mut self, needed: u32) -> io::Result<()> {
        while self.oldest < needed.min(self.next.file) {
            self.files.disk.remove(&name_of(self.oldest))?;
            self.files.disk.sync()?;
            self.oldest += 1;
        }
        Ok(())
    }

    fn mark(&self, header: Header) -> io::Result<()> {
        self.file.write_at(self.next.offset.into(), &header.encode(self.files.identity, self.next))
    }

    /// Makes durable room for a frame of `size` and the header after it.
    fn zero_for(&mut self, size: usize) -> io::Result<()> {
        let needed = self.next.offset as usize + size + HEADER_BYTES;
        if needed > self.zeroed {
            let zeroed = needed.next_multiple_of(ZEROED_AHEAD.min(self.files.file_bytes));
            // Small writes keep the cached pages small, and a sync writes each dirty page whole.
            const PAGE: usize = 4096;
            for offset in (self.zeroed..zeroed).step_by(PAGE) {
                self.file.write_at(offset as u64, &[0; PAGE][..PAGE.min(zeroed - offset)])?;
            }
            self.file.sync()?;
            self.zeroed = zeroed;
        }
        Ok(())
    }
}
