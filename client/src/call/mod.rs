//! A request, with what its row of the command table says of where it goes and what it does.

mod attempts;
mod scatter;

use std::time::Duration;

use roostdb_protocol::{
    Id, Slot,
    command::{Access, Home, Spec},
    resp::Request,
};

pub use attempts::LONGEST_PAUSE;

pub struct Call {
    pub request: Request,
    slot: Option<Slot>,
    kind: Kind,
    /// The command's arguments, as its row of the table gives them.
    usage: &'static str,
    /// How long the node may keep the reply back. The attempts share this time.
    block: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Allocation,
    Write,
    KeyedWrite,
}

/// A command's first argument, which places it.
pub trait Key {
    fn slot(&self, spec: &Spec) -> Option<Slot>;
    fn write(&self, request: &mut Request);
}

impl Key for Id {
    fn slot(&self, _: &Spec) -> Option<Slot> {
        Some(Slot::of_id(*self))
    }

    fn write(&self, request: &mut Request) {
        request.number(self.0);
    }
}

/// A user or a key.
pub struct Name<T>(pub T);

impl<T: AsRef<[u8]>> Key for Name<T> {
    fn slot(&self, spec: &Spec) -> Option<Slot> {
        spec.slot(Some(self.0.as_ref()))
    }

    fn write(&self, request: &mut Request) {
        request.word(&self.0);
    }
}

impl Call {
    pub fn new(spec: &Spec, first: &impl Key) -> Self {
        let mut call = Self::bare(spec);
        call.slot = first.slot(spec);
        first.write(&mut call.request);
        call
    }

    pub fn bare(spec: &Spec) -> Self {
        let kind = match (spec.access, spec.home) {
            (Access::Write, _) => Kind::Write,
            (_, Home::Allocator) => Kind::Allocation,
            _ => Kind::Read,
        };
        Self {
            request: Request::new([spec.name]),
            slot: spec.slot(None),
            kind,
            usage: spec.usage,
            block: Duration::ZERO,
        }
    }

    /// A command that is not in the table. A newer node may know it, and it may be a write.
    pub fn foreign(name: &[u8]) -> Self {
        Self {
            request: Request::new([name]),
            slot: None,
            kind: Kind::Write,
            usage: "",
            block: Duration::ZERO,
        }
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        for word in words {
            self.request.word(word);
        }
        self
    }

    pub fn ids(mut self, ids: &[Id]) -> Self {
        ids.iter().for_each(|id| id.write(&mut self.request));
        self
    }

    /// Adds an option and its number, if there is one.
    pub fn number(mut self, option: &str, number: Option<u64>) -> Self {
        if let Some(number) = number {
            self.request.word(option).number(number);
        }
        self
    }

    /// Adds an option and its bytes, unless they are empty.
    pub fn bytes(self, option: &str, bytes: &[u8]) -> Self {
        if bytes.is_empty() { self } else { self.words([option.as_bytes(), bytes]) }
    }

    pub fn flag(self, flag: &str, set: bool) -> Self {
        self.words(set.then_some(flag))
    }

    pub fn retry_key(self, key: &str) -> Self {
        Self { kind: Kind::KeyedWrite, ..self.words(["KEY", key]) }
    }

    pub fn block(self, block: Duration) -> Self {
        Self { block, ..self }
    }

    fn seen_by(self, viewer: Option<&str>) -> Self {
        match viewer.filter(|_| self.usage.contains("[AS viewer]")) {
            Some(viewer) => self.words(["AS", viewer]),
            None => self,
        }
    }

    fn is_write(&self) -> bool {
        matches!(self.kind, Kind::Write | Kind::KeyedWrite)
    }
}
