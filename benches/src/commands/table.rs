//! Reads `table.txt`, whose head explains it, and spells out its commands.

use anyhow::{Context, Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use roostdb_protocol::limits::MAX_TEXT_BYTES;
use roostdb_sim::workload::text;

use crate::resp::Reply;

const TWEETS_EACH: u64 = 20;
/// Multiplying by a prime above any size visits every number once, in an order that no cache likes.
const SCRAMBLE: u64 = 2_654_435_761;

/// What the table's amounts and variables stand for.
pub struct Scale {
    /// An even number.
    users: u64,
    operations: u64,
    texts: Vec<String>,
    huge: String,
}

pub struct Row {
    pub name: &'static str,
    pub times: &'static str,
    pub ours: &'static str,
    pub reply: &'static str,
    pub theirs: &'static str,
}

pub type Words = Vec<String>;

/// The reply that a command must give.
#[derive(Clone, Copy)]
pub enum Expected {
    Anything,
    Number(u64),
    Array(usize),
    AfterCursor(usize),
}

pub fn rows() -> Result<Vec<Row>> {
    let row = |line: &'static str| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        [name, times, ours, reply, theirs] => Ok(Row { name, times, ours, reply, theirs }),
        _ => bail!("this row does not have five cells: {line}"),
    };
    let lines = include_str!("table.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(row).collect()
}

impl Scale {
    pub fn new(users: u64, operations: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(2);
        let texts = (0..10_007).map(|_| text(&mut rng, 200)).collect();
        Self { users, operations, texts, huge: text(&mut rng, MAX_TEXT_BYTES) }
    }

    /// Such as `3`, `20S` or `N/4`.
    pub fn amount(&self, amount: &str) -> Result<u64> {
        let (above, below) = amount.split_once('/').unwrap_or((amount, "1"));
        let (factor, unit) = match above.split_at(above.len().saturating_sub(1)) {
            (factor, "S") => (factor, self.users),
            (factor, "N") => (factor, self.operations),
            _ => (above, 1),
        };
        let factor = if factor.is_empty() { 1 } else { factor.parse()? };
        Ok(factor * unit / below.parse::<u64>()?)
    }

    pub fn expected(&self, reply: &str) -> Result<Expected> {
        let Some(length) = reply.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
            let number = (reply != "_").then(|| self.amount(reply)).transpose()?;
            return Ok(number.map_or(Expected::Anything, Expected::Number));
        };
        Ok(match length.strip_prefix("_ ") {
            Some(items) => Expected::AfterCursor(items.parse()?),
            None => Expected::Array(length.parse()?),
        })
    }

    /// The commands of a row's `n`th operation.
    pub fn commands(&self, cell: &str, n: u64) -> Result<Vec<Words>> {
        let command = |command: &str| {
            let mut words = Words::new();
            for word in command.split_whitespace() {
                let (word, times) = word.split_once('*').unwrap_or((word, "1"));
                let times = self.amount(times)?;
                for repeat in 0..times {
                    words.push(self.word(word, n, n * times + repeat, repeat)?);
                }
            }
            Ok(words)
        };
        cell.split_terminator(';').map(command).collect()
    }

    fn word(&self, word: &str, operation: u64, n: u64, repeat: u64) -> Result<String> {
        let Some((prefix, variable)) = word.split_once('{') else { return Ok(word.to_owned()) };
        let (users, scrambled) = (self.users, |n: u64, range: u64| n * SCRAMBLE % range);
        let user = scrambled(operation, users);
        // Follows go an odd distance round the users, so an even one is never a follow.
        let distance = 2 * scrambled(repeat + 1, users / 2) + 1;
        let number = match variable.strip_suffix('}').context("a variable ends its word")? {
            "n" => n,
            "nth" => n + 1,
            "new" => n + 1_000_000_000,
            "user" => user,
            "friend" => (user + distance) % users,
            "fan" => (user + users - distance) % users,
            "other" => (user + 2 * (1 + operation / users)) % users,
            "anyone" => scrambled(n, users),
            "tweet" => 1 + scrambled(n, users * TWEETS_EACH),
            "text" => return Ok(self.texts[n as usize % self.texts.len()].clone()),
            "huge" => return Ok(self.huge.clone()),
            "all" | "each" => return Ok(word.to_owned()),
            unknown => bail!("there is no variable {unknown}"),
        };
        Ok(format!("{prefix}{number}"))
    }
}

impl Expected {
    pub fn check(self, mut reply: Reply<'_>) -> Result<()> {
        match self {
            Self::Anything => {}
            Self::Number(due) => {
                let number = reply.number()?;
                ensure!(number == due, "got {number} where {due} was due");
            }
            Self::Array(length) => reply.array_of(length)?,
            Self::AfterCursor(length) => {
                reply.array_of(2)?;
                reply.skip(1)?;
                reply.array_of(length)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use roostdb_protocol::command::TABLE;

    use super::*;

    #[test]
    fn every_command_that_can_be_repeated_on_a_connection_is_timed() {
        let rows = rows().unwrap();
        let is_timed = |name: &&str| {
            rows.iter().any(|row| !row.name.is_empty() && row.ours.split(' ').next() == Some(name))
        };
        let untimed = TABLE.iter().map(|spec| spec.name).filter(|name| !is_timed(name));
        assert_eq!(Vec::from_iter(untimed), ["AUTH", "MULTI", "EXEC", "DISCARD", "PEER", "QUIT"]);
    }

    #[test]
    fn every_row_can_be_spelled_out() {
        let scale = Scale::new(200, 600);
        for row in rows().unwrap() {
            assert!(scale.amount(row.times).unwrap() > 0, "{}", row.ours);
            assert_eq!(scale.commands(row.ours, 7).unwrap().len(), 1, "{}", row.ours);
            scale.expected(row.reply).unwrap();
            row.theirs.split('>').for_each(|trip| drop(scale.commands(trip, 7).unwrap()));
        }
        let commands = scale.commands("A k{n}*S/100 ; B {nth}", 3).unwrap();
        assert_eq!(commands, [vec!["A", "k6", "k7"], vec!["B", "4"]]);
    }
}
