//! The prompt's line editor: history, and completion and hints from the command table.

use std::{borrow::Cow, env, path::PathBuf};

use roostdb_protocol::{
    command::{self, TABLE},
    resp::split_line,
};
use rustyline::{
    CompletionType, Config, Context, Helper, completion::Completer, error::ReadlineError,
    highlight::Highlighter, hint, history::FileHistory, validate::Validator,
};

const HISTORY_FILE: &str = ".roostdb_history";
const HISTORY_LINES: usize = 1000;

pub struct Editor {
    editor: rustyline::Editor<Guide, FileHistory>,
    prompt: String,
    history: Option<PathBuf>,
}

impl Editor {
    pub fn new(addr: &str) -> rustyline::Result<Self> {
        let config = Config::builder().completion_type(CompletionType::List);
        let mut editor =
            rustyline::Editor::with_config(config.max_history_size(HISTORY_LINES)?.build())?;
        editor.set_helper(Some(Guide));
        let history = env::home_dir().map(|home| home.join(HISTORY_FILE));
        if let Some(path) = &history {
            // There is none before the first session.
            let _ = editor.load_history(path);
        }
        eprintln!("HELP lists the commands, Tab completes them, and Ctrl-D leaves.");
        Ok(Self { editor, prompt: format!("{addr}> "), history })
    }

    /// None at the end of input. Ctrl-C gives an empty line.
    pub fn read_line(&mut self) -> rustyline::Result<Option<String>> {
        let line = match self.editor.readline(&self.prompt) {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => String::new(),
            line => line?,
        };
        if !may_hold_password(&line) && self.editor.add_history_entry(&line)? {
            // rustyline makes the file private to its owner.
            let saved = self.history.as_ref().map(|path| self.editor.append_history(path));
            if let Some(Err(error)) = saved {
                eprintln!("History is not saved: {error}");
                self.history = None;
            }
        }
        Ok(Some(line))
    }
}

/// Looks at every word, quoted or not, since a line that is refused may hold a password too.
fn may_hold_password(line: &str) -> bool {
    line.split([' ', '\t', '"', '\'']).any(|word| word.eq_ignore_ascii_case("AUTH"))
}

struct Guide;

impl Completer for Guide {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(completions(&line[..cursor]))
    }
}

impl hint::Hinter for Guide {
    type Hint = Usage;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<Usage> {
        usage_left(line).filter(|_| cursor == line.len()).map(Usage)
    }
}

impl Highlighter for Guide {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[2m{hint}\x1b[0m").into()
    }
}

impl Validator for Guide {}

impl Helper for Guide {}

/// A hint that the right arrow does not insert.
struct Usage(String);

impl hint::Hint for Usage {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

/// Where the last word starts, and the commands or options that it may be.
fn completions(typed: &str) -> (usize, Vec<String>) {
    let start = typed.rfind(' ').map_or(0, |space| space + 1);
    let choices: Vec<&str> = match typed[..start].split_whitespace().next() {
        Some(name) if !name.eq_ignore_ascii_case("HELP") => {
            let usage = command::find(name.as_bytes()).map_or("", |spec| spec.usage);
            usage
                .split([' ', '[', ']'])
                .filter(|word| word.starts_with(char::is_uppercase))
                .collect()
        }
        _ => TABLE.iter().map(|spec| spec.name).collect(),
    };
    let begun = typed[start..].to_ascii_uppercase();
    let matching = choices.into_iter().filter(|choice| choice.starts_with(&begun));
    (start, matching.map(|choice| format!("{choice} ")).collect())
}

/// The command's usage, less the leading arguments that have been typed.
fn usage_left(line: &str) -> Option<String> {
    let words = split_line(line.as_bytes()).ok()?;
    let usage: Vec<&str> = command::find(words.first()?)?.usage.split(' ').collect();
    let fixed = usage.iter().take_while(|word| !word.contains(['[', '.'])).count();
    let gap = if line.ends_with(' ') { "" } else { " " };
    Some(format!("{gap}{}", usage[fixed.min(words.len() - 1)..].join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_their_options_complete() {
        assert_eq!(completions("stream.f"), (0, vec!["STREAM.FRIENDS ".to_owned()]));
        assert_eq!(completions("help tweet.po"), (5, vec!["TWEET.POST ".to_owned()]));
        assert_eq!(completions("stream.user é b"), (15, vec!["BEFORE ".to_owned()]));
    }

    #[test]
    fn the_hint_is_what_is_left_to_type() {
        assert_eq!(usage_left("incrby").unwrap(), " key amount");
        assert_eq!(usage_left("SET 'a b' ").unwrap(), "value [NX | XX]");
        assert_eq!(usage_left("user.follow a b c").unwrap(), " target...");
        assert_eq!(usage_left("nonsense"), None);
    }

    #[test]
    fn passwords_stay_out_of_the_history() {
        for line in ["auth s3cret", "HELLO 3 AUTH default s3cret", r#""AUTH" "unclosed"#] {
            assert!(may_hold_password(line), "{line}");
        }
        assert!(!may_hold_password("STREAM.USER author"));
    }
}
