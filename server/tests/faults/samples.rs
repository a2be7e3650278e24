//! One of each thing that is logged, saved or sent. They pin the formats and seed the fuzzing, so
//! a new variant belongs here.

use std::{collections::BTreeMap, fs, io, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use openraft::{
    alias::VoteOf,
    raft::{AppendEntriesRequest, VoteRequest, VoteResponse},
};
use roostdb::{
    cluster::{self, Ops, Testimony, backup::Fetch},
    codec,
    disk::{
        log::{Body, Change, Entry, Files, Log, LogId, Members, Vote},
        roster::Roster,
        snapshot::{Part, Position, Stored},
    },
    env::{Directory, Disk},
    layout::{Epoch, Identity, Layout, NodeId, Seat, ShardId, Topology},
    peer::Topic,
    raft::{self, Mark, Witness},
    store::{
        Setup, Shard,
        allocator::Taken,
        custody::{Handover, Signal},
        op::{
            Answer, Batch, Belief, Content, Effect, Links, Op, PostKey, Stamp, Target, Tie, Trail,
        },
        parcel::Piece,
        query::{self, Query},
    },
};
use roostdb_protocol::{Code, Id, IdKind, Window};

pub const SHARD: ShardId = ShardId(0);
const TIME_MS: u64 = 1_800_000_000_000;
const LAST: LogId = LogId { term: 2, index: 2 };
const SEAT: Seat = NodeId(1).founding_seat();
const VOTE: Vote = Vote { term: 2, node: SEAT, committed: true };
const CONTENT: Content =
    Content { author: "bob", text: "an owl, #rust @ann", meta: b"m", links: None };

pub fn layout(addrs: [&str; 2]) -> Layout {
    Topology::single(addrs.map(String::from).into(), Some(2)).lay_out().unwrap()
}

pub fn setup() -> Setup {
    let placement = layout(["a:1", "b:2"]).placement;
    Setup {
        placement,
        stream_cap: 2,
        segment_bytes: 100,
        feed_events: 4,
        resident_bytes: usize::MAX,
    }
}

fn effects() -> Vec<u8> {
    let (author, user, id, adds) = ("bob", "bob", Id(20), true);
    let stored = (20..24).map(|id| Effect::StoreBody { id: Id(id), time_ms: 7, content: CONTENT });
    let others = [
        Effect::DeleteBody(Id(23)),
        Effect::InStream { author, id, repost_of: None, adds },
        Effect::Mention { user, id, adds },
        Effect::Reply { parent: id, id: Id(21), adds },
        Effect::Ask { target: Id(30), id, trail: Trail::default().step(Id(31), Id(30)).unwrap() },
        Effect::Tell {
            id: Id(21),
            target: id,
            is: Target::OriginalBy(user),
            trail: Trail::default(),
        },
        Effect::TellMore { target: id, is: Target::RepostOf(Id(9)) },
        Effect::Reposted { user, id, original: Id(9), adds },
        Effect::Reposter { id, user, adds },
        Effect::Liked { user, id, adds },
        Effect::Unlike { id, user },
        Effect::Follower { user, follower: "cat", adds },
        Effect::Unfollow { user, target: "dan" },
        Effect::BlockedBy { user, blocker: "eve", adds },
        Effect::Signal(Signal::Parcel { bytes: b"", is_last: true }),
        Effect::Signal(Signal::Liker { id, user, adds }),
        Effect::Signal(Signal::Switched(Epoch(0))),
        Effect::Signal(Signal::Taken(Taken { below: id, ahead: vec![id] })),
        Effect::Signal(Signal::Released(Epoch(0))),
        Effect::Signal(Signal::Gate { giver: ShardId(1), epoch: Epoch(0) }),
    ];
    let framed = |effect| {
        [&(codec::encode(&effect).len() as u32).to_le_bytes()[..], &codec::encode(&effect)].concat()
    };
    stored.chain(others).flat_map(framed).collect()
}

fn pieces() -> Vec<Piece> {
    vec![
        Piece::User("bob".into()),
        Piece::Followers("bob".into()),
        Piece::Tweet(Id(20)),
        Piece::Key(b"string".to_vec().into()),
        Piece::Reposts("bob".into(), Id(9)),
        Piece::Retry("bob".into(), [1; 12], 5, Id(9)),
    ]
}

fn batch() -> Batch {
    let (effects, ids) = (effects(), vec![Id(1), Id(300), Id(1 << 40)]);
    let (user, key) = ("bob", PostKey { key: b"key", content: 5 });
    let links = Links {
        reply_to: Some(Id(9)),
        reply_to_user: Some(user),
        quote_of: Some(Id(8)),
        repost_of: None,
        mentions: vec!["cat"],
    };
    let tie = |tie, target| Op::Tie { tie, user, targets: vec![target], adds: true };
    let what = setup().placement.moving(SHARD, ShardId(1), 8192);
    let hand_over = |step| Op::HandOver(what.clone().into(), step);
    let ops = [
        Op::Post { content: CONTENT, key: Some(key), queued: false },
        Op::Post {
            content: Content { links: Some(links.into()), ..CONTENT },
            key: None,
            queued: true,
        },
        Op::RepeatPost { author: user, key },
        Op::Put { id: Id(9), content: CONTENT, originals: [None; 3], time_ms: Some(5) },
        Op::DeleteTweet(Id(10)),
        Op::Repost { user, original: Id(9), author: user },
        Op::Unrepost { user, original: Id(8) },
        Op::Like { id: Id(9), user, adds: true },
        tie(Tie::Follow, "ann"),
        tie(Tie::Mute, "cat"),
        tie(Tie::Block, "dan"),
        Op::Erase { user: "fay" },
        Op::ListAdd { key: b"list", cap: Some(3), ids },
        Op::ListRemove { key: b"list", ids: vec![Id(1)] },
        Op::Set { key: b"string", value: b"value", only_if_exists: Some(false) },
        Op::DeleteKeys(vec![b"gone"]),
        Op::Increment { key: b"count", by: -3 },
        Op::Reserve(IdKind::Mastodon),
        Op::Fence(Id(11)),
        Op::Deliver { from: ShardId(1), offset: 0, effects: &effects },
        Op::Trim { to: ShardId(1), delivered: 0 },
        Op::Settle(None),
        Op::Checksum(12),
        Op::Expect(Some(Belief { tenure: Epoch(0), shards: 2 })),
        Op::Amend(Layout { version: 1, ..layout(["a:1", "b:2"]) }.into()),
        hand_over(Handover::Begin),
        hand_over(Handover::Copy(pieces())),
        hand_over(Handover::Announce),
        hand_over(Handover::Sweep(Vec::new())),
        hand_over(Handover::End),
        Op::Hold,
        Op::Cut(13),
    ];
    let stamp = Stamp { time_ms: TIME_MS, max_following: 9, ..Stamp::default() };
    Batch { stamp, ops: ops.iter().flat_map(codec::encode).collect() }
}

fn members() -> Members {
    let seats = [NodeId(0).founding_seat(), SEAT];
    Members { voters: vec![seats.into()], nodes: seats.into() }
}

pub fn entries() -> Vec<Entry> {
    let bodies = [Body::Members(members()), Body::Blank, Body::Batch(batch())];
    (0..)
        .zip(bodies)
        .map(|(index, body)| Entry { id: LogId { term: index, index }, body })
        .collect()
}

pub fn changes() -> Vec<Change> {
    let first = LogId { term: 0, index: 0 };
    let rest =
        [Change::Vote(VOTE), Change::Commit(LAST), Change::Truncate(3), Change::Purge(first)];
    let appends = entries().into_iter().map(Change::Append);
    [Change::Vacate, Change::Seat(0)].into_iter().chain(appends).chain(rest).collect()
}

pub fn shard() -> Shard {
    let mut shard = Shard::new(SHARD, &setup());
    shard.apply(&batch()).unwrap();
    shard
}

pub fn log_files(disk: &Arc<dyn Disk>) -> Files {
    Files { disk: disk.clone(), identity: Identity(7), file_bytes: 256 }
}

/// A whole data directory, by the names of its files.
pub async fn directory(dir: &Path) -> io::Result<(Arc<dyn Disk>, BTreeMap<String, Vec<u8>>)> {
    let disk: Arc<dyn Disk> = Arc::new(Directory::lock(dir)?);
    let (layout, met) = (layout(["a:1", "b:2"]), [(NodeId(1), Identity(8))].into());
    Roster { met, founded: true, ..Roster::unfounded(Identity(7), NodeId(0), layout) }
        .save(&*disk)?;
    let position = Position { applied: Some(LAST), members: members(), members_at: Some(LAST) };
    Stored::save(&disk, SHARD, position, &shard().freeze())?;
    log_files(&disk).create()?;
    let (log, flusher) = Log::open(log_files(&disk), 0)?;
    let write = async {
        for change in changes() {
            log.write_durably(SHARD, [change]).await?;
        }
        log.write_durably(SHARD, []).await
    };
    tokio::select! {
        failed = flusher.run() => failed?,
        written = write => written?,
    }
    let read = |name: String| Ok((name.clone(), fs::read(dir.join(name))?));
    let files = disk.list()?.into_iter().map(read).collect::<io::Result<_>>()?;
    Ok((disk, files))
}

/// The payloads of peer calls.
pub fn calls() -> Vec<(&'static str, Bytes)> {
    let cluster = |call: cluster::Call<'_>| codec::encode(&call.on_wire());
    let raft =
        |call: raft::Call| codec::encode(&(Topic::Raft, SHARD, NodeId(0).founding_seat(), call));
    let (mark, window) = (Mark::default(), Window::newest(20));
    let get = query::Get { key: b"string" };
    let merge = query::Merge { authors: vec!["bob"], window };
    let tweets = query::Tweets { ids: vec![Id(9)], with_bodies: true, viewer: None };
    let feed = query::FeedFrom { position: 0, most: 5 };
    let last = query::HidesAnyone { user: "bob" };
    let queries =
        [get.for_peer(), merge.for_peer(), tweets.for_peer(), feed.for_peer(), last.for_peer()];
    let queries = queries.map(|query| (SHARD, mark, query)).into();
    let append = AppendEntriesRequest {
        vote: VOTE.into(),
        prev_log_id: Some(LAST.into()),
        entries: entries().into_iter().take(2).map(Into::into).collect(),
        leader_commit: Some(LAST.into()),
    };
    let vote = || VoteRequest::new(VOTE.into(), Some(LAST.into()));
    let fetch = Fetch { token: 1, shard: SHARD, at: Some((Part::Main, 2)) };
    let offer = raft::Step::Offer((2, Some(LAST)), Part::Segment { number: 1, digest: 2 });
    vec![
        ("witness", cluster(cluster::Call::Witness(vec![SHARD, ShardId(1)]))),
        ("read", cluster(cluster::Call::Read { wait: Duration::from_millis(1), queries })),
        ("write", cluster(cluster::Call::Write(SHARD, Ops::one(&Op::Checksum(1))))),
        ("mint", cluster(cluster::Call::Mint(SHARD, IdKind::Discord, 3))),
        ("may lead", cluster(cluster::Call::MayLead)),
        ("checksum", cluster(cluster::Call::Checksum(SHARD, 1))),
        ("fetch cut", cluster(cluster::Call::FetchCut(fetch))),
        ("keep cuts", cluster(cluster::Call::KeepCuts(1, SHARD))),
        ("compare layouts", cluster(cluster::Call::CompareLayouts(1))),
        ("adopt", cluster(cluster::Call::Adopt(layout(["a:1", "b:2"]).into()))),
        ("append", raft(raft::Call::Append(append))),
        ("pre-vote", raft(raft::Call::PreVote(vote()))),
        ("vote", raft(raft::Call::Vote(vote()))),
        ("snapshot", raft(raft::Call::Snapshot(offer))),
    ]
}

/// What the answers to peer calls are made of.
pub fn answers() -> Vec<(&'static str, Bytes)> {
    let mark = Some(Mark { index: 3, feed: 4, tenure: Epoch(5) });
    let answers = [
        Answer::Ok,
        Answer::Null,
        Answer::Integer(-1),
        Answer::Id(Id(9)),
        Answer::Span(1..2),
        Answer::Offset(3),
        Answer::Settled(4, 2),
        Answer::Fenced(Id(9), Epoch(1)),
        Answer::Moved(Epoch(1)),
        Code::TryAgain.because("why").into(),
    ];
    let witness = Witness { term: 2, leader: Some(NodeId(1)), mark };
    let voted = VoteResponse::<raft::Types>::new(
        VoteOf::<raft::Types>::from(VOTE),
        Some(LAST.into()),
        true,
    );
    vec![
        ("witness", codec::encode(&Testimony { seat: SEAT, witness, members: Some(members()) })),
        ("write", codec::encode(&answers[..])),
        ("append", codec::encode(&raft::Appended::Matched(Some(LAST.into())))),
        ("vote", codec::encode(&voted)),
    ]
}

/// The payload with which the second of two nodes greets the first. It is written out here, as is
/// [`frame`], so a real node that accepts the two of them pins their formats.
pub fn hello(layout: &Layout) -> Bytes {
    codec::encode(&("", 0u32, layout, NodeId(0), (NodeId(1), Identity(8), TIME_MS, layout)))
}

pub fn frame(call: u64, payload: &[u8]) -> Vec<u8> {
    let checked = [&[1][..], &call.to_le_bytes(), payload].concat();
    let header = [payload.len() as u32, crc32fast::hash(&checked)].map(u32::to_le_bytes);
    [header.as_flattened(), &checked].concat()
}
