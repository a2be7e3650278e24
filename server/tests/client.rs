//! The Rust client against real nodes.

mod common;
#[allow(dead_code)]
#[path = "../../client/examples/tiny_twitter.rs"]
mod tiny_twitter;

use std::{collections::BTreeSet, time::Duration};

use common::{Deployment, Node, free_ports};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join_all};
use roostdb_client::{
    Client, Code, Consistency, Cursor, Draft, Error, Id, IdKind, Options, Original, Page,
    PostOptions, ReadFrom, Stream,
};
use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use tokio::net::{TcpListener, TcpStream};

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

fn patient() -> Options {
    Options {
        deadline: PATIENCE,
        retries: u32::MAX,
        connect_timeout: PATIENCE,
        ..Options::default()
    }
}

async fn connect(addr: &str) -> Client {
    Client::connect_with(&[addr], patient()).await.unwrap()
}

/// Returns once every thread has stopped, which is some time after the signal is sent.
fn pause(node: &Node) {
    node.signal(Signal::STOP);
    waitpid(Pid::from_raw(node.pid() as i32), WaitOptions::UNTRACED).unwrap();
}

/// A stream's IDs, newest first.
async fn ids(client: &Client, stream: Stream<'_>) -> Vec<Id> {
    client.feed(stream).map_ok(|tweet| tweet.id).try_collect().await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn tweets_and_follows_are_typed() -> Result<(), Error> {
    let node = Node::start(&["--shards", "4"]);
    let client = connect(&node.addr).await;

    assert_eq!(client.follow("bob", &["al", "cy", "di"]).await?, 3);
    assert_eq!(client.unfollow("bob", &["cy", "ed"]).await?, 1);
    assert_eq!(client.follows("bob", &["al", "cy"]).await?, [true, false]);
    let first = client.following("bob", Cursor::START, 1).await?;
    let rest = client.following("bob", first.next.unwrap(), 5).await?;
    assert_eq!([first.items, rest.items], [["di"], ["al"]]);
    assert_eq!(rest.next, None);
    assert_eq!(client.followers("al", Cursor::START, 5).await?.items, ["bob"]);

    for id in 1..=6 {
        assert!(client.put(Id(id), Draft::new("al", "é\r\n").meta(b"\xff"), Some(id * 10)).await?);
    }
    let tweet = client.tweet(Id(2)).await?.unwrap();
    assert_eq!((&*tweet.author, &*tweet.text, tweet.time_ms), ("al", "é\r\n", 20));
    assert_eq!(tweet.meta, b"\xff"[..]);
    let clash = client.put(Id(2), Draft::new("al", "other"), None).await;
    assert_eq!(clash.unwrap_err().code(), Some(Code::Conflict));
    let two = Page::of(2);
    let pages = [
        (two, [6, 5]),
        (two.before(Id(3)), [2, 1]),
        (two.since(Id(3)), [6, 5]),
        (two.after(Id(3)), [5, 4]),
    ];
    for (page, expected) in pages {
        assert_eq!(client.page_ids(Stream::Friends("bob"), page).await?, expected.map(Id));
    }
    assert!(client.delete_tweet(Id(3)).await?);
    assert_eq!(client.tweets(&[Id(3), Id(2)]).await?, [None, Some(tweet)]);
    let info = client.user_info("al").await?;
    assert_eq!((info.tweets, info.following, info.followers), (5, 0, 1));
    assert_eq!(client.stream_info("al").await?.cap, 1000);

    let once = PostOptions { key: Some("k"), queued: true };
    let id = client.post_with(Draft::new("di", "hi"), once).await?;
    assert_eq!(client.post_with(Draft::new("di", "hi"), once).await?, id);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn conversations_are_typed() -> Result<(), Error> {
    let node = Node::start(&["--shards", "4"]);
    let (client, start) = (connect(&node.addr).await, Cursor::START);
    let root = client.post("al", "why?").await?;
    let draft = Draft::new("bo", "because").reply_to(root).quote(root).mentions(&["cy", "di"]);
    let reply = client.post_with(draft, PostOptions::default()).await?;
    let repost = client.repost("bo", root).await?;
    assert!(client.like(repost, "bo").await? && client.like(root, "cy").await?);

    let page = client.with_viewer("bo").page(Stream::User("bo"), Page::default()).await?;
    let Some(Original::Present(original)) = &page[0].repost_of else { panic!("{page:?}") };
    assert_eq!((original.id, original.likes, original.reposts, original.replies), (root, 2, 1, 1));
    assert!(original.liked && original.reposted);
    assert_eq!((page[1].reply_to, page[1].quote_of), (Some(root), Some(root)));
    assert_eq!(page[1].reply_to_user.as_deref(), Some("al"));
    assert_eq!(client.thread(reply).await?[0].id, root);
    assert_eq!(ids(&client, Stream::Replies(root)).await, [reply]);
    assert_eq!(ids(&client, Stream::Mentions("di")).await, [reply]);
    assert_eq!(client.page_ids(Stream::User("bo"), Page::of(1).no_reposts()).await?, [reply]);
    let no_replies = client.feed(Stream::User("bo")).no_replies().map_ok(|tweet| tweet.id);
    assert_eq!(no_replies.try_collect::<Vec<Id>>().await?, [repost]);
    assert_eq!(client.likers(root, start, 5).await?.items, ["cy", "bo"]);
    assert_eq!(client.reposters(root, start, 5).await?.items, ["bo"]);
    assert_eq!(client.likes("cy", start, 5).await?.items, [root]);

    assert_eq!((client.mute("al", &["cy"]).await?, client.block("al", &["di"]).await?), (1, 1));
    assert_eq!(client.muted("al", start, 5).await?.items, ["cy"]);
    assert_eq!(client.blocked("al", start, 5).await?.items, ["di"]);
    assert_eq!(client.with_viewer("al").likers(root, start, 5).await?.items, ["bo"]);
    assert_eq!(client.with_viewer("di").tweets(&[root]).await?, [None]);
    assert_eq!(client.like(root, "di").await.unwrap_err().code(), Some(Code::Denied));
    assert_eq!((client.unmute("al", &["cy"]).await?, client.unblock("al", &["di"]).await?), (1, 1));
    assert!(client.unlike(root, "cy").await? && client.unrepost("bo", root).await?);

    client.put(Id(1), Draft::repost("cy", root), None).await?;
    client.erase("al").await?;
    assert_eq!(client.tweet(Id(1)).await?.unwrap().repost_of, Some(Original::Missing));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn keys_and_ids_are_typed() -> Result<(), Error> {
    let node = Node::start(&["--shards", "4"]);
    let client = connect(&node.addr).await;

    assert_eq!(client.list_add("l", Some(3), &[1, 2, 3, 4].map(Id)).await?, 3);
    assert_eq!(client.list_remove("l", &[Id(1), Id(3)]).await?, 1);
    assert_eq!(client.list_get("l", Page::default()).await?, [Id(4), Id(2)]);
    assert_eq!(client.list_len("l").await?, 2);
    client.put(Id(2), Draft::new("al", "hi"), None).await?;
    assert_eq!(ids(&client, Stream::List(b"l")).await, [Id(2)]);
    assert_eq!(client.get("l").await.unwrap_err().code(), Some(Code::WrongType));

    assert!(!client.replace("s", "0").await? && client.set_new("s", "1").await?);
    assert!(!client.set_new("s", "2").await? && client.replace("s", "3").await?);
    assert_eq!((client.increment("s").await?, client.increment_by("s", -9).await?), (4, -5));
    assert_eq!(client.get_many(&["none", "s"]).await?, [None, Some("-5".into())]);
    assert_eq!(client.exists(&["s", "l", "none"]).await?, 2);
    assert_eq!(client.delete(&["s", "l", "none"]).await?, 2);
    let larger_than_a_connections_room = vec![7; 9 << 20];
    client.set("large", &larger_than_a_connections_room).await?;
    assert!(client.get("large").await?.unwrap() == larger_than_a_connections_room);

    let id = client.next_id().await?;
    assert!(client.next_ids(3).await?.iter().all(|later| *later > id));
    assert_eq!(client.decode_id(&id.to_string(), None).await?.time_ms, id.parts().time_ms);
    let ulid = &client.next_ids_of(IdKind::Ulid, 1).await?[0];
    assert_eq!(client.decode_id(ulid, Some(IdKind::Ulid)).await?.worker, None);
    assert_eq!(client.hash_id("a").await?.len(), 36);

    client.ping().await?;
    assert_eq!(client.echo("hi").await?, "hi");
    assert!(client.help(Some("get")).await?.starts_with("GET key"));
    assert_eq!(client.info().await?["process_id"], node.pid().to_string());
    assert_eq!(client.shards().await?.len(), 4);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_feed_runs_past_the_cap_to_the_first_tweet() {
    let node = Node::start(&["--shards", "2", "--stream-cap", "8"]);
    let client = connect(&node.addr).await;
    client.follow("bob", &["u0", "u1", "u2"]).await.unwrap();
    let authors: Vec<String> = (0..100).map(|n| format!("u{}", n % 3)).collect();
    let mut posted = try_join_all(authors.iter().map(|by| client.post(by, "hi"))).await.unwrap();
    posted.sort_by(|a, b| b.cmp(a));
    assert_eq!(ids(&client, Stream::Friends("bob")).await, posted);
    let mut resumed = client.feed(Stream::Friends("bob")).before(posted[41]);
    assert_eq!(resumed.next().await.unwrap().unwrap().id, posted[42]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_example_runs() {
    let node = Node::start(&[]);
    let mut shown = Vec::new();
    tiny_twitter::tour(&connect(&node.addr).await, &mut shown).await.unwrap();
    let expected = "\
Home of @ada
  @ada: The engine weaves algebra.
  @alan: Can machines think?
  @grace: Found a moth in relay 70.
Profile of @grace, whom 2 follow
  followed by @alan
  followed by @ada
  Found a moth in relay 70.
Live for @ada
  @alan to @grace: So that is a bug.
  @grace reposted @charles: The mill is finished.
Above @alan's reply, as @ada sees it
  @grace: Found a moth in relay 70. (likes: 1, hers: true, replies: 1)
";
    assert_eq!(String::from_utf8(shown).unwrap(), expected);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn deadlines_and_cancellation_cross_no_replies() {
    let node = Node::start(&[]);
    let client = connect(&node.addr).await;
    client.set("a", "1").await.unwrap();
    client.set("b", "2").await.unwrap();
    client.ping().await.unwrap();

    pause(&node);
    let hasty = client.with_deadline(Duration::from_millis(50));
    assert!(client.get("a").now_or_never().is_none());
    assert_eq!(hasty.get("a").await, Err(Error::TimedOut));
    let Err(Error::Unknown { retry_key, .. }) = hasty.post("al", "hi").await else { panic!() };
    node.signal(Signal::CONT);

    assert_eq!(client.get("b").await.unwrap().unwrap(), "2");
    let again = PostOptions { key: retry_key.as_deref(), ..Default::default() };
    let id = client.post_with(Draft::new("al", "hi"), again).await.unwrap();
    assert_eq!(ids(&client, Stream::User("al")).await, [id]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_lost_connection_is_opened_again_with_the_password() {
    let mut node = Node::start(&["--password", "s3cret"]);
    let log_in = async |password: Option<&str>| {
        let options = Options { password: password.map(str::to_owned), ..patient() };
        Client::connect_with(&[&node.addr], options).await
    };
    assert_eq!(log_in(None).await.unwrap_err().code(), Some(Code::NoAuth));
    assert_eq!(log_in(Some("wrong")).await.unwrap_err().code(), Some(Code::WrongPass));
    let client = log_in(Some("s3cret")).await.unwrap();
    let first = client.post("al", "before").await.unwrap();

    node.kill();
    node.spawn();
    let second = client.post("al", "after").await.unwrap();
    assert_eq!(ids(&client, Stream::User("al")).await, [second, first]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_lone_node_is_reached_through_its_port_mapping() {
    let node = Node::start(&[]);
    let mapping = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (outer, inner) = (mapping.local_addr().unwrap().to_string(), node.addr.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = mapping.accept().await {
            let mut far = TcpStream::connect(&inner).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let dead_seed = format!("127.0.0.1:{}", free_ports(1));
    let client = Client::connect_with(&[&dead_seed, &outer], patient()).await.unwrap();
    client.set("a", "1").await.unwrap();
    assert!(format!("{client:?}").contains(&outer));
}

/// Posts go on while their shard's leader is lost. None is lost or doubled, in a live feed either.
async fn fail_over(lose: fn(&mut Node)) {
    let mut deployment = Deployment::start(1, 3, 3, &[]);
    let leader = deployment.leader_of("al", 0);
    let options = Options { deadline: PATIENCE, retries: u32::MAX, ..Options::default() };
    let client = Client::connect_with(&deployment.addrs(), options).await.unwrap();
    let live = client.live("al", client.poll_start("al").await.unwrap());
    let heard = tokio::spawn(live.take(8 * 25).map_ok(|tweet| tweet.id).try_collect::<Vec<Id>>());
    let (warm, mut warmed) = tokio::sync::mpsc::unbounded_channel();
    let writers = (0..8).map(|_| {
        let (client, warm) = (client.clone(), warm.clone());
        tokio::spawn(async move {
            let mut posted = Vec::new();
            for _ in 0..25 {
                posted.push(client.post("al", "hi").await.unwrap());
                warm.send(()).unwrap();
            }
            posted
        })
    });
    let writers = try_join_all(writers);
    warmed.recv().await;
    lose(&mut deployment.nodes[leader]);

    let mut posted = writers.await.unwrap().concat();
    posted.sort_by(|a, b| b.cmp(a));
    assert_eq!(ids(&client, Stream::User("al")).await, posted);
    assert!(heard.await.unwrap().unwrap().iter().rev().eq(&posted));
}

#[tokio::test]
async fn posts_outlive_a_killed_leader() {
    fail_over(Node::kill).await;
}

#[tokio::test]
async fn posts_outlive_a_paused_leader() {
    fail_over(|node| pause(node)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn stale_reads_go_on_without_a_quorum() {
    let mut deployment = Deployment::start(1, 3, 1, &[]);
    let client = connect(&deployment.nodes[0].addr).await;
    client.set("a", "1").await.unwrap();
    let survivor = Client::for_node(&deployment.nodes[2].addr, patient());
    assert_eq!(survivor.get("a").await.unwrap().unwrap(), "1");
    deployment.nodes[..2].iter_mut().for_each(Node::kill);

    assert_eq!(client.with_consistency(Consistency::Stale).get("a").await.unwrap().unwrap(), "1");
    assert!(client.with_deadline(Duration::from_millis(300)).get("a").await.is_err());
}

/// Uses every kind of placement, and checks the answers.
async fn exercise(client: &Client, round: usize) -> Result<(), Error> {
    let users: Vec<String> = (0..24).map(|n| format!("r{round}u{n}")).collect();
    let posted = try_join_all(users.iter().map(|user| client.post(user, user))).await?;
    try_join_all(users.iter().map(|user| client.set(user, user))).await?;
    client.follow(&users[0], &users).await?;
    for reader in [client.clone(), client.with_reads_from(ReadFrom::Replicas)] {
        let tweets = reader.tweets(&posted).await?;
        assert!(tweets.iter().flatten().map(|tweet| &*tweet.text).eq(&users));
        assert!(reader.get_many(&users).await?.iter().flatten().eq(&users));
        let home: BTreeSet<Id> =
            ids(&reader, Stream::Friends(&users[0])).await.into_iter().collect();
        assert_eq!(home, posted.iter().copied().collect());
    }
    assert_eq!(client.delete(&users).await?, 24);
    assert!(client.delete_tweet(posted[0]).await?);
    client.next_id().await.map(drop)
}

async fn nothing_is_forwarded(deployment: Deployment) {
    let forwarded = || -> u64 {
        deployment.nodes.iter().map(|node| node.connect().info("forwarded_commands")).sum()
    };
    let client = connect(&deployment.nodes[0].addr).await;
    // Leaders move for a while after the start, as they spread over the nodes.
    for round in 1.. {
        let before = forwarded();
        exercise(&client, round).await.unwrap();
        if forwarded() == before {
            break;
        }
        assert!(round < 50, "every round was forwarded");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let before = forwarded();
    exercise(&Client::for_node(&deployment.nodes[0].addr, patient()), 0).await.unwrap();
    assert!(forwarded() > before, "a client that does not route goes uncounted");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn commands_go_straight_to_their_owners_among_more_nodes_than_replicas() {
    nothing_is_forwarded(Deployment::start(1, 4, 4, &[])).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn commands_go_straight_to_their_owners_in_two_clusters() {
    nothing_is_forwarded(Deployment::start(2, 3, 2, &[])).await;
}
