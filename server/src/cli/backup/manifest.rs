//! A complete backup: its manifest, and the checked reading of its shards.

use std::{fmt, io, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    cluster::backup::FORMAT,
    codec,
    disk::{
        sealed,
        snapshot::{Stored, main_name},
    },
    env::Disk,
    layout::{Layout, Placement, ShardId, Topology},
    settings::Settings,
    store::{Setup, Shard, cut::Cut},
};

const FILE: &str = "manifest";
/// Past this, the tweets of a shard that is being read are spilled: it may be larger than RAM.
const RESIDENT_BYTES: usize = 256 << 20;

/// The file has [`FORMAT`], and then this.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub id: u64,
    pub time_ms: u64,
    pub bytes: u64,
    pub cut: Cut,
    pub placement: Placement,
    /// Of each shard's main file, which in turn has those of its segments.
    pub digests: Vec<u64>,
}

pub struct Backup {
    disk: Arc<dyn Disk>,
    pub manifest: Manifest,
}

/// Of a main file's content. It fails on damage.
pub fn digest(disk: &dyn Disk, shard: ShardId) -> io::Result<u64> {
    let mut hasher = Xxh3::new();
    sealed::read(disk, &main_name(shard), |input| io::copy(input, &mut hasher))?;
    Ok(hasher.digest())
}

impl Backup {
    /// Makes the files that are there a backup.
    pub fn seal(disk: Arc<dyn Disk>, manifest: Manifest) -> io::Result<Self> {
        disk.sync()?;
        sealed::write(&*disk, FILE, |out| codec::write(&(FORMAT, &manifest), out))?;
        disk.sync()?;
        Ok(Self { disk, manifest })
    }

    pub fn open(disk: Arc<dyn Disk>) -> anyhow::Result<Self> {
        let path = disk.path(FILE);
        ensure!(
            disk.list()?.iter().any(|name| name == FILE),
            "{path} is missing: this is no backup, or one that was never finished"
        );
        let manifest = sealed::read(&*disk, FILE, |input| match codec::read(input)? {
            FORMAT => codec::read(input),
            format => Err(io::Error::other(format!(
                "{path} has format {format}, and this roostdb reads {FORMAT}: use the version that wrote it"
            ))),
        })?;
        Ok(Self { disk, manifest })
    }

    /// The backup's shards and slots, on these nodes.
    pub fn layout(&self, topology: &Topology) -> anyhow::Result<Layout> {
        let Manifest { id, placement, .. } = &self.manifest;
        let planned = topology.lay_out().map_err(|cause| anyhow!(cause))?;
        let (wanted, given) = (placement.shards(), planned.shards.len());
        ensure!(
            given == wanted,
            "the backup has {wanted} shards and the topology {given}: make the clusters' `shards` \
             add up to {wanted}, or change the shape with `roostdb export` and `import all`"
        );
        let layout = planned.clone().restored(*id, placement.clone());
        ensure!(
            topology.clusters.iter().all(|plan| plan.slots.is_none())
                || layout.shard_ids().all(|it| planned.placement.slots(it) == placement.slots(it)),
            "the topology's slots are not the backup's: leave `slots` out"
        );
        Ok(layout)
    }

    /// One cluster that has all of the backup's shards.
    pub fn single(&self, nodes: Vec<String>) -> Topology {
        Topology::single(nodes, Some(self.manifest.placement.shards() as u16))
    }

    /// Reads and checks every file of a shard.
    pub fn load(&self, layout: &Layout, shard: ShardId) -> anyhow::Result<Shard> {
        let path = self.disk.path(&main_name(shard));
        ensure!(
            digest(&*self.disk, shard)? == self.manifest.digests[shard.index()],
            "{path} is not the file that the manifest names: it belongs to another backup"
        );
        let setup =
            Setup { resident_bytes: RESIDENT_BYTES, ..Settings::default().setup(layout, layout) };
        let found = Stored::find(&self.disk, shard, &setup, None)?;
        Ok(found.with_context(|| format!("{path} is missing"))?.1)
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Manifest { id, time_ms, bytes, placement, .. } = &self.manifest;
        let time = Timestamp::from_millisecond(*time_ms as i64).unwrap_or_default();
        let (shards, size) = (placement.shards(), ByteSize(*bytes));
        let plural = if shards == 1 { "" } else { "s" };
        write!(f, "backup {id:016x} of {time:.0} ({shards} shard{plural}, {size})")
    }
}
