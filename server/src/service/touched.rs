//! Where a run of writes must be cut, because planning one reads what an earlier one changes.

use std::collections::BTreeSet;

use roostdb_protocol::{
    Id,
    command::{Tie, Write},
};

use super::subjects::{Subject, links};
use crate::{store::op::Targets, timeline::Reading};

/// The tweets whose plans a write can change.
#[derive(Default)]
pub struct Touched {
    ids: BTreeSet<Id>,
    all: bool,
    reposts: bool,
}

impl Touched {
    /// Notes `write`, unless planning it must wait for the writes so far to be done.
    pub fn admits(&mut self, write: &Write<'_>) -> bool {
        let mut read = reads(write).into_iter().flatten();
        // Unreposts are cut apart only if `unreposts_a_repost`.
        let all = self.all || (self.reposts && !is_unrepost(write));
        if read.any(|id| all || self.ids.contains(&id)) {
            return false;
        }
        match *write {
            Write::Put { id, .. } => _ = self.ids.insert(id),
            // The tweet that is read may be a repost of the one that is deleted.
            Write::DeleteTweet(_) | Write::Tie { tie: Tie::Block, .. } => self.all = true,
            Write::Repost { adds: false, .. } => self.reposts = true,
            _ => {}
        }
        true
    }
}

/// An earlier unrepost of the run may be about to delete the repost that this write names. Only a
/// read can tell, so it is asked while the run is planned.
pub async fn unreposts_a_repost(
    reading: &Reading<'_>,
    write: &Write<'_>,
    last: &mut Option<(Id, Subject)>,
) -> bool {
    let Write::Repost { id, adds: false, .. } = *write else { return false };
    !Subject::recall(reading, id, last).await.is_ok_and(|subject| subject.id == id)
}

fn is_unrepost(write: &Write<'_>) -> bool {
    matches!(write, Write::Repost { adds: false, .. })
}

fn reads(write: &Write<'_>) -> Targets {
    match write {
        Write::Post { draft, .. } | Write::Put { draft, .. } => links(draft),
        Write::Repost { id, .. } | Write::Like { id, .. } => [Some(*id), None, None],
        _ => [None; 3],
    }
}
