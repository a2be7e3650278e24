//! The views that a replica has frozen for backups. Every replica keeps one, so that any can serve
//! it, but only one that is asked writes it out. A view goes when its backup stops renewing it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::{
    disk::{
        scratch::Scratch,
        snapshot::{Position, Stored},
    },
    env::{Disk, offload},
    layout::ShardId,
    store::Frozen,
};

/// Until then a view holds on to whatever the shard has since replaced.
pub const CUT_LEASE: Duration = Duration::from_secs(60);
/// How many backups can run at once.
const KEPT_CUTS: usize = 4;

/// Writes the view's files when it is first awaited.
pub type CutFiles = Shared<BoxFuture<'static, Result<Stored, String>>>;

#[derive(Clone, Default)]
pub struct Cuts(watch::Sender<VecDeque<Kept>>);

struct Kept {
    token: u64,
    until: Instant,
    files: CutFiles,
}

impl Cuts {
    pub(super) fn keep(&self, token: u64, shard: ShardId, view: Frozen, disk: Arc<dyn Disk>) {
        let real = disk.clone();
        let save = move || {
            // The segments that the shard's own snapshot has written are not written again.
            let scratch: Arc<dyn Disk> =
                Arc::new(Scratch::new(real, &format!("shard-{shard}."), token)?);
            Stored::save(&scratch, shard, Position::default(), &view)
        };
        let files = async move { offload(&*disk, save).await.map_err(|error| error.to_string()) };
        let kept = Kept { token, until: Instant::now() + CUT_LEASE, files: files.boxed().shared() };
        self.0.send_modify(|all| {
            all.truncate(KEPT_CUTS - 1);
            all.push_front(kept);
        });
        tokio::spawn(self.clone().expire(token));
    }

    async fn expire(self, token: u64) {
        while let Some(until) =
            self.find(token, |kept| kept.until).filter(|&until| Instant::now() < until)
        {
            sleep_until(until).await;
        }
        self.release(token);
    }

    fn find<T>(&self, token: u64, look: impl FnOnce(&Kept) -> T) -> Option<T> {
        self.0.borrow().iter().find(|kept| kept.token == token).map(look)
    }

    /// Waits for the replica to reach the cut, which it never does if it has let it go.
    pub async fn files(&self, token: u64) -> CutFiles {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(files) = self.find(token, |kept| kept.files.clone()) {
                return files;
            }
            _ = changes.changed().await;
        }
    }

    pub fn renew(&self, token: u64) {
        self.0.send_modify(|all| {
            let own = all.iter_mut().filter(|kept| kept.token == token);
            own.for_each(|kept| kept.until = Instant::now() + CUT_LEASE);
        });
    }

    pub fn release(&self, token: u64) {
        self.0.send_modify(|all| all.retain(|kept| kept.token != token));
    }
}
