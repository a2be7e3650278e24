//! The client against scripted faults, on a paused clock.

mod mock;

use std::{collections::BTreeSet, time::Duration};

use futures_util::{FutureExt, future::join_all};
use mock::{Act, Network, Seen, reply};
use roostdb_client::{Code, Consistency, Error, Id, Options, PollCursor, ReadFrom, Stream};
use tokio::time::{Instant, sleep};

/// Names in the slots of the shards that a and b lead at first.
const ON_A: &str = "bar";
const ON_B: &str = "foo";

fn bulk(text: &str) -> String {
    format!("${}|{text}|", text.len())
}

fn echo(seen: &Seen) -> Act {
    reply(bulk(&seen.words[1]))
}

/// Plays `acts` in order, and then repeats `last`.
fn in_order<const N: usize>(acts: [Act; N], last: &'static str) -> impl FnMut(&Seen) -> Act {
    let mut acts = acts.into_iter();
    move |_| acts.next().unwrap_or_else(|| reply(last))
}

#[tokio::test(start_paused = true)]
async fn calls_share_a_pipeline_and_cancelled_ones_cross_no_reply() {
    let (network, client) = Network::start(echo).await;
    client.get("{foo}").await.unwrap();
    let calls = (0..20_000).map(|n| {
        let client = client.clone();
        tokio::spawn(async move {
            let key = format!("{{foo}}{n}");
            assert!(client.get("{foo}cancelled").now_or_never().is_none());
            assert_eq!(client.get(&key).await.unwrap().unwrap(), key);
        })
    });
    join_all(calls).await.into_iter().for_each(Result::unwrap);
    let seen = network.seen();
    assert!(seen.iter().any(|seen| seen.words[1] == "{foo}cancelled"));
    assert!(seen.iter().all(|other| other.connection == seen[0].connection));
    assert!(network.0.lock().largest_batch >= 50);
}

#[tokio::test(start_paused = true)]
async fn writes_and_each_kind_of_read_have_their_own_connection() {
    let (network, client) = Network::start(|_| reply(":1|")).await;
    client.increment(ON_A).await.unwrap();
    client.list_len(ON_A).await.unwrap();
    client.with_consistency(Consistency::Stale).list_len(ON_A).await.unwrap();
    let connections: BTreeSet<usize> = network.seen().iter().map(|seen| seen.connection).collect();
    assert_eq!((network.nodes().as_str(), connections.len()), ("aaa", 3));
}

#[tokio::test(start_paused = true)]
async fn reads_can_be_spread_over_replicas() {
    let (network, client) = Network::start(echo).await;
    for _ in 0..6 {
        client.with_reads_from(ReadFrom::Replicas).get(ON_A).await.unwrap();
    }
    assert_eq!(network.nodes(), "abcabc");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_happened_is_never_sent_again() {
    for act in [Act::HangUp, Act::Stall, reply("-UNKNOWN no quorum|"), reply("nonsense")] {
        let (network, client) = Network::start(in_order([act], ":1|")).await;
        assert!(matches!(client.increment(ON_A).await, Err(Error::Unknown { .. })));
        assert_eq!(network.nodes(), "a");
        assert_eq!(client.increment(ON_A).await, Ok(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_cannot_have_happened_is_sent_again() {
    let (network, client) = Network::start(in_order([reply("-TRYAGAIN electing|")], ":1|")).await;
    assert_eq!(client.increment(ON_A).await, Ok(1));
    network.0.lock().refusing.push("b");
    assert_eq!(client.increment(ON_B).await, Ok(1));
    assert_eq!(network.nodes(), "aac");
}

#[tokio::test(start_paused = true)]
async fn a_post_is_repeated_under_one_key() {
    let acts = [Act::HangUp, reply("-UNKNOWN no quorum|"), Act::Stall];
    let (network, client) = Network::start(in_order(acts, "$2|42|")).await;
    assert_eq!(client.post(ON_A, "hi").await, Ok(Id(42)));
    client.post(ON_A, "hi").await.unwrap();
    let seen = network.seen();
    assert_eq!(seen[0].words[..4], ["TWEET.POST", ON_A, "hi", "KEY"]);
    assert!(seen[..4].iter().all(|repeat| repeat.words == seen[0].words));
    assert_ne!(seen[4].words, seen[0].words);
}

#[tokio::test(start_paused = true)]
async fn a_later_refusal_does_not_settle_an_earlier_attempt() {
    for refusal in ["-TRYAGAIN electing|", "-OOM full|"] {
        let (network, client) = Network::start(in_order([Act::HangUp], refusal)).await;
        let Err(Error::Unknown { retry_key, .. }) = client.post(ON_A, "hi").await else { panic!() };
        assert_eq!(retry_key.as_ref(), network.seen()[0].words.last());
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_says_whether_a_write_was_sent() {
    let (network, client) = Network::start(|_| Act::Stall).await;
    let (client, started) = (client.with_deadline(Duration::from_millis(100)), Instant::now());
    assert_eq!(client.get(ON_A).await, Err(Error::TimedOut));
    assert_eq!(started.elapsed(), Duration::from_millis(100));
    assert_eq!(client.increment(ON_A).await.unwrap_err().code(), Some(Code::Unknown));

    network.0.lock().paused.push("b");
    assert_eq!(client.increment(ON_B).await, Err(Error::TimedOut));
    network.0.lock().paused.clear();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(network.nodes(), "aa");
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_jittered_and_repeatable() {
    let run = async || {
        let (network, client) = Network::start(|_| reply("-TRYAGAIN electing|")).await;
        let error = client.with_deadline(Duration::from_secs(3600)).post(ON_A, "hi").await;
        assert_eq!(error.unwrap_err().code(), Some(Code::TryAgain));
        network.seen()
    };
    let seen = run().await;
    assert_eq!(seen.len(), 101);
    let pauses: BTreeSet<Duration> = seen.windows(2).map(|two| two[1].at - two[0].at).collect();
    assert!(pauses.len() > 20);
    assert_eq!(run().await, seen);
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_is_found_without_any_error() {
    let (network, client) = Network::start(|_| reply(":1|")).await;
    client.increment(ON_A).await.unwrap();
    network.0.lock().leaders[0] = "c";
    sleep(Duration::from_millis(1500)).await;
    client.increment(ON_A).await.unwrap();
    assert_eq!(network.nodes(), "ac");
}

#[tokio::test(start_paused = true)]
async fn calls_leave_a_paused_node_and_return_when_it_does() {
    let (network, client) = Network::start(|_| reply("$1|1|")).await;
    let both = async || tokio::try_join!(client.get(ON_A), client.post(ON_A, "hi")).unwrap();
    both().await;
    network.0.lock().paused.push("a");
    network.0.lock().leaders[0] = "c";
    let paused = Instant::now();
    both().await;
    assert!(paused.elapsed() < Duration::from_secs(3), "{:?}", paused.elapsed());

    network.0.lock().paused.clear();
    network.0.lock().leaders[0] = "a";
    for _ in 0..4 {
        sleep(Duration::from_secs(1)).await;
        both().await;
    }
    assert!(network.nodes().ends_with("aa"));
}

#[tokio::test(start_paused = true)]
async fn a_client_with_no_connect_timeout_outlives_the_loss_of_every_node() {
    let options = Options { connect_timeout: Duration::MAX, ..Options::default() };
    let (network, client) = Network::start_with(options, echo).await;
    network.0.lock().paused.push("a");
    network.0.lock().refusing.extend(["b", "c"]);
    client.get(ON_A).await.unwrap_err();

    network.0.lock().paused.clear();
    network.0.lock().refusing.clear();
    network.0.lock().leaders[0] = "c";
    for _ in 0..4 {
        sleep(Duration::from_secs(1)).await;
        client.get(ON_A).await.unwrap();
    }
    assert!(network.nodes().ends_with('c'), "{}", network.nodes());
}

#[tokio::test(start_paused = true)]
async fn many_keys_are_split_by_shard_and_joined_in_order() {
    let (network, client) = Network::start(|seen| match (&*seen.words[0], &*seen.node) {
        ("MGET", _) => {
            let items: String = seen.words[1..].iter().map(|key| bulk(key)).collect();
            reply(format!("*{}|{items}", seen.words.len() - 1))
        }
        (_, "a") => reply(":1|"),
        _ => reply("-OOM full|"),
    })
    .await;
    let keys = ["{foo}1", "{bar}2", "{foo}3", "{bar}4"];
    assert_eq!(client.get_many(&keys).await.unwrap(), keys.map(|key| Some(key.into())));
    assert_eq!(network.seen().len(), 2);
    assert_eq!(client.delete(&[ON_B]).await.unwrap_err().code(), Some(Code::Oom));
    assert_eq!(client.delete(&keys).await.unwrap_err().code(), Some(Code::Unknown));
}

#[tokio::test(start_paused = true)]
async fn a_feed_fetches_twenty_and_then_forty_ahead() {
    let (network, client) = Network::start(|seen| {
        let option = |name: &str| {
            let at = seen.words.iter().position(|word| word == name)?;
            seen.words[at + 1].parse::<usize>().ok()
        };
        let ids = (1..option("BEFORE").unwrap_or(71)).rev().take(option("COUNT").unwrap_or(20));
        // An extra that this client does not know is passed over.
        let tweet = |id: usize| format!("*5|{}$1|u|:1|$0||%1|$3|new|*1|:1|", bulk(&id.to_string()));
        reply(format!("*{}|{}", ids.len(), ids.map(tweet).collect::<String>()))
    })
    .await;
    let mut feed = client.feed(Stream::Friends(ON_A));
    let mut ids = vec![feed.next().await.unwrap().unwrap().id.0];
    sleep(Duration::from_secs(1)).await;
    let asked: Vec<String> = network.seen().iter().map(|seen| seen.words[2..].join(" ")).collect();
    assert_eq!(asked, ["", "COUNT 40 BEFORE 51"]);
    while let Some(tweet) = feed.next().await {
        ids.push(tweet.unwrap().id.0);
    }
    assert!(ids.into_iter().eq((1..=70).rev()));
    assert_eq!(network.seen().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_raw_command_cannot_change_a_shared_connection() {
    let (network, client) = Network::start(echo).await;
    for line in ["multi", "HELLO 2", "CONSISTENCY STALE", "QUIT"] {
        let words: Vec<&str> = line.split(' ').collect();
        assert_eq!(client.command(&words).await.unwrap_err().code(), Some(Code::Err));
    }
    assert_eq!(client.command(&["get", ON_B]).await.unwrap().decode(), Ok(ON_B.to_owned()));
    assert_eq!(network.nodes(), "b");
}

/// A poll's reply: a cursor, and tweets with these IDs.
fn polled(cursor: &str, ids: &[&str]) -> Act {
    let tweets: String = ids.iter().map(|id| format!("*5|{}$1|a|:0|$0||%0|", bulk(id))).collect();
    reply(format!("*2|{}*{}|{tweets}", bulk(cursor), ids.len()))
}

#[tokio::test(start_paused = true)]
async fn a_blocked_poll_holds_up_no_call_and_is_silent_only_after_its_time() {
    let (network, client) = Network::start(|seen| match (&*seen.words[0], seen.at.as_secs()) {
        ("STREAM.POLL", 0) => Act::Stall,
        ("STREAM.POLL", _) => polled("d", &[]),
        _ => echo(seen),
    })
    .await;
    let poll = client.command(&["STREAM.POLL", ON_A, "BLOCK", "60000", "CURSOR", "c"]);
    let (poll, got) = tokio::join!(poll, async {
        sleep(Duration::from_secs(30)).await;
        client.get(ON_A).await
    });
    assert!(poll.is_ok() && got.is_ok());
    let [first, get, second] = &network.seen()[..] else { panic!("{:?}", network.seen()) };
    assert_eq!(first.words[2..], ["CURSOR", "c", "BLOCK", "60000"]);
    assert_eq!((get.at.as_secs(), get.node.as_str()), (30, "a"));
    assert!((65..70).contains(&second.at.as_secs()));
    assert_eq!(second.words[2..], ["CURSOR", "c", "BLOCK", "0"]);
}

#[tokio::test(start_paused = true)]
async fn a_live_feed_resumes_from_its_cursor() {
    let acts = [
        polled("d", &["5", "4"]),
        Act::HangUp,
        reply("-TRYAGAIN electing|"),
        polled("e", &[]),
        reply("-LIMIT no|"),
        polled("f", &["3"]),
    ];
    let (network, client) = Network::start(in_order(acts, "-ERR too far|")).await;
    let mut live = client.live(ON_A, PollCursor("c".into()));
    assert!(live.next().now_or_never().is_none());
    for (next, cursor) in [(Some(4), "c"), (Some(5), "d"), (None, "e"), (Some(3), "f")] {
        assert_eq!(live.next().await.ok().map(|tweet| tweet.id.0), next);
        assert_eq!(live.cursor().0, cursor);
    }
    let cursors: String = network.seen().iter().map(|seen| &*seen.words[3]).collect();
    assert_eq!(cursors, "cdddee");
}

#[tokio::test(start_paused = true)]
async fn an_erase_is_repeated_until_it_is_done() {
    let unfinished = || reply("-UNKNOWN partly erased|");
    let acts = [unfinished(), Act::HangUp, reply("+OK|"), unfinished(), reply("-ERR no|")];
    let (network, client) = Network::start(in_order(acts, "-UNKNOWN partly erased|")).await;
    assert_eq!((client.erase(ON_A).await, network.seen().len()), (Ok(()), 3));
    for sent in [5, 106] {
        assert!(matches!(client.erase(ON_A).await, Err(Error::Unknown { .. })));
        assert_eq!(network.seen().len(), sent);
    }
}
