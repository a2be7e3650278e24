//! Writes a request, as an array of bulk strings.

use super::MAX_DIGITS;

/// A request, built one word at a time.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    words: usize,
    body: Vec<u8>,
}

impl Request {
    pub fn new<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Self {
        /// Most requests fit, and so allocate once.
        const USUAL_BYTES: usize = 128;
        let mut request = Self { words: 0, body: Vec::with_capacity(USUAL_BYTES) };
        for word in words {
            request.word(word);
        }
        request
    }

    pub fn word(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        let word = word.as_ref();
        header(&mut self.body, b'$', word.len());
        self.body.extend_from_slice(word);
        self.body.extend_from_slice(b"\r\n");
        self.words += 1;
        self
    }

    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.word(itoa::Buffer::new().format(number))
    }

    /// How many words it has, the command's name included.
    pub fn words(&self) -> usize {
        self.words
    }

    /// Its size on the wire, at most.
    pub fn size(&self) -> usize {
        self.body.len() + MAX_DIGITS + "*\r\n".len()
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        header(out, b'*', self.words);
        out.extend_from_slice(&self.body);
    }
}

fn header(out: &mut Vec<u8>, marker: u8, len: usize) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(len).as_bytes());
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_an_array_of_bulk_strings() {
        let mut out = Vec::new();
        Request::new(["SET", ""]).number(-12).write_to(&mut out);
        assert_eq!(out, b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$3\r\n-12\r\n");
    }
}
