//! openraft's types, to and from those that the disk holds. The formats are ours, so that an
//! upgrade of openraft cannot change them.

use openraft::{
    EmptyNode, EntryPayload, Membership, StoredMembership,
    alias::{EntryOf, LogIdOf, MembershipOf, SnapshotMetaOf, StoredMembershipOf, VoteOf},
    impls::leader_id_std::LeaderId,
};

use crate::{
    disk::{
        log::{Body, Entry, LogId, Members, Vote},
        snapshot::Position,
    },
    layout::Seat,
    store::op::{Applied, Batch},
};

openraft::declare_raft_types!(
    pub Types:
        D = Batch,
        R = Applied,
        NodeId = Seat,
        Node = EmptyNode,
        LeaderId = LeaderId<u64, Seat>,
        ErrorSource = openraft::AnyError,
);

impl From<LogIdOf<Types>> for LogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<LogId> for LogIdOf<Types> {
    fn from(id: LogId) -> Self {
        Self::new_term_index(id.term, id.index)
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self {
            term: vote.leader_id.term,
            node: vote.leader_id.voted_for,
            committed: vote.committed,
        }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        Self { committed: vote.committed, ..Self::new(vote.term, vote.node) }
    }
}

impl From<&MembershipOf<Types>> for Members {
    fn from(membership: &MembershipOf<Types>) -> Self {
        let nodes = membership.nodes().map(|(&node, _)| node).collect();
        Self { voters: membership.get_joint_config().clone(), nodes }
    }
}

impl From<Members> for MembershipOf<Types> {
    fn from(members: Members) -> Self {
        Membership::new_with_defaults(members.voters, members.nodes)
    }
}

impl From<EntryOf<Types>> for Entry {
    fn from(entry: EntryOf<Types>) -> Self {
        let body = match entry.payload {
            EntryPayload::Blank => Body::Blank,
            EntryPayload::Normal(batch) => Body::Batch(batch),
            EntryPayload::Membership(membership) => Body::Members((&membership).into()),
        };
        Self { id: entry.log_id.into(), body }
    }
}

impl From<Entry> for EntryOf<Types> {
    fn from(entry: Entry) -> Self {
        let payload = match entry.body {
            Body::Blank => EntryPayload::Blank,
            Body::Batch(batch) => EntryPayload::Normal(batch),
            Body::Members(members) => EntryPayload::Membership(members.into()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}

impl From<&Position> for SnapshotMetaOf<Types> {
    fn from(position: &Position) -> Self {
        let last_membership: StoredMembershipOf<Types> = StoredMembership::new(
            position.members_at.map(Into::into),
            position.members.clone().into(),
        );
        Self { last_log_id: position.applied.map(Into::into), last_membership }
    }
}
