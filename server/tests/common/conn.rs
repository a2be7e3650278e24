//! A blocking RESP connection that shares no code with the server.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

/// A map is a flat array, and a status is text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Null,
    Int(i64),
    Text(String),
    Error(String),
    Array(Vec<Reply>),
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Reply {
    #[track_caller]
    pub fn int(&self) -> i64 {
        if let Self::Int(number) = self { *number } else { panic!("not an integer: {self:?}") }
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { panic!("not text: {self:?}") }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { panic!("not an array: {self:?}") }
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks(2).find(|pair| pair[0] == name.into());
        &pair.unwrap_or_else(|| panic!("no {name} in {self:?}"))[1]
    }

    /// Of an ID or a tweet.
    #[track_caller]
    pub fn id(&self) -> u64 {
        if let Self::Array(tweet) = self { tweet[0].id() } else { self.text().parse().unwrap() }
    }

    #[track_caller]
    pub fn ids(&self) -> Vec<u64> {
        self.items().iter().map(Self::id).collect()
    }

    /// The code of an error, and else nothing.
    pub fn code(&self) -> &str {
        if let Self::Error(line) = self { line.split(' ').next().unwrap() } else { "" }
    }
}

pub struct Conn(pub BufReader<TcpStream>);

impl Conn {
    pub fn open(addr: &str) -> Self {
        Self::try_open(addr).unwrap()
    }

    pub fn try_open(addr: &str) -> io::Result<Self> {
        let socket = TcpStream::connect(addr)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Sends a line as a person would type it.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Reply {
        self.try_ask(line).unwrap()
    }

    pub fn try_ask(&mut self, line: &str) -> io::Result<Reply> {
        self.0.get_mut().write_all(format!("{line}\r\n").as_bytes())?;
        self.try_read()
    }

    /// Sends words as a client library would.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Reply {
        self.pipeline(&[words]).remove(0)
    }

    /// Sends every command before it reads any reply.
    pub fn pipeline<W: AsRef<[u8]>>(&mut self, commands: &[impl AsRef<[W]>]) -> Vec<Reply> {
        let mut bytes = Vec::new();
        for words in commands.iter().map(AsRef::as_ref) {
            write!(bytes, "*{}\r\n", words.len()).unwrap();
            for word in words.iter().map(AsRef::as_ref) {
                write!(bytes, "${}\r\n", word.len()).unwrap();
                bytes.extend_from_slice(word);
                bytes.extend_from_slice(b"\r\n");
            }
        }
        self.send(bytes);
        commands.iter().map(|_| self.read()).collect()
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().unwrap()
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let (marker, rest) =
            line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.split_at(1);
        let number = || rest.parse::<i64>().unwrap();
        Ok(match marker {
            "+" => rest.into(),
            "-" => Reply::Error(rest.to_owned()),
            ":" => Reply::Int(number()),
            "_" => Reply::Null,
            "$" if rest == "-1" => Reply::Null,
            "$" => {
                let mut bytes = vec![0; number() as usize + 2];
                self.0.read_exact(&mut bytes)?;
                String::from_utf8_lossy(bytes.strip_suffix(b"\r\n").unwrap()).as_ref().into()
            }
            "*" | "%" => {
                let len = if marker == "%" { 2 * number() } else { number() };
                Reply::Array((0..len).map(|_| self.try_read()).collect::<io::Result<_>>()?)
            }
            _ => panic!("not RESP: {line:?}"),
        })
    }

    /// Everything until the server closes the connection.
    pub fn rest(&mut self) -> String {
        let mut rest = String::new();
        self.0.read_to_string(&mut rest).unwrap();
        rest
    }

    /// A number from `INFO`.
    pub fn info(&mut self, field: &str) -> u64 {
        let (info, prefix) = (self.ask("INFO"), format!("{field}:"));
        info.text().lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }
}
