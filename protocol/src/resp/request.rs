//! Cuts a connection's bytes into requests, without copying them and without reading any twice.

use super::{MAX_DIGITS, inline};
use crate::{Code, Error, Shown, id::decimal, limits::RequestLimits};

/// `*` or `$`, the digits, CR and LF.
const MAX_HEADER_BYTES: usize = 1 + MAX_DIGITS + 2;

/// The bytes read from one connection, and the requests found in them so far.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    whole: Vec<Framed>,
    /// Where the first request that is not yet whole starts, in `bytes` and in `spans`.
    open: (usize, usize),
    /// How far `bytes` has been read.
    at: usize,
    /// The arguments that the open request has announced and not yet sent.
    awaited: usize,
}

#[derive(Debug, Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

/// A range of `spans`, or why a typed line could not be split.
type Framed = Result<Span, Box<Error>>;

impl Requests {
    /// Where the caller appends what it reads.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Finds up to `most` requests. An error means that the framing is lost: the requests before
    /// it stand, and the connection must then close.
    pub fn parse(&mut self, limits: RequestLimits, most: usize) -> Result<(), Error> {
        while self.whole.len() < most {
            let progressed = match self.bytes.get(self.open.0) {
                None => false,
                Some(b'*') => self.array(limits)?,
                Some(_) => self.line(limits)?,
            };
            if !progressed {
                break;
            }
            self.open = (self.at, self.spans.len());
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Arguments<'_>, Error>> {
        self.whole.iter().map(|framed| match framed {
            Ok(span) => Ok(Arguments { bytes: &self.bytes, spans: &self.spans[span.range()] }),
            Err(error) => Err(Error::clone(error)),
        })
    }

    /// Forgets the whole requests, and keeps the bytes after them.
    pub fn consume(&mut self) {
        const KEPT_BYTES: usize = 256 * 1024;
        self.whole.clear();
        self.spans.drain(..self.open.1);
        self.open.1 = 0;
        let done = self.open.0;
        // Moving the rest only when it is the smaller part keeps a long pipeline linear.
        if done > 0 && done >= self.bytes.len() - done {
            self.bytes.drain(..done);
            self.bytes.shrink_to(KEPT_BYTES);
            self.spans.shrink_to(KEPT_BYTES / size_of::<Span>());
            for span in &mut self.spans {
                *span = Span::new(span.start as usize - done..span.end as usize - done);
            }
            self.open.0 = 0;
            self.at -= done;
        }
    }

    fn array(&mut self, limits: RequestLimits) -> Result<bool, Error> {
        if self.at == self.open.0 {
            let Some((count, next)) = self.header(b'*')? else { return Ok(false) };
            if count > limits.arguments {
                return Err(too_large(limits.arguments, "arguments"));
            }
            (self.awaited, self.at) = (count, next);
        }
        while self.awaited > 0 {
            let Some((len, start)) = self.header(b'$')? else { return Ok(false) };
            let end = start.saturating_add(len);
            if end - self.open.0 > limits.bytes {
                return Err(too_large(limits.bytes, "bytes"));
            }
            match self.bytes.get(end..end + 2) {
                None => return Ok(false),
                Some(b"\r\n") => {}
                Some(_) => return Err(malformed("a bulk string is longer than its stated length")),
            }
            self.spans.push(Span::new(start..end));
            self.at = end + 2;
            self.awaited -= 1;
        }
        self.close();
        Ok(true)
    }

    /// Reads `marker`, a length and CRLF. Gives the length and what follows it.
    fn header(&self, marker: u8) -> Result<Option<(usize, usize)>, Error> {
        let rest = &self.bytes[self.at..];
        let rest = &rest[..rest.len().min(MAX_HEADER_BYTES)];
        let header = match rest.iter().position(|&byte| byte == b'\n') {
            Some(end) => &rest[..=end],
            None if rest.len() < MAX_HEADER_BYTES => return Ok(None),
            None => rest,
        };
        let digits = header.strip_prefix(&[marker]).and_then(|rest| rest.strip_suffix(b"\r\n"));
        match digits.and_then(decimal).and_then(|length| usize::try_from(length).ok()) {
            Some(length) => Ok(Some((length, self.at + header.len()))),
            None => Err(malformed(&format!(
                "expected '{}', a length and CRLF, got {}",
                char::from(marker),
                Shown(header)
            ))),
        }
    }

    fn line(&mut self, limits: RequestLimits) -> Result<bool, Error> {
        let start = self.open.0;
        let newline = memchr::memchr(b'\n', &self.bytes[self.at..]).map(|found| self.at + found);
        self.at = newline.unwrap_or(self.bytes.len());
        if self.at - start > limits.line_bytes {
            return Err(too_large(limits.line_bytes, "bytes on one line"));
        }
        let Some(end) = newline else { return Ok(false) };
        let line = &mut self.bytes[start..end];
        if inline::is_http(line) {
            return Err(Code::Err.because("this port speaks the Redis protocol, not HTTP"));
        }
        let spans = &mut self.spans;
        let split = inline::split_in_place(line, |word| {
            spans.push(Span::new(start + word.start..start + word.end));
        });
        self.at = end + 1;
        match split {
            Ok(()) => self.close(),
            Err(error) => self.whole.push(Err(Box::new(error))),
        }
        Ok(true)
    }

    /// An empty line or array is no request, and gets no reply.
    fn close(&mut self) {
        if self.spans.len() > self.open.1 {
            self.whole.push(Ok(Span::new(self.open.1..self.spans.len())));
        }
    }
}

impl Span {
    fn new(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The words of one request, from its command's name on.
#[derive(Debug, Clone)]
pub struct Arguments<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.spans.split_off_first().map(|span| &self.bytes[span.range()])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.spans.len(), Some(self.spans.len()))
    }
}

impl ExactSizeIterator for Arguments<'_> {}

fn malformed(cause: &str) -> Error {
    Code::Err.because(format!("protocol error: {cause}"))
}

fn too_large(most: usize, unit: &str) -> Error {
    Code::Limit.because(format!("a request may have at most {most} {unit}: send it in parts"))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    type Words = Vec<Vec<u8>>;

    fn read(input: &[u8], piece: usize, most: usize) -> (Vec<Option<Words>>, Option<Error>) {
        let (mut requests, mut seen) = (Requests::default(), Vec::new());
        for piece in input.chunks(piece) {
            requests.buffer().extend_from_slice(piece);
            loop {
                let failure = requests.parse(RequestLimits::TRUSTED, most).err();
                let words = |words: Arguments| words.map(<[u8]>::to_vec).collect();
                seen.extend(requests.iter().map(|request| request.ok().map(words)));
                if failure.is_some() {
                    return (seen, failure);
                }
                let drained = requests.is_empty();
                requests.consume();
                if drained {
                    break;
                }
            }
        }
        (seen, None)
    }

    #[test]
    fn a_misquoted_line_does_not_lose_the_framing() {
        let (seen, failure) = read(b"ECHO \"a\n\r\n*0\r\nPING\r\n", 3, 10);
        assert_eq!((seen, failure), (vec![None, Some(vec![b"PING".to_vec()])], None));
    }

    #[test]
    fn sizes_are_refused_before_their_bytes_come() {
        for input in ["*99999999\r\n", "*1\r\n$99999999\r\n", "*1\r\n$18446744073709551615\r\n"] {
            assert_eq!(read(input.as_bytes(), 64, 10).1.unwrap().code, Code::Limit, "{input}");
        }
    }

    #[test]
    fn nothing_after_http_is_a_request() {
        let (seen, failure) = read(b"PING\nPOST / HTTP/1.1\r\nSET a b\r\n", 64, 10);
        assert_eq!(seen.len(), 1);
        assert!(failure.unwrap().message.contains("HTTP"));
    }

    proptest! {
        #[test]
        fn requests_survive_any_packet_size(
            sent in vec((any::<bool>(), vec(vec(any::<u8>(), 0..20), 1..5)), 0..8),
            piece in 1..80usize,
            most in 1..4usize,
        ) {
            let mut input = Vec::new();
            for (inline, words) in &sent {
                if !inline {
                    input.extend(format!("*{}\r\n", words.len()).bytes());
                }
                for word in words {
                    if *inline {
                        let escaped: String = word.iter().map(|b| format!("\\x{b:02x}")).collect();
                        input.extend(format!("\"{escaped}\" ").bytes());
                    } else {
                        input.extend(format!("${}\r\n", word.len()).bytes());
                        input.extend(word.iter().chain(b"\r\n"));
                    }
                }
                input.extend(b"\r\n");
            }
            let sent = sent.into_iter().map(|(_, words)| Some(words)).collect();
            prop_assert_eq!(read(&input, piece, most), (sent, None));
        }
    }
}
