//! `roostdb cli`: one command, the lines of a pipe, or a prompt.

mod editor;
mod json;
mod session;

use std::{
    ffi::OsString,
    io::{self, BufRead, IsTerminal, Write},
};

use anyhow::ensure;
use roostdb_client::{Error, Reply};
use roostdb_protocol::{
    command::{self, Shape},
    resp::split_line,
    text::render,
};
use tokio::task::spawn_blocking;

use self::{editor::Editor, session::Session};
use super::target::{Target, explain};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print each reply as one line of JSON
    #[arg(long)]
    json: bool,
    /// A command and its arguments, after `--` if one starts with a dash. Without it, commands are
    /// read from standard input
    #[arg(allow_negative_numbers = true)]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut session = Session::new(&args.target.addr, args.target.options()?);
    if !args.command.is_empty() {
        let words: Vec<_> = args.command.into_iter().map(OsString::into_encoded_bytes).collect();
        let outcome = session.run(&words).await;
        print(&outcome, &words, args.json)?;
        return outcome.map(drop).map_err(explain);
    }

    // A node that wants a password is there, and AUTH can follow.
    if let Err(error @ Error::Unreachable { .. }) = session.ping().await {
        return Err(explain(error));
    }
    let interactive = io::stdin().is_terminal();
    let mut editor = interactive.then(|| Editor::new(&args.target.addr)).transpose()?;
    let mut failures: u64 = 0;
    loop {
        let line;
        // The connection's task runs meanwhile, and so notices a node that restarts.
        (line, editor) = spawn_blocking(move || (read_line(editor.as_mut()), editor)).await?;
        let Some(line) = line? else { break };
        let (outcome, words) = match split_line(&line) {
            Ok(words) if words.is_empty() => continue,
            Ok(words) if session::is_farewell(&words) => break,
            Ok(words) => (session.run(&words).await, words),
            Err(misquoted) => (Err(misquoted.into()), Vec::new()),
        };
        print(&outcome, &words, args.json)?;
        if let Err(error) = outcome {
            failures += 1;
            if !args.json {
                eprintln!("(error) {error}");
            }
        }
    }
    ensure!(interactive || failures == 0, "{failures} of the commands failed");
    Ok(())
}

fn read_line(editor: Option<&mut Editor>) -> anyhow::Result<Option<Vec<u8>>> {
    match editor {
        Some(editor) => Ok(editor.read_line()?.map(String::into_bytes)),
        None => Ok(io::stdin().lock().split(b'\n').next().transpose()?),
    }
}

/// As JSON an error is printed too, so that each command has its line.
fn print(outcome: &Result<Reply, Error>, words: &[Vec<u8>], as_json: bool) -> anyhow::Result<()> {
    let spec = words.first().and_then(|name| command::find(name));
    let shape = spec.map_or(Shape::Plain, |spec| spec.reply);
    let text = match (outcome, as_json) {
        (Ok(reply), false) => render(reply.bytes(), shape),
        (Ok(reply), true) => json::reply(&reply.value()?),
        (Err(error), true) => json::error(error),
        (Err(_), false) => return Ok(()),
    };
    match io::stdout().write_all(text.as_bytes()) {
        // Whoever reads, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
