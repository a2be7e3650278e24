//! What the table says, for people (`HELP`, the reference) and for Redis clients (`COMMAND`).

use std::fmt::Write;

use super::{Access, Group, Home, Listing, Spec, TABLE, find};
use crate::{Code, Error, Shown, resp::Replies};

const PAGES: &str = "\
A page lists tweets, highest ID first. Its bounds are exclusive:
  COUNT n    1 to 1000; 20 by default
  BEFORE id  older than; combines with SINCE or AFTER
  SINCE id   the newest of those newer than
  AFTER id   the oldest of those newer than
  IDS        IDs in place of tweets
  NOREPLIES  leave replies out; NOREPOSTS does the same for reposts
  AS viewer  apply the viewer's blocks and mutes, and say what they have liked and reposted
";
const ROLLS: &str =
    "A roll is a cursor and items, the latest first. Cursor 0 starts and ends it.\n";

pub fn syntax(spec: &Spec) -> String {
    format!("{} {}", spec.name, spec.usage).trim_end().to_owned()
}

fn groups() -> impl Iterator<Item = (Group, &'static [&'static Spec])> {
    TABLE.chunk_by(|a, b| a.group == b.group).map(|specs| (specs[0].group, specs))
}

/// The reply to `HELP`.
pub fn help(command: Option<&[u8]>) -> Result<String, Error> {
    let Some(name) = command else { return Ok(overview()) };
    let spec = find(name).ok_or_else(|| unknown_command(name))?;
    let pages = match spec.usage {
        usage if usage.contains("NOREPLIES") => PAGES,
        usage if usage.contains("CURSOR") && usage.contains("AS viewer") => ROLLS,
        _ => "",
    };
    Ok(format!("{}\n{}\n{pages}", syntax(spec), spec.summary))
}

fn overview() -> String {
    let mut text = String::from(
        "Type HELLO TEXT for replies laid out for people, then try:\n  \
         USER.FOLLOW bob alice\n  TWEET.POST alice \"hello, world\"\n  STREAM.FRIENDS bob\n",
    );
    for (group, specs) in groups() {
        let _ = writeln!(text, "\n{group:?}");
        for spec in specs {
            let first_sentence = spec.summary.split(". ").next().unwrap_or_default();
            let _ = writeln!(text, "  {:<15} {}", spec.name, first_sentence.trim_end_matches('.'));
        }
    }
    text + "\nHELP and a command's name gives its arguments.\n"
}

/// The command tables of the manual, in Markdown.
pub fn reference() -> String {
    let mut text = String::new();
    for (group, specs) in groups() {
        let _ = write!(text, "\n### {group:?}\n\n| Command | Does |\n|---|---|\n");
        for spec in specs {
            let _ = writeln!(text, "| `{}` | {} |", syntax(spec).replace('|', "\\|"), spec.summary);
        }
    }
    text
}

pub(super) fn unknown_command(name: &[u8]) -> Error {
    let typed = String::from_utf8_lossy(&name[..name.len().min(32)]).to_ascii_uppercase();
    let distance = |spec: &Spec| {
        // People leave out the prefix: FOLLOW for USER.FOLLOW.
        let verb = spec.name.rsplit('.').next().unwrap_or_default();
        let whole = 2 * strsim::damerau_levenshtein(&typed, spec.name);
        whole.min(2 * strsim::damerau_levenshtein(&typed, verb) + 1)
    };
    let nearest = TABLE.iter().min_by_key(|spec| distance(spec));
    let guess = match nearest.filter(|spec| distance(spec) <= typed.len()) {
        Some(spec) => format!(": did you mean {}?", spec.name),
        None => ".".to_owned(),
    };
    Code::Err.because(format!("unknown command {}{guess} HELP lists the commands", Shown(name)))
}

/// The reply to `COMMAND`.
pub fn describe(listing: &Listing<'_>, out: &mut Replies) {
    let named = |names: &[&[u8]]| -> Vec<Option<&Spec>> {
        match names {
            [] => TABLE.iter().map(|spec| Some(*spec)).collect(),
            names => names.iter().map(|name| find(name)).collect(),
        }
    };
    match listing {
        Listing::Count => out.integer(TABLE.len()),
        Listing::Info(names) => {
            let specs = named(names);
            out.array(specs.len());
            for spec in specs {
                match spec {
                    Some(spec) => info(spec, out),
                    None => out.null(),
                }
            }
        }
        Listing::Docs(names) => {
            let specs: Vec<_> = named(names).into_iter().flatten().collect();
            out.map(specs.len());
            for spec in specs {
                out.bulk(spec.name.to_ascii_lowercase());
                out.map(2);
                let group = format!("{:?}", spec.group).to_ascii_lowercase();
                for word in ["summary", spec.summary, "group", &group] {
                    out.bulk(word);
                }
            }
        }
    }
}

/// Name, arity, flags, the positions of the keys, and four lists that stay empty here.
fn info(spec: &Spec, out: &mut Replies) {
    out.array(10);
    out.bulk(spec.name.to_ascii_lowercase());
    let (required, open) = spec.arity();
    out.integer((required as i64 + 1) * if open { -1 } else { 1 });
    out.array(1);
    out.status(match spec.access {
        Access::Read => "readonly",
        Access::Write => "write",
        Access::Session => "fast",
    });
    // Cluster clients refuse a command with no key, or with keys in several slots.
    let keys: [i64; 3] = match (spec.access, spec.home) {
        (Access::Session, _) => [0, 0, 0],
        (_, Home::EachName) => [1, -1, 1],
        _ => [1, 1, 1],
    };
    for position in keys {
        out.integer(position);
    }
    for _ in 0..4 {
        out.array(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_command_names_the_nearest() {
        let cases = [
            ("tweet.pots", "TWEET.POST"),
            ("follow", "USER.FOLLOW"),
            ("stream.freinds", "STREAM.FRIENDS"),
            ("gett", "GET"),
        ];
        for (typed, meant) in cases {
            let message = unknown_command(typed.as_bytes()).message;
            assert!(message.contains(&format!("did you mean {meant}?")), "{message}");
        }
        assert!(!unknown_command(b"zzzzzzzz").message.contains("did you mean"));
    }

    #[test]
    fn arity_comes_from_the_usage() {
        let arity = |name: &str| find(name.as_bytes()).unwrap().arity();
        assert_eq!(arity("TWEET.POST"), (2, true));
        assert_eq!(arity("LIST.ADD"), (2, true));
        assert_eq!(arity("INCRBY"), (2, false));
        assert_eq!(arity("COMMAND"), (0, true));
    }
}
