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

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::{env::Directory, layout::Topology, settings::Settings, store::Shard};

    #[tokio::test(start_paused = true)]
    async fn a_view_lasts_as_long_as_it_is_renewed() {
        let (dir, cuts) = (tempfile::tempdir().unwrap(), Cuts::default());
        let disk: Arc<dyn Disk> = Arc::new(Directory::lock(dir.path()).unwrap());
        let layout = Topology::single(vec!["host:1".into()], None).lay_out().unwrap();
        let shard = Shard::new(ShardId(0), &Settings::default().setup(&layout, &layout));
        (1..=2).for_each(|token| cuts.keep(token, ShardId(0), shard.freeze(), disk.clone()));
        let kept = || [1, 2].map(|token| cuts.find(token, |_| ()).is_some());
        sleep(CUT_LEASE * 2 / 3).await;
        cuts.renew(1);
        sleep(CUT_LEASE * 2 / 3).await;
        assert_eq!(kept(), [true, false]);
        sleep(CUT_LEASE).await;
        assert_eq!(kept(), [false, false]);
    }
}
