//! `roostdb export`. It takes a backup into a directory of its own, and reads that a shard at a time.

pub mod lines;
mod writer;

use std::{path::Path, sync::Arc, time::Instant};

use indicatif::HumanCount;

use self::{
    lines::{Contents, FILES},
    writer::Writer,
};
use super::backup::{self, Args, Backup, fill_empty};
use crate::{
    env::{Directory, Disk},
    layout::LONE,
};

pub async fn run(Args { dir, target }: Args) -> anyhow::Result<()> {
    let started = Instant::now();
    let export = async |disk: Arc<dyn Disk>| {
        let cut = tempfile::Builder::new().prefix("cut-").tempdir_in(&dir)?;
        let backup = backup::take(&target, Arc::new(Directory::lock(cut.path())?)).await?;
        let contents = write(&backup, &dir)?;
        cut.close()?;
        disk.sync()?;
        Ok(contents)
    };
    let contents = fill_empty(&dir, export).await?;
    for name in FILES {
        println!(
            "{:>15} lines in {}",
            HumanCount(contents.lines[name]).to_string(),
            dir.join(name).display()
        );
    }
    eprintln!("Took {:.1} s.", started.elapsed().as_secs_f64());
    Ok(())
}

fn write(backup: &Backup, dir: &Path) -> anyhow::Result<Contents> {
    let layout = backup.layout(&backup.single(vec![LONE.into()]))?;
    // A post that is still in a queue may have been acknowledged.
    let mut outboxes = Vec::new();
    for sender in backup.manifest.cut.senders() {
        outboxes.push((sender, backup.load(&layout, sender)?.outbox().clone()));
    }
    let mut writer = Writer::new(dir)?;
    for shard in layout.shard_ids() {
        let mut state = backup.load(&layout, shard)?;
        outboxes.iter().try_for_each(|(sender, outbox)| state.catch_up(*sender, outbox))?;
        state.facts(|fact| writer.add(fact))?;
    }
    Ok(writer.finish(backup.manifest.time_ms)?)
}
