//! A node that holds five times its memory limit, beside one that holds the same with no limit.

use anyhow::Result;

use crate::load::{DEPTHS, Measurement, Shape, Store, measure_for, perform_all};
use crate::memory::MEGABYTE;
use crate::options::Options;
use crate::process::Cores;
use crate::report::{Figure, Report, Speedup, Target, announce};
use crate::stores::Roost;
use crate::timeline::{Dataset, History, Source, Stream, on_roost, verify};

const OVERSUBSCRIBED: u64 = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
}

pub async fn run(options: &Options, args: &Args, report: &mut Report) -> Result<()> {
    let (dataset, cores) = (Dataset::new(&args.source)?, Cores::one_apart()?);
    report.note(dataset.describe());
    let roomy = Roost::node(&options.roostdb()?, &cores, None).await?;
    let usual = load_and_read(&roomy, &dataset, options).await?;
    let limit = roomy.info_sum("used_memory").await? / OVERSUBSCRIBED;
    drop(roomy);
    let cramped = Roost::limited(&options.roostdb()?, &cores, limit).await?;
    let limited = load_and_read(&cramped, &dataset, options).await?;
    for ((depth, limited), usual) in DEPTHS.into_iter().zip(limited).zip(usual) {
        let usual = Measurement { store: "roostdb, no limit", ..usual };
        let work = format!("Friend page at five times the limit, depth {depth}");
        report.rate(work, limited, Some(usual), Some(Speedup::ByRate(0.8)));
    }
    report.figure(Figure::new("The limit", limit as f64 / MEGABYTE, " MB"));
    let server = &cramped.servers()[0];
    for (name, bytes) in [
        ("Resident memory, as a share of the limit", server.resident_bytes()?),
        ("The same at its peak", server.peak_bytes()?),
    ] {
        let share = Figure::new(name, bytes as f64 / limit as f64, "x");
        report.figure(share.target(Target::AtMost(1.25)));
    }
    report.note("The limit is a fifth of `used_memory` on the node without one.");
    Ok(())
}

async fn load_and_read(
    roost: &Roost,
    dataset: &Dataset,
    options: &Options,
) -> Result<Vec<Measurement>> {
    announce("loading roostdb");
    let history = History::new(dataset);
    on_roost::load(roost, &history).await?;
    perform_all(roost, Shape::depth(16), dataset.first_pages()).await?;
    verify::pages(roost, &history).await?;
    let mut measured = Vec::new();
    for depth in DEPTHS {
        let pages = dataset.pages(Stream::Friends);
        measured.push(measure_for(roost, Shape::depth(depth), pages, options.seconds).await?);
    }
    Ok(measured)
}
