//! The `roostdb-sim` command.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::inputs::{Design, Inputs, Layer, read_toml};
use crate::model::Profile;
use crate::report;
use crate::run::{BUILT_IN, Detail, Outcome, Run, Scenario};
use crate::size::{Sizing, size};

/// Capacity planning for roostdb
#[derive(Parser)]
#[command(name = "roostdb-sim", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// How many machines a workload needs, and what binds
    Size(Question),
    /// What happens to those machines in a scenario
    Run {
        #[arg(help = format!("A TOML file, or one of: {}", BUILT_IN.map(|(name, _)| name).join(", ")))]
        scenario: PathBuf,
        /// The same seed gives the same run
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Also write a page with plots
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        #[command(flatten)]
        question: Question,
    },
    /// Print the built-in scenarios, as examples for your own
    Scenarios,
    /// Measure real servers on this machine, for a few minutes, and write a profile
    #[cfg(target_os = "linux")]
    Calibrate {
        #[command(flatten)]
        server: Server,
        /// Where to write the profile
        #[arg(long, value_name = "FILE", default_value = "profile.toml")]
        out: PathBuf,
        /// Keep the raw readings here. A run that finds some measures only the rest
        #[arg(long, value_name = "FILE")]
        readings: Option<PathBuf>,
    },
    /// Test a profile's predictions on three real clusters on this machine
    #[cfg(target_os = "linux")]
    Validate {
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        common: Common,
    },
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Tether(crate::harness::process::Tether),
}

#[derive(Args)]
struct Question {
    /// Whose design to use
    #[arg(long, value_enum, default_value_t = Designs::Roostdb)]
    design: Designs,
    /// A TOML file of inputs: the flags below, with underscores. Flags override it
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: Layer,
}

#[derive(Args)]
struct Common {
    /// Costs that `calibrate` measured [default: the built-in profile]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Print JSON, in bytes and seconds
    #[arg(long)]
    json: bool,
}

#[cfg(target_os = "linux")]
#[derive(Args)]
struct Server {
    /// A release build of the server [default: roostdb beside this program]
    #[arg(long, value_name = "FILE")]
    roostdb: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Designs {
    /// This server, from its limits and measured costs
    Roostdb,
    /// The published sizing of Twitter as an in-memory system
    Reference,
    /// The two side by side
    Both,
}

/// Runs the command line.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(format!("{error:#}").trim_end()));
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Size(question) => {
                let (inputs, profile) =
                    (question.inputs(&Layer::default())?, question.common.profile()?);
                let sizings: Vec<Sizing> =
                    question.for_each(|design| size(design, &inputs, &profile))?;
                question.common.answer(&sizings, report::describe)
            }
            Self::Run { scenario, seed, html, question } => {
                let scenario = Scenario::find(&scenario)?;
                let (inputs, profile) =
                    (question.inputs(&scenario.inputs)?, question.common.profile()?);
                let run = Run {
                    scenario: &scenario,
                    inputs: &inputs,
                    profile: &profile,
                    detail: Detail::USUAL,
                    seed,
                };
                let outcomes: Vec<Outcome> = question.for_each(|design| {
                    run.simulate(design, &progress().with_message(design.name()))
                })?;
                question.common.answer(&outcomes, report::summary)?;
                html.map_or(Ok(()), |path| write(&path, &report::page(&outcomes)?))
            }
            Self::Scenarios => {
                print(&BUILT_IN.map(|(name, source)| format!("# {name}\n{source}")).join("\n"))
            }
            #[cfg(target_os = "linux")]
            Self::Calibrate { server, out, readings } => {
                let program = server.program()?;
                let calibration =
                    crate::harness::run(crate::lab::calibrate(&program, readings.as_deref()))?;
                let profile = toml::to_string(&calibration.profile)?;
                let text = format!(
                    "# Written by `roostdb-sim calibrate`.\n# {}\n\n{profile}",
                    calibration.fit.replace('\n', "\n# ")
                );
                // Printed first, so that minutes of measuring survive a bad path.
                print(&text)?;
                write(&out, &text)
            }
            #[cfg(target_os = "linux")]
            Self::Validate { server, common } => {
                let (program, profile) = (server.program()?, common.profile()?);
                let validation = crate::harness::run(crate::lab::validate(&program, &profile))?;
                let passed = validation.passed;
                common.answer(&[validation], |all| all[0].table().to_string())?;
                anyhow::ensure!(
                    passed,
                    "a prediction missed: calibrate on this machine, while it is quiet"
                );
                Ok(())
            }
            #[cfg(target_os = "linux")]
            Self::Tether(tether) => Err(tether.exec()),
        }
    }
}

impl Question {
    fn inputs(&self, base: &Layer) -> Result<Inputs> {
        let file: Layer = self.inputs.as_deref().map(read_toml).transpose()?.unwrap_or_default();
        Inputs::from_layers(&[base, &file, &self.flags])
    }

    fn for_each<T>(&self, answer: impl Fn(Design) -> Result<T>) -> Result<Vec<T>> {
        let designs: &[Design] = match self.design {
            Designs::Roostdb => &[Design::Roostdb],
            Designs::Reference => &[Design::Reference],
            Designs::Both => &[Design::Roostdb, Design::Reference],
        };
        designs.iter().copied().map(answer).collect()
    }
}

impl Common {
    fn profile(&self) -> Result<Profile> {
        self.profile.as_deref().map_or_else(|| Ok(Profile::shipped()), Profile::read)
    }

    /// As JSON, one answer is an object and several are an array.
    fn answer<T: Serialize>(&self, answers: &[T], as_text: fn(&[T]) -> String) -> Result<()> {
        print(&match answers {
            _ if !self.json => as_text(answers),
            [only] => serde_json::to_string_pretty(only)? + "\n",
            several => serde_json::to_string_pretty(several)? + "\n",
        })
    }
}

#[cfg(target_os = "linux")]
impl Server {
    fn program(self) -> io::Result<PathBuf> {
        self.roostdb.map_or_else(|| Ok(std::env::current_exe()?.with_file_name("roostdb")), Ok)
    }
}

fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}");
    ProgressBar::new(1)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

fn write(path: &Path, content: &str) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(printable(text).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Names and lines from a user's file must not reach the terminal as commands to it.
fn printable(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
