//! The parsers of the commands that have options.

use super::{
    Cluster, Command, Consistency, Dialect, Draft, Ids, Listing, Poll, Read, Roll, Session, Stream,
    Tie, Write, args::Args,
};
use crate::{Code, Error, IdKind, PageOptions, Shown, Window, id::decimal, limits::*};

type Parsed<'a> = Result<Command<'a>, Error>;

/// The author and the text, then their options mixed with those that `other` takes.
fn draft<'a>(
    args: &mut Args<'a>,
    mut other: impl FnMut(&mut Args<'a>) -> Result<bool, Error>,
) -> Result<Draft<'a>, Error> {
    let (author, text) = (args.user()?, args.utf8("the text", MAX_TEXT_BYTES)?);
    let (mut draft, mut meta) = (Draft { author, text, ..Draft::default() }, None);
    while !args.is_empty() {
        if args.take("MENTION") {
            draft.mentions.push(args.user()?);
        } else if !(other(args)?
            || args.option("META", &mut meta, |args| args.bytes("META", MAX_META_BYTES))?
            || args.option("REPLY", &mut draft.reply_to, Args::id)?
            || args.option("QUOTE", &mut draft.quote_of, Args::id)?)
        {
            break;
        }
    }
    if draft.mentions.len() > MAX_MENTIONS {
        return Err(
            Code::Limit.because(format!("a tweet may MENTION at most {MAX_MENTIONS} users"))
        );
    }
    draft.mentions.sort_unstable();
    draft.mentions.dedup();
    Ok(Draft { meta: meta.unwrap_or_default(), ..draft })
}

pub fn post<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (mut key, mut queued) = (None, false);
    let draft = draft(args, |args| {
        Ok(args.flag("ASYNC", &mut queued) || args.option("KEY", &mut key, Args::key)?)
    })?;
    if key.is_some_and(<[u8]>::is_empty) {
        return Err(args.misused("KEY is empty: give each post a key of its own, such as a UUID"));
    }
    Ok(Command::Write(Write::Post { draft, key, queued }))
}

pub fn put<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (id, mut time_ms, mut repost_of, mut kind) = (args.id()?, None, None, None);
    let time = |args: &mut Args| args.number("TIME, in Unix milliseconds,", 0, MAX_TIME_MS);
    let draft = draft(args, |args| {
        Ok(args.option("TIME", &mut time_ms, time)?
            || args.option("REPOSTOF", &mut repost_of, Args::id)?
            || args.option("KIND", &mut kind, |args| IdKind::parse(args.word("the kind")?))?)
    })?;
    let kind = kind.unwrap_or_default();
    if kind.layout().is_none() {
        return Err(args.misused("KIND must be twitter, discord, instagram or mastodon"));
    }
    let is_bare = draft == Draft { author: draft.author, meta: draft.meta, ..Draft::default() };
    if repost_of.is_some() && !is_bare {
        return Err(
            args.misused(r#"a repost has no text, REPLY, QUOTE or MENTION: give "" as its text"#)
        );
    }
    if [draft.reply_to, draft.quote_of, repost_of].contains(&Some(id)) {
        return Err(args.misused("a tweet cannot reply to, quote or repost itself"));
    }
    Ok(Command::Write(Write::Put { id, kind, draft: Draft { repost_of, ..draft }, time_ms }))
}

pub fn viewer<'a>(args: &mut Args<'a>) -> Result<Option<&'a str>, Error> {
    let mut viewer = None;
    args.option("AS", &mut viewer, Args::user).map(|_| viewer)
}

pub fn tweets<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let mut ids = vec![args.id()?];
    while args.peek().is_some_and(|word| !word.eq_ignore_ascii_case(b"AS")) {
        ids.push(args.id()?);
    }
    Ok(Command::Read(Read::Tweets { ids, viewer: viewer(args)? }))
}

pub fn tie<'a>(tie: Tie, adds: bool, args: &mut Args<'a>) -> Parsed<'a> {
    Ok(Command::Write(Write::Tie {
        tie,
        user: args.user()?,
        targets: args.many(Args::user)?,
        adds,
    }))
}

pub fn page_options<'a>(args: &mut Args<'a>) -> Result<PageOptions<'a>, Error> {
    let (mut count, mut before, mut since, mut after) = (None, None, None, None);
    let mut options = PageOptions::default();
    while !args.is_empty()
        && (args.option("COUNT", &mut count, |args| args.count(MAX_PAGE))?
            || args.option("BEFORE", &mut before, Args::id)?
            || args.option("SINCE", &mut since, Args::id)?
            || args.option("AFTER", &mut after, Args::id)?
            || args.option("AS", &mut options.viewer, Args::user)?
            || args.flag("IDS", &mut options.ids_only)
            || args.flag("NOREPLIES", &mut options.no_replies)
            || args.flag("NOREPOSTS", &mut options.no_reposts))
    {}
    if since.is_some() && after.is_some() {
        return Err(args.misused("SINCE takes the newest and AFTER the oldest: give only one"));
    }
    let window =
        Window { oldest: after.is_some(), ..Window::newest(count.unwrap_or(DEFAULT_PAGE)) };
    let window = before.map_or(window, |id| window.below(id));
    let window = since.or(after).map_or(window, |id| window.above(id));
    Ok(PageOptions { window, ..options })
}

pub fn page<'a>(stream: Stream<'a>, args: &mut Args<'a>) -> Parsed<'a> {
    Ok(Command::Read(Read::Page(stream, page_options(args)?)))
}

pub fn list_ids<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (key, options) = (args.key()?, page_options(args)?);
    if options.no_replies || options.no_reposts || options.viewer.is_some() {
        return Err(args.misused("a list holds only IDs: filter its tweets with STREAM.LIST"));
    }
    Ok(Command::Read(Read::ListIds(key, options.window)))
}

pub fn roll<'a>(roll: Roll<'a>, args: &mut Args<'a>) -> Parsed<'a> {
    let (mut cursor, mut count, mut viewer) = (None, None, None);
    while args.option("CURSOR", &mut cursor, |args| args.number("CURSOR", 0, u64::MAX))?
        || args.option("COUNT", &mut count, |args| args.count(MAX_PAGE))?
        || args.option("AS", &mut viewer, Args::user)?
    {}
    let (cursor, count) = (cursor.unwrap_or(0), count.unwrap_or(DEFAULT_PAGE));
    Ok(Command::Read(Read::Roll { roll, cursor, count, viewer }))
}

pub fn poll<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (user, mut cursor, mut count, mut block_ms) = (args.user()?, None, None, None);
    let mut viewer = None;
    while args.option("CURSOR", &mut cursor, Args::key)?
        || args.option("COUNT", &mut count, |args| args.count(MAX_PAGE))?
        || args.option("AS", &mut viewer, Args::user)?
        || args.option("BLOCK", &mut block_ms, |args| {
            args.number("BLOCK", 0, MAX_BLOCK.as_millis() as u64)
        })?
    {}
    let block = std::time::Duration::from_millis(block_ms.unwrap_or(0));
    Ok(Command::Poll(Poll { user, cursor, count: count.unwrap_or(DEFAULT_PAGE), block, viewer }))
}

pub fn list_add<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (key, mut cap) = (args.key()?, None);
    args.option("CAP", &mut cap, |args| Ok(args.number("CAP", 1, MAX_LIST_CAP.into())? as u32))?;
    Ok(Command::Write(Write::ListAdd { key, cap, ids: args.many(Args::id)? }))
}

pub fn set<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (key, value) = (args.key()?, args.bytes("the value", MAX_VALUE_BYTES)?);
    let only_if_exists =
        if args.take("NX") { Some(false) } else { args.take("XX").then_some(true) };
    if ["EX", "PX", "EXAT", "PXAT", "KEEPTTL"].iter().any(|expiry| args.take(expiry)) {
        return Err(args.misused("keys do not expire: remove one with DEL"));
    }
    Ok(Command::Write(Write::Set { key, value, only_if_exists }))
}

pub fn increment_by<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (key, amount) = (args.key()?, args.word("the amount")?);
    let by = super::integer(amount).ok_or_else(|| {
        args.misused(format!("the amount {} is not an integer or out of range", Shown(amount)))
    })?;
    Ok(Command::Write(Write::Increment { key, by }))
}

pub fn next_ids<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let (mut kind, mut count) = (None, None);
    while let Some(word) = args.peek() {
        if !args.option("COUNT", &mut count, |args| args.count(MAX_ID_BATCH))? {
            if kind.is_some() {
                break;
            }
            kind = Some(IdKind::parse(word)?);
            args.optional();
        }
    }
    Ok(Command::Ids(Ids::Next { kind: kind.unwrap_or_default(), count }))
}

pub fn decode_id<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let id = args.word("the ID")?;
    Ok(Command::Ids(Ids::Decode { id, kind: args.optional().map(IdKind::parse).transpose()? }))
}

pub fn hello<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let dialect = match args.optional() {
        None => None,
        Some(b"2") => Some(Dialect::Resp2),
        Some(b"3") => Some(Dialect::Resp3),
        Some(word) if word.eq_ignore_ascii_case(b"TEXT") => Some(Dialect::Text),
        Some(word) => {
            let word = Shown(word);
            return Err(Code::NoProto.because(format!("{word} is no protocol: use 2, 3 or TEXT")));
        }
    };
    let (mut password, mut name) = (None, None);
    let login = |args: &mut Args<'a>| args.word("the user").and(args.word("the password"));
    while args.option("AUTH", &mut password, login)?
        || args.option("SETNAME", &mut name, Args::key)?
    {}
    Ok(Command::Session(Session::Hello { dialect, password, name }))
}

/// The error never shows a word, since any of them may be part of a password.
pub fn auth<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    match args.rest()[..] {
        [password] | [_, password] => Ok(Command::Session(Session::Auth(password))),
        _ => Err(args.misused("wrong number of arguments: quote a password that has spaces")),
    }
}

pub fn commands<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let listing = if args.is_empty() || args.take("INFO") {
        Listing::Info(args.rest())
    } else if args.take("DOCS") {
        Listing::Docs(args.rest())
    } else if args.take("COUNT") {
        Listing::Count
    } else {
        return Err(args.no_such_choice());
    };
    Ok(Command::Session(Session::Commands(listing)))
}

pub fn client<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    Ok(Command::Session(if args.take("ID") {
        Session::ClientId
    } else if args.take("GETNAME") {
        Session::ClientName
    } else if args.take("SETNAME") {
        Session::SetClientName(args.key()?)
    } else if args.take("SETINFO") {
        args.word("the field").and(args.word("the setting"))?;
        Session::Accepted
    } else {
        return Err(args.no_such_choice());
    }))
}

pub fn select<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    match decimal(args.word("the database")?) {
        Some(0) => Ok(Command::Session(Session::Accepted)),
        _ => Err(args.misused("there is only database 0")),
    }
}

pub fn consistency<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let level = if args.take("STRONG") {
        Some(Consistency::Strong)
    } else {
        args.take("STALE").then_some(Consistency::Stale)
    };
    Ok(Command::Session(Session::Consistency(level)))
}

pub fn cluster<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    let plain = [
        ("SLOTS", Cluster::Slots),
        ("INFO", Cluster::Info),
        ("MAP", Cluster::Map),
        ("STATUS", Cluster::Status),
        ("VERIFY", Cluster::Verify),
    ];
    let asked = match plain.into_iter().find(|(name, _)| args.take(name)) {
        Some((_, asked)) => asked,
        None if args.take("BACKUP") => Cluster::Backup(args.key()?),
        None if args.take("CHANGE") => Cluster::Change(args.key()?),
        None if args.take("KEYSLOT") => Cluster::KeySlot(args.key()?),
        None => return Err(args.no_such_choice()),
    };
    Ok(Command::Session(Session::Cluster(asked)))
}

/// However it is written, what follows it must not run.
pub fn multi<'a>(args: &mut Args<'a>) -> Parsed<'a> {
    args.rest();
    Ok(Command::Session(Session::Multi))
}
