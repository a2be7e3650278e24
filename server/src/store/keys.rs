//! The keyspace that strings and lists share.

use std::io;

use bytes::Bytes;
use roostdb_protocol::{Code, Error, Id, Shown, command::integer, limits::DEFAULT_LIST_CAP};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::collections::{CappedList, CowVec, Hash, Index, pack, unpack};
use crate::codec;

#[derive(Debug, Clone, Default)]
pub struct Entry {
    key: Box<[u8]>,
    value: Value,
}

#[derive(Debug, Clone)]
enum Value {
    String(Bytes),
    List(Box<CappedList>),
}

impl Default for Value {
    fn default() -> Self {
        Self::String(Bytes::new())
    }
}

#[derive(Serialize, Deserialize)]
enum SavedValue {
    String(Bytes),
    List { cap: u32, packed: ByteBuf },
}

pub type EntryList = CowVec<Entry, 32>;

#[derive(Default)]
pub struct Keys {
    list: EntryList,
    index: Index,
    owned_bytes: usize,
}

impl Entry {
    fn memory(&self) -> usize {
        self.key.len()
            + match &self.value {
                Value::String(string) => string.len(),
                Value::List(list) => size_of::<CappedList>() + list.len() * size_of::<Id>(),
            }
    }

    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        let value = match &self.value {
            Value::String(string) => SavedValue::String(string.clone()),
            Value::List(list) => {
                SavedValue::List { cap: list.cap(), packed: pack(list.iter()).into() }
            }
        };
        codec::write(&(serde_bytes::Bytes::new(&self.key), value), out)
    }
}

impl Keys {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.find(key).is_some()
    }

    pub fn string(&self, key: &[u8]) -> Result<Option<&Bytes>, Error> {
        match self.find(key).map(|at| &self.list[at].value) {
            None => Ok(None),
            Some(Value::String(string)) => Ok(Some(string)),
            Some(Value::List(_)) => Err(wrong_type(key, "a list: read it with LIST.GET")),
        }
    }

    pub fn list(&self, key: &[u8]) -> Result<Option<&CappedList>, Error> {
        match self.find(key).map(|at| &self.list[at].value) {
            None => Ok(None),
            Some(Value::List(list)) => Ok(Some(list)),
            Some(Value::String(_)) => Err(wrong_type(key, "a string: read it with GET")),
        }
    }

    /// Replaces a list too, as Redis does.
    pub fn set(&mut self, key: &[u8], value: &[u8]) {
        self.update(key, |old| *old = Value::String(Bytes::copy_from_slice(value)));
    }

    pub fn increment(&mut self, key: &[u8], by: i64) -> Result<i64, Error> {
        let refused =
            |cause| Code::Err.because(format!("{cause}: SET {} to start anew", Shown(key)));
        let old = self.string(key)?.map_or(Some(0), |digits| integer(digits));
        let old = old.ok_or_else(|| refused("value is not an integer or out of range"))?;
        let sum =
            old.checked_add(by).ok_or_else(|| refused("increment or decrement would overflow"))?;
        self.set(key, itoa::Buffer::new().format(sum).as_bytes());
        Ok(sum)
    }

    /// Gives the new length.
    pub fn list_add(&mut self, key: &[u8], cap: Option<u32>, ids: &[Id]) -> Result<usize, Error> {
        self.edit_list(key, |list| {
            if let Some(cap) = cap {
                list.set_cap(cap);
            }
            list.insert_all(ids);
            list.len()
        })
    }

    pub fn list_remove(&mut self, key: &[u8], ids: &[Id]) -> Result<usize, Error> {
        self.edit_list(key, |list| list.remove_all(ids))
    }

    /// A missing list is an empty one, and an empty one is not kept.
    fn edit_list(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut CappedList) -> usize,
    ) -> Result<usize, Error> {
        self.list(key)?;
        let (result, emptied) = self.update(key, |value| {
            let mut list = match std::mem::take(value) {
                Value::List(list) => list,
                Value::String(_) => Box::new(CappedList::new(DEFAULT_LIST_CAP)),
            };
            let outcome = (edit(&mut list), list.is_empty());
            *value = Value::List(list);
            outcome
        });
        if emptied {
            self.remove(key);
        }
        Ok(result)
    }

    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(at) = self.find(key) else { return false };
        self.owned_bytes -= self.list[at].memory();
        self.index.remove(Hash::of(key), at as u64);
        // The last entry fills the gap.
        if let Some(last) = self.list.pop().filter(|_| at < self.list.len()) {
            self.index.replace(Hash::of(&*last.key), self.list.len() as u64, at as u64);
            *self.list.get_mut(at) = last;
        }
        true
    }

    fn find(&self, key: &[u8]) -> Option<usize> {
        let mut places = self.index.candidates(Hash::of(key)).map(|at| at as usize);
        places.find(|&at| *self.list[at].key == *key)
    }

    fn update<T>(&mut self, key: &[u8], change: impl FnOnce(&mut Value) -> T) -> T {
        let at = self.find(key);
        let at =
            at.unwrap_or_else(|| self.push(Entry { key: key.into(), value: Value::default() }));
        let entry = self.list.get_mut(at);
        self.owned_bytes -= entry.memory();
        let result = change(&mut entry.value);
        self.owned_bytes += entry.memory();
        result
    }

    fn push(&mut self, entry: Entry) -> usize {
        self.owned_bytes += entry.memory();
        self.index.insert(Hash::of(&*entry.key), self.list.len() as u64);
        self.list.push(entry)
    }

    pub fn memory(&self) -> usize {
        self.list.memory() + self.index.memory() + self.owned_bytes
    }

    pub fn freeze(&self) -> EntryList {
        self.list.clone()
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let mut keys = Self::default();
        for _ in 0..codec::read::<u64>(input)? {
            let (key, value): (ByteBuf, _) = codec::read(input)?;
            let value = match value {
                SavedValue::String(string) => Value::String(string),
                SavedValue::List { cap, packed } => {
                    let mut list = CappedList::new(cap);
                    list.insert_all(&unpack(&packed)?);
                    Value::List(Box::new(list))
                }
            };
            keys.push(Entry { key: key.into_boxed_slice(), value });
        }
        Ok(keys)
    }
}

fn wrong_type(key: &[u8], holds: &str) -> Error {
    Code::WrongType.because(format!("the key {} holds {holds}, or DEL it first", Shown(key)))
}
