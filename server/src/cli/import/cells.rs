//! Cuts a table's lines into cells. It is strict about quotes: a lenient reader drops a stray one
//! from a tweet, or swallows the rows after it, and says nothing.

use std::io::{BufRead, Read};

use anyhow::{Context, bail, ensure};

use super::input::MAX_RECORD_BYTES;

const MISQUOTED: &str = "If quotes are ordinary characters in this file, use --dialect plain, or \
                         --dialect postgres for the text format of COPY";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    /// Cells may be in double quotes, as spreadsheets and COPY ... CSV write them
    Csv,
    /// Backslash escapes and \N, as PostgreSQL's COPY writes them by default
    Postgres,
    /// Every character stands for itself
    Plain,
}

#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    /// A space stands for any run of spaces and tabs.
    pub separator: char,
    /// Whether a space after the separator belongs to it, as in `id, text`.
    pub padded: bool,
    pub line_end: u8,
    pub dialect: Dialect,
    /// Whether a line that starts with `#` or `%` is passed over.
    pub comments: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    /// The line on which it starts.
    pub line: u64,
    text: String,
    ends: Vec<usize>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// The width without the empty cells that a spreadsheet pads a row with.
    pub fn filled_width(&self) -> usize {
        (0..self.width()).rfind(|&at| !self.cell(at).trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn cell(&self, place: usize) -> &str {
        let Some(&end) = self.ends.get(place) else { return "" };
        &self.text[place.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub fn cells(&self) -> Vec<&str> {
        (0..self.filled_width()).map(|place| self.cell(place).trim()).collect()
    }

    pub fn is_comment(&self) -> bool {
        self.text.starts_with(['#', '%'])
    }
}

pub struct Records<R> {
    reader: R,
    syntax: Syntax,
    lines_read: u64,
    line: Vec<u8>,
}

impl<R: BufRead> Records<R> {
    pub fn new(reader: R, syntax: Syntax) -> Self {
        Self { reader, syntax, lines_read: 0, line: Vec::new() }
    }

    /// Passes over lines without cutting them.
    pub fn skip_to(&mut self, line: u64) -> anyhow::Result<()> {
        while self.lines_read + 1 < line && self.next_line()? {}
        Ok(())
    }

    /// Reads the next record that is not blank. Gives false at the end.
    pub fn read(&mut self, record: &mut Record) -> anyhow::Result<bool> {
        while self.next_line()? {
            if self.syntax.comments && matches!(self.line.trim_ascii_start(), [b'#' | b'%', ..]) {
                continue;
            }
            record.line = self.lines_read;
            record.text.clear();
            record.ends.clear();
            self.cut(record).with_context(|| format!("line {}", record.line))?;
            if !record.text.trim_start().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn next_line(&mut self) -> anyhow::Result<bool> {
        self.line.clear();
        self.lines_read += 1;
        let mut limited = self.reader.by_ref().take(MAX_RECORD_BYTES as u64);
        let len = limited.read_until(self.syntax.line_end, &mut self.line)?;
        ensure!(len < MAX_RECORD_BYTES, "line {} is over {len} bytes long", self.lines_read);
        Ok(len > 0)
    }

    fn cut(&mut self, record: &mut Record) -> anyhow::Result<()> {
        let mut in_quotes = false;
        loop {
            let line = str::from_utf8(&self.line).ok().context(
                "the text is not UTF-8: save the file as UTF-8, or convert it with iconv",
            )?;
            in_quotes = self.syntax.cut(line, in_quotes, record)?;
            if !in_quotes {
                return Ok(());
            }
            let goes_on = record.text.len() < MAX_RECORD_BYTES && self.next_line()?;
            ensure!(goes_on, "a quote is never closed. {MISQUOTED}");
        }
    }
}

impl Syntax {
    /// Adds a line's cells to `record`. Gives whether the line ends inside quotes.
    fn cut(self, line: &str, mut in_quotes: bool, record: &mut Record) -> anyhow::Result<bool> {
        let spaced = self.separator == ' ';
        let is_separator = |byte: u8| byte == self.separator as u8 || (spaced && byte == b'\t');
        let mut rest = line;
        loop {
            if !in_quotes {
                let bare =
                    if spaced { rest.trim_ascii_start() } else { rest.trim_start_matches(' ') };
                match bare.strip_prefix('"').filter(|_| self.dialect == Dialect::Csv) {
                    Some(inside) => (rest, in_quotes) = (inside, true),
                    None if spaced => rest = bare,
                    None => {}
                }
            }
            if in_quotes {
                let Some(after) = unquote(rest, &mut record.text) else { return Ok(true) };
                rest = after;
            }
            let end = rest.bytes().position(is_separator);
            let cell = end.map_or_else(|| rest.trim_end_matches(['\r', '\n']), |end| &rest[..end]);
            match self.dialect {
                _ if in_quotes && cell.trim().is_empty() => in_quotes = false,
                _ if in_quotes => bail!("a cell goes on after its closing quote. {MISQUOTED}"),
                Dialect::Postgres => unescape(cell, &mut record.text).context(
                    "a backslash starts no escape that COPY writes: use --dialect csv or plain",
                )?,
                Dialect::Csv | Dialect::Plain => record.text.push_str(cell),
            }
            record.ends.push(record.text.len());
            let Some(end) = end else { return Ok(false) };
            rest = &rest[end + 1..];
            rest = rest.strip_prefix(' ').filter(|_| self.padded).unwrap_or(rest);
        }
    }
}

/// Copies up to the closing quote and gives what follows it, or copies all and gives none.
fn unquote<'a>(mut rest: &'a str, out: &mut String) -> Option<&'a str> {
    while let Some((text, after)) = rest.split_once('"') {
        out.push_str(text);
        let Some(after) = after.strip_prefix('"') else { return Some(after) };
        out.push('"');
        rest = after;
    }
    out.push_str(rest);
    None
}

/// Undoes the escapes of COPY's text format. Gives none if it could not have written `cell`.
pub fn unescape(cell: &str, out: &mut String) -> Option<()> {
    let mut rest = if cell == r"\N" { "" } else { cell };
    while let Some((text, after)) = rest.split_once('\\') {
        out.push_str(text);
        out.push(match after.bytes().next()? {
            b'\\' => '\\',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'b' => '\x08',
            b'f' => '\x0c',
            b'v' => '\x0b',
            _ => return None,
        });
        rest = &after[1..];
    }
    out.push_str(rest);
    Some(())
}
