//! The search index beside tantivy and SQLite's FTS5, all in this process and on one thread.
//!
//! Every engine indexes the same tweets and answers the same prepared queries for the newest 20.
//! The answers are compared before anything is timed, and time is this thread's CPU time.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::corpus::Corpus;
use super::engine::{Engine, Prepared, cpu_time};
use super::fts5::Fts5;
use super::questions::{self, Question};
use super::roost::Roost;
use super::tantivy::Tantivy;
use crate::options::Options;
use crate::report::{Figure, Report, Target};

const SPEEDUP: Target = Target::AtLeast(2.0);
const MEMORY_SHARE: Target = Target::AtMost(0.5);

pub fn run(options: &Options, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let count = corpus.ids.len();
    let roost = Roost::build(corpus)?;
    let mut engines: Vec<&dyn Engine> = vec![&roost];
    let peers = (!options.no_peer)
        .then(|| anyhow::Ok((Tantivy::build(corpus)?, Fts5::build(corpus)?)))
        .transpose()?;
    if let Some((tantivy, fts5)) = &peers {
        engines.extend([tantivy as &dyn Engine, fts5]);
        report.note(
            "The peers are bulk-loaded newest first into one segment, which no live system could keep, \
             and stop at the twentieth hit. roostdb takes the tweets oldest first, each searchable at \
             once, and its time includes reading and checking the candidates for a phrase. No \
             engine has deletes to pass over.",
        );
    }

    let each: Vec<f64> =
        engines.iter().map(|engine| micros(engine.cost().time) / count as f64).collect();
    compare(report, "Indexing a tweet", &engines, &each);
    let share = |engine: &dyn Engine| engine.cost().bytes as f64 / corpus.text_bytes() as f64;
    let smallest = engines[1..].iter().min_by_key(|engine| engine.cost().bytes);
    let memory = Figure::new("Index memory", share(&roost), "x the text");
    let peer = smallest.map_or("", |engine| engine.name());
    report.figure(memory.beside(peer, smallest.map(|&engine| share(engine))).target(MEMORY_SHARE));
    roost.report_pauses(report)?;

    for (kind, questions) in questions::draw(corpus) {
        let mut agreed: Vec<Vec<Prepared>> = engines.iter().map(|_| Vec::new()).collect();
        for question in &questions {
            let mut prepared = engines
                .iter()
                .map(|engine| engine.prepare(question))
                .collect::<Result<Vec<_>>>()?;
            if all_agree(corpus, question, &mut prepared)? {
                agreed.iter_mut().zip(prepared).for_each(|(list, query)| list.push(query));
            }
        }
        ensure!(
            2 * agreed[0].len() > questions.len(),
            "too few queries for {kind} can be compared on these texts"
        );
        if agreed[0].len() < questions.len() {
            let dropped = questions.len() - agreed[0].len();
            report.note(format!(
                "Left out {dropped} of {} queries for {kind}: the engines cut words differently.",
                questions.len()
            ));
        }
        let each = agreed
            .iter_mut()
            .map(|queries| time_queries(queries, options.seconds))
            .collect::<Result<Vec<f64>>>()?;
        compare(report, &format!("Newest 20 for {kind}"), &engines, &each);
        report.figure(Figure::new(
            format!("Newest 20 for {kind}, p99"),
            p99(&mut agreed[0])?,
            " µs",
        ));
    }
    Ok(())
}

/// Fails if answers differ, unless the first tweet in dispute has an underscore or is not ASCII,
/// where the engines have different ideas of a word.
fn all_agree(corpus: &Corpus, question: &Question, prepared: &mut [Prepared]) -> Result<bool> {
    let answers = prepared.iter_mut().map(|query| query()).collect::<Result<Vec<Vec<u64>>>>()?;
    let ours = &answers[0];
    for theirs in &answers[1..] {
        let disputed =
            ours.iter().chain(theirs).filter(|id| ours.contains(id) != theirs.contains(id)).max();
        let excused = disputed
            .and_then(|&id| corpus.tweet(id))
            .is_some_and(|(_, text)| !text.is_ascii() || text.contains('_'));
        ensure!(
            ours == theirs || excused,
            "the engines disagree on {question:?}: {ours:?} against {theirs:?}"
        );
    }
    Ok(answers.iter().all(|answer| answer == ours))
}

/// The mean CPU time of a query in µs, over whole rounds that follow one to warm up.
fn time_queries(queries: &mut [Prepared], duration: Duration) -> Result<f64> {
    let mut round = || {
        cpu_time(|| {
            queries.iter_mut().try_for_each(|query| query().map(|ids| drop(black_box(ids))))
        })
    };
    round()?;
    let (mut spent, mut rounds) = (Duration::ZERO, 0);
    while spent < duration {
        spent += round()?.1;
        rounds += 1;
    }
    Ok(micros(spent) / (rounds * queries.len()) as f64)
}

/// The CPU time in µs of the query that is slower than 99 in 100, reading the clock included.
fn p99(queries: &mut [Prepared]) -> Result<f64> {
    let times = queries.iter_mut().map(|query| Ok(cpu_time(query)?.1));
    let mut times = times.collect::<Result<Vec<Duration>>>()?;
    times.sort_unstable();
    Ok(micros(times[times.len() * 99 / 100]))
}

/// Reports each peer's time, and roostdb's speed-up over the faster. roostdb comes first in both lists.
fn compare(report: &mut Report, work: &str, engines: &[&dyn Engine], micros: &[f64]) {
    let figure = || Figure::new(work, micros[0], " µs");
    for (engine, &time) in engines.iter().zip(micros).skip(1) {
        report.figure(figure().beside(engine.name(), Some(time)));
    }
    report.figure(match micros[1..].iter().copied().reduce(f64::min) {
        Some(best) => {
            Figure::new(format!("{work}, speed-up"), best / micros[0], "x").target(SPEEDUP)
        }
        None => figure(),
    });
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
