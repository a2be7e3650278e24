//! Tables and edge lists: finds the separator, the header and the columns, then reads the rows.

use std::io::BufRead;

use anyhow::{Context, bail, ensure};
use roostdb_protocol::Shown;

use super::{
    cells::{Dialect, Record, Records, Syntax, unescape},
    columns::{ByField, Columns, Field, Kind, Row, fold},
    time,
};

/// In the order in which they are tried. Names may hold spaces, so a space comes last.
const SEPARATORS: [char; 5] = ['\t', ',', ';', '|', ' '];
/// How many records are searched for the header.
const SAMPLE_RECORDS: usize = 100;

pub struct Layout {
    syntax: Syntax,
    /// Whether nothing says if a backslash starts an escape.
    escapes_in_doubt: bool,
    first_line: u64,
    header: Option<Record>,
    /// How many cells a row has.
    width: usize,
    places: ByField<Option<usize>>,
    /// Which columns are read, for the user to check.
    pub description: String,
}

/// The first records of the input, as one syntax cuts them.
struct Sample {
    syntax: Syntax,
    records: Vec<Record>,
}

impl Sample {
    fn new(head: &[u8], syntax: Syntax) -> Self {
        let (mut reader, mut records) = (Records::new(head, syntax), Vec::new());
        for _ in 0..SAMPLE_RECORDS {
            let mut record = Record::default();
            match reader.read(&mut record) {
                Ok(true) => records.push(record),
                Ok(false) => break,
                // It may be a title or the wrong separator. If it is a row, it is met again.
                Err(_) => {}
            }
        }
        Self { syntax, records }
    }
}

impl Layout {
    /// Gives none if `head` has no rows.
    pub fn find(
        head: &[u8],
        columns: &Columns<'_>,
        dialect: Option<Dialect>,
    ) -> anyhow::Result<Option<Self>> {
        ensure!(
            !head.starts_with(b"PK\x03\x04"),
            "this is a zip file or a workbook: unpack it, or save the sheet as CSV"
        );
        let line_end = line_end(head);
        let has_null = head.split(|byte| b"\t\r\n".contains(byte)).any(|cell| cell == br"\N");
        let samples = |comments| {
            SEPARATORS.map(|separator| {
                let copied = separator == '\t' && has_null;
                let dialect =
                    dialect.unwrap_or(if copied { Dialect::Postgres } else { Dialect::Csv });
                Sample::new(head, Syntax { separator, padded: false, line_end, dialect, comments })
            })
        };
        let numbered = columns.chosen.iter().flatten().any(|column| number(column).is_some());
        let headed = if numbered { None } else { Self::with_header(&samples(false), columns)? };
        let mut layout = match headed {
            Some(layout) => layout,
            None => {
                let samples = samples(columns.kind == Kind::Follows);
                let Some(first) = samples.iter().find(|sample| !sample.records.is_empty()) else {
                    // Reading says what is wrong, if these are not just blank lines.
                    let mut records = Records::new(head, samples[0].syntax);
                    return records.read(&mut Record::default()).map(|_| None);
                };
                let splits = |sample: &&Sample| {
                    sample.records.first().is_some_and(|record| record.width() > 1)
                };
                Self::without_header(samples.iter().find(splits).unwrap_or(first), columns)?
            }
        };
        let Syntax { separator, dialect: found, .. } = layout.syntax;
        layout.escapes_in_doubt = dialect.is_none() && separator == '\t' && found == Dialect::Csv;
        Ok(Some(layout))
    }

    /// The header is the record that names the most fields, and the first of those.
    fn with_header(samples: &[Sample], columns: &Columns<'_>) -> anyhow::Result<Option<Self>> {
        let mut best: Option<(usize, &Sample, &Record)> = None;
        for sample in samples {
            let found = sample.records.iter().filter_map(|record| {
                let places = columns.find(&record.cells());
                let named = places.iter().flatten().count();
                // A sentence cut at its spaces may hold any word.
                let in_prose = sample.syntax.separator == ' ' && named < record.filled_width();
                let complete = is_complete(columns.kind, &places);
                (complete && named > 1 && !in_prose).then_some((named, sample, record))
            });
            for candidate in found {
                if best.is_none_or(|(most, ..)| candidate.0 > most) {
                    best = Some(candidate);
                }
            }
        }
        let Some((_, sample, header)) = best else { return Ok(None) };
        let names = header.cells();
        let places = columns.find(&names);
        for (chosen, place) in columns.chosen.iter().zip(places) {
            if let (Some(chosen), None) = (chosen, place) {
                bail!("line {}: there is no column '{chosen}' among {names:?}", header.line);
            }
        }
        for &place in places.iter().flatten() {
            let twins = names.iter().filter(|name| fold(name) == fold(names[place])).count();
            let name = Shown(names[place].as_bytes());
            ensure!(twins == 1, "line {}: two columns are named {name}: rename one", header.line);
        }
        // A header in a comment, as SNAP writes it, may have more comments below it.
        let comments = header.is_comment() && places[Field::Follower as usize] == Some(0);
        let padded = (1..names.len()).all(|place| header.cell(place).starts_with(' '));
        let syntax = Syntax { comments, padded, ..sample.syntax };
        Ok(Some(Self::new(syntax, Some(header), names.len(), places, columns.kind)))
    }

    fn without_header(sample: &Sample, columns: &Columns<'_>) -> anyhow::Result<Self> {
        let first = &sample.records[0];
        let mut places = columns.chosen.map(|column| number(column?));
        let cure = || {
            let flag = |field: &Field| format!("--column {}=COLUMN", field.name());
            let flags: Vec<String> = columns.kind.required().iter().map(flag).collect();
            format!(
                "line {}: cannot tell the columns of {:?}. Name them with {}, where COLUMN is a \
                 name in the header or, if there is no header, a number from 1",
                first.line,
                first.cells(),
                flags.join(" ")
            )
        };
        let unchosen = columns.chosen.iter().all(Option::is_none);
        if unchosen && is_edge_list(&sample.records, columns) {
            places[Field::Follower as usize] = Some(0);
            places[Field::Followee as usize] = Some(1);
            places[Field::Time as usize] = (first.filled_width() == 3).then_some(2);
        }
        let all_placed = columns.chosen.iter().flatten().all(|column| number(column).is_some());
        ensure!(all_placed && is_complete(columns.kind, &places), cure());
        let width = if unchosen { first.filled_width() } else { first.width() };
        ensure!(places.iter().flatten().all(|&place| place < width), cure());
        Ok(Self::new(sample.syntax, None, width, places, columns.kind))
    }

    fn new(
        syntax: Syntax,
        header: Option<&Record>,
        width: usize,
        places: ByField<Option<usize>>,
        kind: Kind,
    ) -> Self {
        let name = |place: usize| match header {
            Some(header) => Shown(header.cell(place).trim().as_bytes()).to_string(),
            None => format!("column {}", place + 1),
        };
        let read = |&field: &Field| {
            Some(format!("{} from {}", field.name(), name(places[field as usize]?)))
        };
        let read: Vec<String> = kind.fields().iter().filter_map(read).collect();
        let unread: Vec<String> =
            (0..width).filter(|place| !places.contains(&Some(*place))).map(name).collect();
        let mut description = format!("Reading {}.", read.join(", "));
        if !unread.is_empty() {
            description += &format!(" Not reading {}: see --column.", unread.join(", "));
        }
        let (first_line, header) = (header.map_or(1, |header| header.line), header.cloned());
        Self { syntax, escapes_in_doubt: false, first_line, header, width, places, description }
    }

    pub fn read(
        &self,
        reader: impl BufRead,
        mut each: impl FnMut(&Row<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let header = self.header.as_ref().map(Record::cells);
        // A text may start with a hashtag, and its row must not pass for a comment.
        let starts_with_text = self.places[Field::Text as usize] == Some(0);
        let (mut records, mut record) = (Records::new(reader, self.syntax), Record::default());
        records.skip_to(self.first_line)?;
        while records.read(&mut record)? {
            let fits = record.width() >= self.width && record.filled_width() <= self.width;
            // Files that were joined repeat their header.
            let is_header = header
                .as_ref()
                .is_some_and(|names| record.cell(0).trim() == names[0] && record.cells() == *names);
            // Under a header, so may a name.
            let is_prose = header.is_none() || record.width() == 1 || record.cell(0).contains(' ');
            let is_comment = record.is_comment() && !starts_with_text && is_prose;
            let ends_copy = record.width() == 1 && record.cell(0) == r"\.";
            if is_header || (is_comment && !fits) || ends_copy {
                continue;
            }
            let row = self.row(&record, fits).with_context(|| format!("line {}", record.line))?;
            each(&row)?;
        }
        Ok(())
    }

    fn row<'a>(&self, record: &'a Record, fits: bool) -> anyhow::Result<Row<'a>> {
        ensure!(
            fits,
            "expected {} cells separated by {:?}, and found {}: remove the line if it is no row, \
             or quote a cell that holds the separator",
            self.width,
            self.syntax.separator,
            record.width()
        );
        let mut row = Row { line: record.line, cells: ByField::default() };
        for (field, place) in self.places.iter().enumerate() {
            let Some(cell) = place.map(|place| record.cell(place)) else { continue };
            if self.escapes_in_doubt && cell.contains('\\') {
                ensure!(
                    unescape(cell, &mut String::new()).is_none(),
                    "the backslash in {} may start an escape: say --dialect postgres if it does, \
                     or --dialect csv if not",
                    Shown(cell.as_bytes())
                );
            }
            let verbatim = field == Field::Text as usize || field == Field::Meta as usize;
            row.cells[field] = Some(if verbatim { cell } else { cell.trim() });
        }
        Ok(row)
    }
}

/// A lone CR if the first row ends with one, as on old Macs. Their quoted cells may hold an LF.
fn line_end(head: &[u8]) -> u8 {
    let mut unquoted = head.split(|&byte| byte == b'"').step_by(2).flatten();
    let ends_with_lf = match unquoted.find(|byte| b"\r\n".contains(byte)) {
        Some(b'\r') => unquoted.find(|&&byte| byte != b'\r') == Some(&b'\n'),
        Some(_) => true,
        None => head.contains(&b'\n'),
    };
    if ends_with_lf { b'\n' } else { b'\r' }
}

fn is_complete(kind: Kind, places: &ByField<Option<usize>>) -> bool {
    kind.required().iter().all(|&field| places[field as usize].is_some())
}

/// The place of a column that is given by its number.
fn number(column: &str) -> Option<usize> {
    column.parse::<usize>().ok()?.checked_sub(1)
}

/// Whether the first record is two users and perhaps a time, and not a header of unknown names.
fn is_edge_list(records: &[Record], columns: &Columns<'_>) -> bool {
    let first = records[0].cells();
    let has_digit = |record: &Record| {
        (0..2).all(|place| record.cell(place).contains(|letter: char| letter.is_ascii_digit()))
    };
    let is_numbers = |record: &Record| {
        (0..2).all(|place| record.cell(place).trim().bytes().all(|byte| byte.is_ascii_digit()))
    };
    let heads_numbers =
        records.len() > 1 && !has_digit(&records[0]) && records[1..].iter().all(is_numbers);
    columns.kind == Kind::Follows
        && (first.len() == 2 || (first.len() == 3 && time::looks_like_time(first[2])))
        && columns.find(&first).iter().all(Option::is_none)
        && !heads_numbers
}
