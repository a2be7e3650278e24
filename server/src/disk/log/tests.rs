//! The log on real files.

use std::{fs, ops::Range, path::Path};

use super::*;
use crate::{
    env::Directory,
    layout::{Identity, NodeId},
    store::op::Batch,
};

const SHARD: ShardId = ShardId(3);

fn files(dir: &Path, file_bytes: usize) -> Files {
    Files { disk: Arc::new(Directory::lock(dir).unwrap()), identity: Identity(7), file_bytes }
}

fn entry(index: u64) -> Entry {
    let batch = Batch { ops: vec![index as u8 + 1; 20].into(), ..Batch::default() };
    Entry { id: LogId { term: 1, index }, body: Body::Batch(batch) }
}

/// Opens the log, lets `work` use it, and closes it.
async fn with_log<T>(files: &Files, work: impl AsyncFnOnce(&Log) -> T) -> io::Result<T> {
    let (log, flusher) = Log::open(files.clone(), 0)?;
    tokio::select! {
        failed = flusher.run() => Err(failed.unwrap_err()),
        value = work(&log) => Ok(value),
    }
}

async fn append(files: &Files, indexes: Range<u64>) {
    let work = async |log: &Log| {
        for index in indexes {
            log.write_durably(SHARD, [Change::Append(entry(index))]).await.unwrap();
        }
        log.write_durably(SHARD, []).await.unwrap();
    };
    with_log(files, work).await.unwrap();
}

async fn read_all(files: &Files) -> io::Result<Vec<Entry>> {
    with_log(files, async |log| log.entries(SHARD, 0..u64::MAX, usize::MAX).await).await?
}

#[tokio::test]
async fn a_last_write_torn_at_any_byte_loses_only_itself() {
    let dir = tempfile::tempdir().unwrap();
    let (files, path) = (files(dir.path(), 512), dir.path().join("log-00000001"));
    files.create().unwrap();
    append(&files, 0..2).await;
    let before = fs::read(&path).unwrap();
    append(&files, 2..3).await;
    let mut after = fs::read(&path).unwrap();
    // The end mark is written only after the sync.
    let mark = after.windows(3).rposition(|bytes| bytes == b"log").unwrap();
    after[mark..].fill(0);
    for cut in 0..=mark {
        for (head, rest) in [(&after, &before), (&before, &after)] {
            let torn = [&head[..cut], &rest[cut..]].concat();
            fs::write(&path, &torn).unwrap();
            let kept = if torn == after { 3 } else { 2 };
            append(&files, kept..4).await;
            assert_eq!(read_all(&files).await.unwrap(), Vec::from_iter((0..4).map(entry)), "{cut}");
        }
    }
}

#[tokio::test]
async fn a_flipped_bit_or_a_cut_never_loses_a_synced_entry_silently() {
    let dir = tempfile::tempdir().unwrap();
    let files = files(dir.path(), 128);
    files.create().unwrap();
    append(&files, 0..5).await;
    let paths = (1..=2).map(|number| dir.path().join(format!("log-0000000{number}")));
    let whole: Vec<_> = paths.map(|path| (fs::read(&path).unwrap(), path)).collect();
    let mut caught = 0;
    for (bytes, path) in &whole {
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            for harmed in [&flipped[..], &bytes[..at]] {
                whole.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
                fs::write(path, harmed).unwrap();
                match read_all(&files).await {
                    Ok(entries) => assert_eq!(entries.len(), 5, "{path:?} at {at}"),
                    Err(error) => {
                        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
                        caught += 1;
                    }
                }
            }
        }
    }
    assert!(caught > 400, "{caught}");
}

#[tokio::test]
async fn a_missing_file_is_named() {
    for gone in 1..=3 {
        let dir = tempfile::tempdir().unwrap();
        let files = files(dir.path(), 128);
        files.create().unwrap();
        append(&files, 0..8).await;
        assert_eq!(files.disk.list().unwrap().len(), 3);
        let name = format!("log-0000000{gone}");
        files.disk.remove(&name).unwrap();
        let error = read_all(&files).await.unwrap_err().to_string();
        assert!(error.contains(&name), "{error}");
    }
}

#[tokio::test]
async fn purging_removes_files_and_keeps_a_quiet_shards_vote() {
    let dir = tempfile::tempdir().unwrap();
    let files = files(dir.path(), 128);
    files.create().unwrap();
    let (quiet, vote) =
        (ShardId(9), Vote { term: 4, node: NodeId(2).founding_seat(), committed: true });
    with_log(&files, async |log| log.write_durably(quiet, [Change::Vote(vote)]).await)
        .await
        .unwrap()
        .unwrap();
    append(&files, 0..30).await;
    let purge = async |log: &Log| {
        log.write_durably(SHARD, [Change::Purge(entry(25).id)]).await.unwrap();
        // The committed entries now come from the disk.
        (0..2).for_each(|_| log.commit(SHARD, entry(28).id));
        log.write_durably(SHARD, []).await.unwrap();
        log.entries(SHARD, 0..99, usize::MAX).await.unwrap()
    };
    let kept = Vec::from_iter((26..30).map(entry));
    assert_eq!(with_log(&files, purge).await.unwrap(), kept);
    assert!(files.disk.list().unwrap().len() <= 4);
    assert_eq!(read_all(&files).await.unwrap(), kept);
    assert_eq!(
        with_log(&files, async |log| log.inspect(quiet, |log| log.vote)).await.unwrap(),
        Some(vote)
    );
}
