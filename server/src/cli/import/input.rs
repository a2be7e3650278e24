//! From a file or a pipe to rows, whatever their format.

use std::{
    fs::File,
    io::{self, BufReader, Cursor, Read},
    path::PathBuf,
};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    cells::Dialect,
    columns::{Choice, Columns, Kind, Row},
    json, table,
    time::TimeFormat,
};

/// The start of the input, which shows its format. A header must be within it.
const HEAD_BYTES: usize = 64 * 1024;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The longest row or JSON value. A page of Twitter's API has up to 500 tweets.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Source {
    /// The file, gzipped or not, or - for standard input
    file: PathBuf,
    /// Where a field is: a column's name, its number in a file with no header, or a path in JSON.
    /// For example author=handle, text=3 or author=user.screen_name
    #[arg(long = "column", value_name = "FIELD=COLUMN")]
    columns: Vec<Choice>,
    /// How a table writes special characters [default: csv, or postgres if the file has \N]
    #[arg(long)]
    dialect: Option<Dialect>,
    #[command(flatten)]
    pub times: TimeFormat,
    /// Take IDs and users as they are, even if they look rounded by a spreadsheet
    #[arg(long)]
    pub exact_ids: bool,
}

pub struct Input {
    pub source: Source,
    pub progress: ProgressBar,
}

impl Input {
    pub fn new(source: Source) -> Self {
        let progress = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        Self { source, progress }
    }

    /// Calls `each` with every row, in the file's order.
    pub fn rows(
        &self,
        kind: Kind,
        mut each: impl FnMut(&Row<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let columns = Columns::new(kind, &self.source.columns)?;
        let mut each = |row: &Row<'_>| each(row).with_context(|| format!("line {}", row.line));
        let mut read = || {
            let (head, reader) = peek(self.open()?, HEAD_BYTES)?;
            let reader = BufReader::with_capacity(HEAD_BYTES, reader);
            if json::starts(&head) {
                return json::read(reader, &columns, &mut each);
            }
            let Some(layout) = table::Layout::find(&head, &columns, self.source.dialect)? else {
                return Ok(());
            };
            self.progress.suspend(|| eprintln!("{}", layout.description));
            layout.read(reader, &mut each)
        };
        read().with_context(|| self.name())
    }

    pub fn name(&self) -> String {
        if self.is_stdin() {
            "standard input".into()
        } else {
            self.source.file.display().to_string()
        }
    }

    fn is_stdin(&self) -> bool {
        self.source.file.as_os_str() == "-"
    }

    fn open(&self) -> anyhow::Result<impl Read> {
        let mut template = "{spinner} {bytes} read, {msg}";
        let raw: Box<dyn Read> = if self.is_stdin() {
            Box::new(io::stdin())
        } else {
            let file = File::open(&self.source.file)?;
            if let len @ 1.. = file.metadata()?.len() {
                self.progress.set_length(len);
                template = "{wide_bar} {percent}% read, {msg}, {eta} left";
            }
            Box::new(file)
        };
        self.progress.set_style(ProgressStyle::with_template(template)?);
        let (magic, raw) = peek(self.progress.wrap_read(raw), GZIP_MAGIC.len())?;
        let bytes: Box<dyn Read> =
            if magic == GZIP_MAGIC { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    }
}

/// The first `len` bytes, and a reader that starts with them.
fn peek<R: Read>(mut reader: R, len: usize) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut head = Vec::new();
    reader.by_ref().take(len as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(reader)))
}
