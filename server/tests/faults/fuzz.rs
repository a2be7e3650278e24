//! Seeded mutations of valid input, for each parser that we wrote. `ROOSTDB_FUZZ=N` runs N times as
//! many.

use std::{
    fs,
    io::{self, Read},
    net::{Shutdown, TcpListener},
    sync::Arc,
};

use roostdb::{
    codec,
    disk::{
        log::{Body, Change, Log},
        roster::Roster,
        snapshot::Stored,
    },
    env::Disk,
    layout::ShardId,
    store::{Shard, op::Op},
};
use roostdb_protocol::{
    Error,
    command::{self, Shape},
    limits::RequestLimits,
    resp::{Framer, Request, Requests, Value, split_line},
    text,
};

use crate::{
    common::{Node, free_ports},
    samples::{self, SHARD},
    workload::chance,
};

const LINES: [&str; 12] = [
    "TWEET.POST ann \"an \\x41 \\\"owl\\\"\" META 'it\\'s' KEY k ASYNC",
    "TWEET.PUT 9 ann text TIME 5",
    "TWEET.MGET 1 18446744073709551615",
    "STREAM.FRIENDS ann COUNT 20 BEFORE 9 AFTER 2 IDS",
    "SEARCH '\"an owl\" a OR b -c #d from:e' SINCE 3",
    "USER.FOLLOWERS ann CURSOR 0 COUNT 3",
    "LIST.ADD l CAP 3 1 2",
    "SET k v NX",
    "INCRBY k -9223372036854775808",
    "ID.NEXT ulid COUNT 2",
    "HELLO 3 AUTH user password SETNAME name",
    "CLUSTER KEYSLOT {a}b",
];
const TOKENS: [&[u8]; 14] = [
    b"\r\n",
    b"\n",
    b"*",
    b"$",
    b"-1",
    b"\"",
    b"\\x",
    b"99999999999999999999",
    b"\xf0\x9f",
    b"\x00",
    // The longer forms of a number on disk.
    b"\xfb\xff\xff",
    b"\xfc\xff\xff\xff\x07",
    b"\xfd\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xfd\x00\x00\x00\x00\x01\x00\x00\x00",
];

fn mutate(original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..chance::pick(&[1, 1, 2, 5]) {
        let at = chance::within(0..=bytes.len());
        let (one, some) =
            ((at + 1).min(bytes.len()), chance::within(at..=bytes.len().min(at + 24)));
        match chance::within(0..8) {
            0..3 if at < one => bytes[at] ^= 1 << chance::within(0..8),
            3 => bytes.truncate(at),
            4 => _ = bytes.drain(at..some),
            5 => _ = bytes.splice(at..at, bytes[at..some].to_vec()),
            _ => _ = bytes.splice(at..one, chance::pick(&TOKENS).iter().copied()),
        }
    }
    bytes
}

/// `parse` gives whether it took the input. A run in which it took all or none has tested little.
fn fuzz(cases: u64, corpus: &[impl AsRef<[u8]>], mut parse: impl FnMut(&[u8]) -> bool) {
    struct Case(Vec<u8>);
    impl Drop for Case {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the input was b\"{}\"", self.0.escape_ascii());
            }
        }
    }
    let cases = cases * std::env::var("ROOSTDB_FUZZ").map_or(1, |times| times.parse().unwrap());
    chance::seed(0);
    let mut taken = 0;
    for nth in 0..cases as usize {
        let original = corpus[nth % corpus.len()].as_ref();
        let case = Case(if nth < corpus.len() { original.to_vec() } else { mutate(original) });
        let is_taken = parse(&case.0);
        assert!(is_taken || nth >= corpus.len(), "valid input was refused");
        taken += u64::from(is_taken);
    }
    assert!(taken < cases, "no input was refused");
}

/// Each command as it parses, and last any error that loses the framing.
fn commands(input: &[u8], piece: usize) -> Vec<Result<String, String>> {
    let (mut requests, mut parsed) = (Requests::default(), Vec::new());
    for piece in input.chunks(piece) {
        requests.buffer().extend_from_slice(piece);
        let framing = requests.parse(RequestLimits::BEFORE_AUTH, usize::MAX);
        let commands = requests.iter().map(|words| Ok(format!("{:?}", command::parse(words?)?.1)));
        parsed.extend(commands.map(|command| command.map_err(|error: Error| error.to_string())));
        if let Err(error) = framing {
            parsed.push(Err(error.code.to_string()));
            break;
        }
        requests.consume();
    }
    parsed
}

#[test]
fn requests_parse_the_same_in_packets_of_any_size() {
    let typed = LINES.map(|line| format!("{line}\r\nPING\n").into_bytes());
    let sent = LINES.map(|line| {
        let mut bytes = Vec::new();
        Request::new(split_line(line.as_bytes()).unwrap()).write_to(&mut bytes);
        bytes.repeat(2)
    });
    fuzz(30_000, &[typed, sent].concat(), |input| {
        let whole = commands(input, usize::MAX);
        assert_eq!(whole, commands(input, chance::within(1..8)));
        whole.iter().all(Result::is_ok)
    });
}

#[test]
fn a_reply_that_parses_is_framed_and_can_be_shown() {
    let corpus = [
        "*1\r\n*5\r\n$1\r\n9\r\n$3\r\nann\r\n:5\r\n$3\r\nowl\r\n%1\r\n$4\r\nmeta\r\n$1\r\nm\r\n",
        "*4\r\n+OK\r\n-ERR why\r\n_\r\n$-1\r\n",
    ];
    fuzz(20_000, &corpus, |input| {
        let (framed, is_parsed) = (Framer::default().frame(input), Value::parse(input).is_ok());
        assert!(!is_parsed || matches!(framed, Ok(Some(_))));
        text::render(input, Shape::Plain);
        is_parsed
    });
}

/// Past the checksums, which would stop nearly every mutation.
#[test]
fn a_log_record_that_decodes_is_written_back_to_the_same_record() {
    let corpus: Vec<_> = samples::changes().iter().map(|c| codec::encode(&(SHARD, c))).collect();
    fuzz(20_000, &corpus, |input| {
        let Ok(record) = codec::decode::<(ShardId, Change)>(input) else { return false };
        assert_eq!(record, codec::decode(&codec::encode(&record)).unwrap());
        if let Change::Append(entry) = &record.1
            && let Body::Batch(batch) = &entry.body
        {
            let mut ops = &batch.ops[..];
            while let Ok(op) = codec::take::<Op>(&mut ops) {
                assert_eq!(op, codec::decode(&codec::encode(&op)).unwrap());
            }
        }
        true
    });
}

#[test]
fn a_snapshot_that_loads_can_be_saved_and_loaded_again() {
    let (view, setup) = (samples::shard().freeze(), samples::setup());
    let spill = |bytes: &[u8]| Ok(bytes.to_vec().into());
    let load =
        |mut input: &[u8]| Shard::load(SHARD, &setup, view.sealed().to_vec(), &mut input, &spill);
    let mut saved = Vec::new();
    view.save(&mut saved).unwrap();
    fuzz(3000, &[saved], |input| {
        let Ok(loaded) = load(input).map(|shard| shard.freeze()) else { return false };
        let mut again = Vec::new();
        loaded.save(&mut again).unwrap();
        assert_eq!(load(&again).unwrap().freeze().digest().unwrap(), loaded.digest().unwrap());
        true
    });
}

/// All that a node would learn from its directory.
fn recover(disk: &Arc<dyn Disk>) -> io::Result<String> {
    let roster = Roster::load(&**disk)?;
    let (log, _) = Log::open(samples::log_files(disk), 0)?;
    let marks = log.inspect(SHARD, |log| (log.vote, log.committed, log.purged, log.last()));
    let (stored, shard) = Stored::find(disk, SHARD, &samples::setup(), marks.2)?.unwrap();
    Ok(format!("{roster:?} {marks:?} {:?} {}", stored.position(), shard.freeze().digest()?))
}

#[tokio::test]
async fn a_changed_file_is_named_or_makes_no_difference() {
    let dir = tempfile::tempdir().unwrap();
    let (disk, files) = samples::directory(dir.path()).await.unwrap();
    let whole = recover(&disk).unwrap();
    for (name, bytes) in &files {
        // Bytes that go missing from the middle of a file are no fault that a disk makes, and would
        // move the mark that tells the last frame from a torn one.
        let in_place = |input: &[u8]| input.len() == bytes.len() || bytes.starts_with(input);
        fuzz(150, &[bytes], |input| {
            if name.starts_with("log-") && !in_place(input) {
                return true;
            }
            fs::write(dir.path().join(name), input).unwrap();
            let outcome = recover(&disk);
            match &outcome {
                Ok(recovered) => assert_eq!(*recovered, whole, "{name}"),
                Err(error) => assert!(error.to_string().contains(name), "{name}: {error}"),
            }
            outcome.is_ok()
        });
        fs::write(dir.path().join(name), bytes).unwrap();
    }
}

/// The test plays the node's only peer, and never lets it found its cluster, so that no call which
/// happens to be valid can change a shard.
#[test]
fn a_node_outlives_any_peer_frame() {
    let port = free_ports(2);
    let [own, other] = [port, port + 1].map(|port| format!("127.0.0.1:{port}"));
    let _silent = TcpListener::bind(&other).unwrap();
    let mut node = Node::new(&own, &["--peers", &format!("{own},{other}")]);
    node.restart();
    let hello = samples::hello(&samples::layout([&own, &other]));
    let greeting = samples::frame(0, &hello);

    let exchange = |bytes: &[u8]| {
        let mut conn = node.connect();
        assert_eq!(conn.ask("PEER").text(), "OK");
        conn.send(bytes);
        _ = conn.0.get_ref().shutdown(Shutdown::Write);
        let mut answers = Vec::new();
        _ = conn.0.read_to_end(&mut answers);
        answers
    };
    let is_welcome = |answers: Vec<u8>| answers.get(17) == Some(&0);
    fuzz(300, &[&hello], |input| is_welcome(exchange(&samples::frame(0, input))));
    fuzz(300, &[&greeting], |input| {
        let is_taken = is_welcome(exchange(input));
        assert_eq!(is_taken, input.starts_with(&greeting));
        is_taken
    });
    let calls: Vec<_> = samples::calls().into_iter().map(|(_, call)| call).collect();
    fuzz(1500, &calls, |input| {
        let mut conn = node.connect();
        conn.ask("PEER");
        conn.send([&greeting[..], &samples::frame(1, input), &samples::frame(0, b"")].concat());
        // The ping is answered unless the call has closed the connection.
        read_frames(&mut conn.0).skip(1).any(|call| call == 0)
    });
    assert_eq!(node.connect().ask("PING").text(), "PONG");
}

/// The number of each frame's call.
fn read_frames(socket: &mut impl Read) -> impl Iterator<Item = u64> {
    std::iter::from_fn(|| {
        let mut header = [0; 17];
        socket.read_exact(&mut header).ok()?;
        let len = u32::from_le_bytes(*header.first_chunk()?);
        io::copy(&mut socket.take(len.into()), &mut io::sink()).ok()?;
        Some(u64::from_le_bytes(*header.last_chunk()?))
    })
}
