//! Has a deployment cut, and copies the cuts here a chunk at a time. If a replica fails, its shard
//! starts again from another, without the segments that are here.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};
use roostdb_client::{Code, Error};
use serde::de::DeserializeOwned;

use super::manifest::{Backup, Manifest, digest};
use crate::{
    cli::{
        nodes::Nodes,
        target::{Target, explain},
    },
    cluster::backup::{Chunk, FORMAT, Fetch, PAST_ALL_SHARDS, Request, Taken},
    disk::snapshot::{Arriving, Part, main_name},
    env::Disk,
    layout::{NodeId, ShardId},
    raft::CUT_LEASE,
};

const ATTEMPTS: u32 = 5;
/// Lets an election end, and the writes that a failed cut held up go through.
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);

pub async fn take(target: &Target, disk: Arc<dyn Disk>) -> anyhow::Result<Backup> {
    let mut nodes = Nodes::find(target, "BACKUP", FORMAT).await?;
    let Taken { token, time_ms, cut, placement, replicas } = nodes.cut().await?;
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let mut download = Download {
        nodes,
        disk: &*disk,
        token,
        renewed: Instant::now(),
        offered: Vec::new(),
        bytes: 0,
        progress,
    };
    let digests = download.all(&replicas).await;
    download.nodes.release(token).await;
    let manifest =
        Manifest { id: token, time_ms, bytes: download.bytes, cut, placement, digests: digests? };
    Ok(Backup::seal(disk, manifest)?)
}

impl Nodes {
    async fn cut(&mut self) -> anyhow::Result<Taken> {
        let mut attempt = 1;
        loop {
            let cause = match self.ask::<Taken>(Request::Take).await {
                Ok(taken) => {
                    let Err(cause) = taken.cut.check() else { return Ok(taken) };
                    self.release(taken.token).await;
                    format!("the shards were cut too far apart: {cause}")
                }
                Err(error) if error.code() == Some(Code::TryAgain) => error.to_string(),
                Err(error) => return Err(explain(error)),
            };
            if attempt == ATTEMPTS {
                bail!("no consistent cut in {ATTEMPTS} attempts: {cause}");
            }
            eprintln!("Trying again: {cause}");
            attempt += 1;
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
    }

    /// If this fails, the cuts expire.
    async fn release(&mut self, token: u64) {
        _ = self.ask::<()>(Request::KeepFrom { token, first: PAST_ALL_SHARDS }).await;
    }
}

struct Download<'a> {
    nodes: Nodes,
    disk: &'a dyn Disk,
    token: u64,
    renewed: Instant,
    /// The parts that the last replica of this shard had.
    offered: Vec<Part>,
    /// Of the files that are whole.
    bytes: u64,
    progress: ProgressBar,
}

impl Download<'_> {
    /// Gives the digest of each shard.
    async fn all(&mut self, replicas: &[Vec<NodeId>]) -> anyhow::Result<Vec<u64>> {
        let mut digests = Vec::new();
        for (shard, replicas) in (0..).map(ShardId).zip(replicas) {
            self.renew(shard).await?;
            self.offered.clear();
            let mut copied = Err(anyhow!("it has no replica"));
            // The one that should lead has the most other work.
            for &node in replicas.iter().rev() {
                copied = self.shard(shard, node).await;
                let Err(error) = &copied else { break };
                self.progress.suspend(|| eprintln!("A replica of shard {shard} failed: {error:#}"));
            }
            digests.push(copied.with_context(|| format!("cannot copy shard {shard}"))?);
        }
        Ok(digests)
    }

    async fn shard(&mut self, shard: ShardId, node: NodeId) -> anyhow::Result<u64> {
        let parts: Vec<Part> = loop {
            if let Some(parts) = self.fetch(shard, node, None).await? {
                break parts;
            }
        };
        // Replicas compact by themselves, so one that failed may have left segments that this lacks.
        for part in std::mem::replace(&mut self.offered, parts.clone()) {
            if !parts.contains(&part) {
                _ = self.disk.remove(&part.name_on_arrival(shard));
            }
        }
        for part in parts {
            let Some(mut file) = Arriving::start(self.disk, shard, part)? else { continue };
            let mut is_whole = false;
            while !is_whole {
                let (bytes, is_last): Chunk =
                    self.fetch(shard, node, Some((part, file.received))).await?;
                file.append(&bytes)?;
                is_whole = is_last;
                let copied = HumanBytes(self.bytes + file.received);
                self.progress.set_message(format!("shard {shard}, {copied} copied"));
            }
            let size = file.received;
            file.finish(self.disk)?;
            self.bytes += size;
        }
        self.disk.rename(&Part::Main.name_on_arrival(shard), &main_name(shard))?;
        Ok(digest(self.disk, shard)?)
    }

    async fn fetch<A: DeserializeOwned>(
        &mut self,
        shard: ShardId,
        node: NodeId,
        at: Option<(Part, u64)>,
    ) -> Result<A, Error> {
        if self.renewed.elapsed() > CUT_LEASE / 6 {
            self.renew(shard).await?;
        }
        self.nodes.ask(Request::Fetch(node, Fetch { token: self.token, shard, at })).await
    }

    async fn renew(&mut self, first: ShardId) -> Result<(), Error> {
        self.renewed = Instant::now();
        self.nodes.ask(Request::KeepFrom { token: self.token, first }).await
    }
}
