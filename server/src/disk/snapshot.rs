//! A shard's snapshot: one file that is replaced each time, and the sealed segments that it names.

use std::{collections::BTreeSet, io, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    damaged,
    log::{LogId, Members},
    sealed,
};
use crate::{
    codec,
    env::{Disk, File},
    layout::ShardId,
    store::{Frozen, Segment, Setup, Shard},
};

/// Where in its log a shard stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub applied: Option<LogId>,
    pub members: Members,
    /// The entry that set `members`.
    pub members_at: Option<LogId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Manifest {
    shard: ShardId,
    position: Position,
    /// The digest of each sealed segment.
    segments: Vec<u64>,
}

/// A snapshot on disk. Its main file stays readable when a later snapshot takes its name.
#[derive(Clone)]
pub struct Stored {
    disk: Arc<dyn Disk>,
    name: String,
    file: Arc<dyn File>,
    manifest: Manifest,
    /// Of the main file: what the next snapshot will cost again.
    pub size: u64,
}

pub(super) fn is_shards(name: &str) -> bool {
    name.starts_with("shard-")
}

/// Removes the files of a shard that the node no longer has.
pub fn remove_all(disk: &dyn Disk, shard: ShardId) -> io::Result<()> {
    let prefix = format!("shard-{shard}.");
    let is_own = |name: &&String| name.starts_with(&prefix) && !sealed::is_temporary(name);
    disk.list()?.iter().filter(is_own).try_for_each(|name| disk.remove(name))?;
    disk.sync()
}

pub fn main_name(shard: ShardId) -> String {
    format!("shard-{shard}.snapshot")
}

fn segment_prefix(shard: ShardId) -> String {
    format!("shard-{shard}.segment-")
}

/// One file of a snapshot, as a leader names it to a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Segment { number: usize, digest: u64 },
    Main,
}

impl Part {
    /// A main file that was received is not yet the shard's snapshot, so it has a name of its own.
    pub fn name_on_arrival(self, shard: ShardId) -> String {
        match self {
            Self::Segment { number, digest } => {
                format!("{}{number}-{digest:016x}", segment_prefix(shard))
            }
            Self::Main => sealed::temporary(&format!("shard-{shard}.received")),
        }
    }
}

impl Manifest {
    fn parts(&self) -> impl Iterator<Item = Part> {
        self.segments.iter().enumerate().map(|(number, &digest)| Part::Segment { number, digest })
    }
}

impl Stored {
    /// The snapshot is durable on return, and the segments that it does not name are gone.
    pub fn save(
        disk: &Arc<dyn Disk>,
        shard: ShardId,
        position: Position,
        view: &Frozen,
    ) -> io::Result<Self> {
        let segments = view.sealed().iter().map(|segment| segment.digest()).collect();
        let manifest = Manifest { shard, position, segments };
        let prefix = segment_prefix(shard);
        let is_segment = |name: &String| name.starts_with(&prefix) && !sealed::is_temporary(name);
        let mut unused: BTreeSet<String> = disk.list()?.into_iter().filter(is_segment).collect();
        for (part, segment) in manifest.parts().zip(view.sealed()) {
            let name = part.name_on_arrival(shard);
            if !unused.remove(&name) {
                segment.check(0..segment.bytes().len())?;
                sealed::write(&**disk, &name, |out| Segment::save(segment.bytes(), out))?;
            }
        }
        disk.sync()?;
        let name = main_name(shard);
        let size = sealed::write(&**disk, &name, |out| {
            codec::write(&manifest, out)?;
            view.save(out)
        })?;
        disk.sync()?;
        unused.iter().try_for_each(|name| disk.remove(name))?;
        Ok(Self { disk: disk.clone(), file: disk.open(&name)?, name, manifest, size })
    }

    /// Loads the shard's own snapshot, if it has one. It must cover what the log has `purged`.
    pub fn find(
        disk: &Arc<dyn Disk>,
        shard: ShardId,
        setup: &Setup,
        purged: Option<LogId>,
    ) -> io::Result<Option<(Self, Shard)>> {
        let name = main_name(shard);
        let load = || Self::load_file(disk, disk.open(&name)?, name.clone(), shard, setup);
        let found = disk.list()?.contains(&name).then(load).transpose()?;
        if found.as_ref().and_then(|(stored, _)| stored.position().applied) < purged {
            return Err(damaged(&**disk, &name, "it is missing, or older than the log"));
        }
        Ok(found)
    }

    /// Loads the snapshot whose parts a leader has sent.
    pub fn received(
        disk: &Arc<dyn Disk>,
        shard: ShardId,
        setup: &Setup,
    ) -> io::Result<(Self, Shard)> {
        let name = Part::Main.name_on_arrival(shard);
        let file = disk.open(&name)?;
        disk.remove(&name)?;
        Self::load_file(disk, file, name, shard, setup)
    }

    pub fn load(&self, setup: &Setup) -> io::Result<Shard> {
        let (file, name) = (self.file.clone(), self.name.clone());
        Ok(Self::load_file(&self.disk, file, name, self.manifest.shard, setup)?.1)
    }

    fn load_file(
        disk: &Arc<dyn Disk>,
        file: Arc<dyn File>,
        name: String,
        shard: ShardId,
        setup: &Setup,
    ) -> io::Result<(Self, Shard)> {
        let (manifest, state) = sealed::read_open(&**disk, &name, file.clone(), |input| {
            let manifest: Manifest = codec::read(input)?;
            if manifest.shard != shard {
                return Err(codec::invalid(format!("it belongs to shard {}", manifest.shard)));
            }
            // Damage to a segment is not damage to this file.
            let spill = |bytes: &[u8]| disk.spill(bytes).map_err(io::Error::other);
            let resident = setup.resident_bytes / 3 * 2 / setup.segment_bytes;
            let segments = manifest.parts().enumerate().map(|(number, part)| {
                let segment = load_segment(&**disk, shard, part).map_err(io::Error::other)?;
                let is_old =
                    manifest.segments.len() - number > resident && !segment.bytes().is_empty();
                Ok(Arc::new(if is_old { segment.spilled(&spill)? } else { segment }))
            });
            let state =
                Shard::load(shard, setup, segments.collect::<io::Result<_>>()?, input, &spill)?;
            disk.release_spilled();
            Ok((manifest, state))
        })?;
        Ok((Self { disk: disk.clone(), size: file.size()?, file, name, manifest }, state))
    }

    pub fn position(&self) -> &Position {
        &self.manifest.position
    }

    /// In the order to send them in.
    pub fn parts(&self) -> Vec<Part> {
        self.manifest.parts().chain([Part::Main]).collect()
    }

    /// Up to `most` bytes of a part's file, and whether they are its last.
    pub fn read_part(&self, part: Part, offset: u64, most: usize) -> io::Result<(Vec<u8>, bool)> {
        let file = match part {
            Part::Main => self.file.clone(),
            segment => self.disk.open(&segment.name_on_arrival(self.manifest.shard))?,
        };
        let left = file.size()?.saturating_sub(offset);
        let mut bytes = vec![0; left.min(most as u64) as usize];
        file.read_at(offset, &mut bytes)?;
        Ok((bytes, left <= most as u64))
    }

    /// Checks a part against its checksums, so that a leader learns of its own damage.
    pub fn check_part(&self, part: Part) -> io::Result<()> {
        match part {
            Part::Main => sealed::read_open(&*self.disk, &self.name, self.file.clone(), skip),
            segment => {
                sealed::read(&*self.disk, &segment.name_on_arrival(self.manifest.shard), skip)
            }
        }
    }
}

fn skip(input: &mut sealed::Reader) -> io::Result<()> {
    io::copy(input, &mut io::sink()).map(drop)
}

fn load_segment(disk: &dyn Disk, shard: ShardId, part: Part) -> io::Result<Segment> {
    let name = part.name_on_arrival(shard);
    let segment = sealed::read(disk, &name, Segment::load)?;
    match part {
        Part::Segment { digest, .. } if digest == segment.digest() => Ok(segment),
        _ => Err(damaged(disk, &name, "it is not the segment that its name says")),
    }
}

/// A part on its way in from a leader.
pub struct Arriving {
    shard: ShardId,
    part: Part,
    file: Arc<dyn File>,
    pub received: u64,
}

impl Arriving {
    fn name(shard: ShardId) -> String {
        sealed::temporary(&format!("shard-{shard}.arriving"))
    }

    /// Gives `None` for a segment that is here already, and whole.
    pub fn start(disk: &dyn Disk, shard: ShardId, part: Part) -> io::Result<Option<Self>> {
        if part != Part::Main && sealed::read(disk, &part.name_on_arrival(shard), skip).is_ok() {
            return Ok(None);
        }
        Ok(Some(Self { shard, part, file: disk.create(&Self::name(shard))?, received: 0 }))
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.received, bytes)?;
        self.received += bytes.len() as u64;
        Ok(())
    }

    pub fn finish(self, disk: &dyn Disk) -> io::Result<()> {
        let name = Self::name(self.shard);
        self.file.sync()?;
        sealed::read(disk, &name, skip)?;
        disk.rename(&name, &self.part.name_on_arrival(self.shard))
    }
}
