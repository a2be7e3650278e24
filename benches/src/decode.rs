//! Times the decoding of a page of 20 tweets of 200 bytes, beside redis-rs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::BytesMut;
use roostdb_client::{Id, Reply, Tweet};
use roostdb_protocol::resp::{Framer, Replies, TweetRef, Version};

use crate::report::{Figure, Report, Target};

const PAGES: u32 = 200;
/// The best of many short rounds leaves out the time that other processes took.
const ROUNDS: u32 = 200;

type RedisTweet = (u64, String, u64, String, redis::Value);

pub fn run(report: &mut Report) -> Result<()> {
    let mut page = Replies::new(Version::Resp3);
    page.array(20);
    for n in 0..20 {
        let (id, text) = (Id(1_359_562_777_325_563_904 - n), &[b'x'; 200]);
        page.tweet(
            &TweetRef { id, author: "user12345", time_ms: 1 << 40, text, meta: b"", talk: None },
            None,
        );
    }
    let page = &page.bytes[..];

    // Each side starts by copying the page into its read buffer.
    let mut buffer = BytesMut::new();
    let ours = time(|| {
        buffer.extend_from_slice(black_box(page));
        let len = Framer::default().frame(&buffer).unwrap().unwrap();
        Reply::new(buffer.split_to(len).freeze()).unwrap().decode::<Vec<Tweet>>().unwrap()
    });
    let mut parser = redis::Parser::new();
    let tree = time(|| parser.parse_value(black_box(page)).unwrap());
    let typed = time(|| {
        let tree = parser.parse_value(black_box(page)).unwrap();
        redis::from_redis_value::<Vec<RedisTweet>>(tree).unwrap()
    });

    let us = |time: Duration| time.as_secs_f64() * 1e6;
    for (name, theirs) in [("redis-rs, to its `Value`", tree), ("redis-rs, to tuples", typed)] {
        let figure = Figure::new("Decoding a page to `Vec<Tweet>`", us(ours), " µs");
        report
            .figure(figure.beside(name, Some(us(theirs))).target(Target::AtMost(us(theirs) / 2.0)));
    }
    Ok(())
}

fn time<T>(mut decode: impl FnMut() -> T) -> Duration {
    let round = |_| {
        let start = Instant::now();
        (0..PAGES).for_each(|_| drop(black_box(decode())));
        start.elapsed() / PAGES
    };
    (0..ROUNDS).map(round).min().expect("there are rounds")
}
