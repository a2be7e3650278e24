//! Commands: what each is called and takes ([`TABLE`]), and what it means once parsed
//! ([`Command`]).

mod args;
pub mod help;
mod parse;
mod parsed;
pub mod table;

pub use parsed::*;
pub use table::TABLE;

use self::args::Args;
use crate::{Error, Id, Slot, resp::Arguments};

/// One row of [`TABLE`].
pub struct Spec {
    pub name: &'static str,
    /// The arguments: `word`, `[optional]`, `repeated...`.
    pub usage: &'static str,
    pub summary: &'static str,
    pub group: Group,
    pub access: Access,
    pub home: Home,
    pub reply: Shape,
    parse: for<'a> fn(&mut Args<'a>) -> Result<Command<'a>, Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Tweets,
    Reactions,
    Users,
    Streams,
    Lists,
    Strings,
    Ids,
    History,
    Connection,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Changes no data, so it is always safe to send again.
    Read,
    Write,
    /// About the connection or the node.
    Session,
}

/// Which shard a command belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// That of the first argument, an ID.
    Tweet,
    /// That of the first argument, a user or a key.
    Name,
    /// Every argument is an ID with a home of its own.
    EachTweet,
    /// Every argument is a key with a home of its own.
    EachName,
    /// The first shard of any cluster. Every cluster can reach the one that owns slot 0.
    Allocator,
    /// Any node does as well as another.
    Anywhere,
}

/// What a reply holds, where RESP's types do not say it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// A tweet or null.
    Tweet,
    /// An array of tweets, nulls or IDs.
    Tweets,
    /// `[cursor, items]`.
    Roll,
    /// `[cursor, tweets]`, where the cursor never ends.
    Poll,
    /// Lines written by the server, to be shown as they are.
    Prose,
}

impl Spec {
    /// The slot that decides where to send this command, given its first argument.
    pub fn slot(&self, first: Option<&[u8]>) -> Option<Slot> {
        match self.home {
            Home::Tweet | Home::EachTweet => Id::parse(first?).ok().map(Slot::of_id),
            Home::Name | Home::EachName => first.map(Slot::of),
            Home::Allocator => Some(Slot(0)),
            Home::Anywhere => None,
        }
    }

    /// How many arguments must follow the name, and whether more may.
    pub fn arity(&self) -> (usize, bool) {
        let (mut required, mut depth) = (0, 0);
        for word in self.usage.split_whitespace() {
            depth += word.matches('[').count();
            required += usize::from(depth == 0);
            depth -= word.matches(']').count();
        }
        (required, self.usage.contains('[') || self.usage.contains("..."))
    }
}

/// Finds a command by its name, in any letter case.
pub fn find(name: &[u8]) -> Option<&'static Spec> {
    TABLE.iter().copied().find(|spec| name.eq_ignore_ascii_case(spec.name.as_bytes()))
}

/// Checks a request against its command's rules and limits.
pub fn parse(mut words: Arguments<'_>) -> Result<(&'static Spec, Command<'_>), Error> {
    let name = words.next().unwrap_or_default();
    let spec = find(name).ok_or_else(|| help::unknown_command(name))?;
    let mut args = Args::new(spec, words);
    let command = (spec.parse)(&mut args)?;
    args.end()?;
    Ok((spec, command))
}

/// Reads a counter as Redis does: only the one way of writing a 64-bit integer.
pub fn integer(digits: &[u8]) -> Option<i64> {
    let number = str::from_utf8(digits).ok()?.parse().ok()?;
    (itoa::Buffer::new().format::<i64>(number).as_bytes() == digits).then_some(number)
}
