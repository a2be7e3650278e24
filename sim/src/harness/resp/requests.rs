//! Commands waiting to be sent.

#[derive(Default)]
pub struct Requests {
    pub(super) bytes: Vec<u8>,
}

impl Requests {
    pub fn command(&mut self, words: &[&[u8]]) {
        self.begin(words.len());
        for word in words {
            self.word(word);
        }
    }

    /// Starts a command of `words` words, its name included.
    pub fn begin(&mut self, words: usize) -> &mut Self {
        self.line(b'*', words)
    }

    pub fn word(&mut self, word: &[u8]) -> &mut Self {
        self.joined(&[word])
    }

    /// One word made of `parts`.
    pub fn joined(&mut self, parts: &[&[u8]]) -> &mut Self {
        self.line(b'$', parts.iter().map(|part| part.len()).sum());
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        self.encoded(b"\r\n")
    }

    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.word(itoa::Buffer::new().format(number).as_bytes())
    }

    /// Words that are bulk strings already, as the items of a reply are.
    pub fn encoded(&mut self, words: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(words);
        self
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    fn line(&mut self, kind: u8, length: usize) -> &mut Self {
        self.bytes.push(kind);
        self.encoded(itoa::Buffer::new().format(length).as_bytes()).encoded(b"\r\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_arrays_of_bulk_strings() {
        let mut requests = Requests::default();
        requests.command(&[b"GET", b""]);
        requests.begin(3).joined(&[b"f", b"12"]).number(-1).encoded(b"$1\r\nx\r\n");
        let expected = b"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*3\r\n$3\r\nf12\r\n$2\r\n-1\r\n$1\r\nx\r\n";
        assert_eq!(requests.bytes, expected);
    }
}
