//! The same queries over RESP, against a node that holds the same tweets.

use anyhow::{Result, ensure};
use roostdb_protocol::Slot;

use super::corpus::Corpus;
use super::questions::{self, Question};
use crate::load::{Shape, measure_for, perform_all};
use crate::options::Options;
use crate::process::Cores;
use crate::report::{Figure, Report, Target, announce};
use crate::resp::{Reply, Requests};
use crate::stores::Roost;
use crate::timeline::on_roost::Command;

struct Put<'a>((u64, &'a str, &'a str));

pub async fn run(options: &Options, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let roost = Roost::node(&options.roostdb()?, &Cores::one_apart()?, None).await?;
    announce("loading roostdb");
    perform_all(&roost, Shape::BULK, corpus.rows().into_iter().map(Put)).await?;
    for (kind, questions) in questions::draw(corpus) {
        let alone = Shape { sessions: 1, depth: 1 };
        let measured =
            measure_for(&roost, alone, questions.iter().cycle(), options.seconds).await?;
        let p99 = Figure::new(format!("Over RESP, {kind}, p99"), measured.p99_ms, " ms");
        report.figure(p99.target(Target::Under(1.0)));
    }
    report.note("Over RESP one connection asks one query at a time, and gets whole tweets.");
    Ok(())
}

impl Command for Put<'_> {
    fn slot(&self) -> Slot {
        Slot(0)
    }

    fn encode(&self, requests: &mut Requests) {
        let (id, author, text) = self.0;
        requests
            .begin(4)
            .word(b"TWEET.PUT")
            .number(id)
            .word(author.as_bytes())
            .word(text.as_bytes());
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        ensure!(reply.number()? == 1, "tweet {} was not stored", self.0.0);
        Ok(())
    }
}

impl Command for &Question {
    fn slot(&self) -> Slot {
        Slot(0)
    }

    fn encode(&self, requests: &mut Requests) {
        requests.command(&[b"SEARCH", self.typed().as_bytes()]);
    }

    fn check(&self, mut reply: Reply<'_>) -> Result<()> {
        ensure!(reply.array()? > 0, "{self:?} was drawn from a tweet, and found none");
        Ok(())
    }
}
