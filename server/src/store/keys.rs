//! The keyspace that strings and lists share.

use std::{io, sync::Arc};

use roostdb_protocol::{Code, Error, Id, Shown, command::integer, limits::DEFAULT_LIST_CAP};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smallvec::SmallVec;

use super::collections::{CappedList, Row, Table, pack, prefetch, unpack};
use crate::codec;

#[derive(Debug, Clone, Default)]
pub struct Entry {
    key: SmallVec<[u8; 32]>,
    value: Value,
}

/// A string's value. A snapshot or a reply shares it rather than copy it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "ByteBuf")]
pub struct Blob(pub Arc<[u8]>);

impl From<ByteBuf> for Blob {
    fn from(bytes: ByteBuf) -> Self {
        Self(bytes[..].into())
    }
}

impl Serialize for Blob {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

#[derive(Debug, Clone, Default)]
enum Value {
    #[default]
    Nothing,
    String(Blob),
    List(Box<CappedList>),
}

#[derive(Serialize, Deserialize)]
enum SavedValue {
    String(Blob),
    List { cap: u32, packed: ByteBuf },
}

pub type Keys = Table<Entry>;

impl Row for Entry {
    type Key = [u8];

    fn new(key: &[u8]) -> Self {
        Self { key: SmallVec::from_slice(key), value: Value::Nothing }
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn memory(&self) -> usize {
        usize::from(self.key.spilled()) * self.key.len()
            + match &self.value {
                Value::Nothing => 0,
                Value::String(string) => 16 + string.0.len(),
                Value::List(list) => size_of::<CappedList>() + list.memory(),
            }
    }

    fn is_empty(&self) -> bool {
        matches!(self.value, Value::Nothing)
    }
}

impl Entry {
    pub fn save(&self, out: &mut impl io::Write) -> io::Result<()> {
        let value = match &self.value {
            Value::Nothing => unreachable!("an empty row is not kept"),
            Value::String(string) => SavedValue::String(string.clone()),
            Value::List(list) => {
                SavedValue::List { cap: list.cap(), packed: pack(list.iter()).into() }
            }
        };
        codec::write(&(serde_bytes::Bytes::new(&self.key), value), out)
    }

    pub fn load(input: &mut impl io::Read) -> io::Result<Self> {
        let (key, value): (ByteBuf, _) = codec::read(input)?;
        let value = match value {
            SavedValue::String(string) => Value::String(string),
            SavedValue::List { cap, packed } => {
                let mut list = CappedList::new(cap);
                list.insert_all(&unpack(&packed)?);
                Value::List(Box::new(list))
            }
        };
        Ok(Self { key: key[..].into(), value })
    }
}

impl Keys {
    /// Starts loading these keys' values, so that their cache misses overlap.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]> + Clone) {
        keys.clone().for_each(|key| self.prefetch_slot(key));
        keys.clone().for_each(|key| self.prefetch_row(key));
        for entry in keys.filter_map(|key| self.get(key)) {
            if let Value::String(Blob(string)) = &entry.value {
                string.iter().step_by(48).take(5).for_each(prefetch);
            }
        }
    }

    pub fn string(&self, key: &[u8]) -> Result<Option<&Blob>, Error> {
        match self.get(key).map(|entry| &entry.value) {
            None | Some(Value::Nothing) => Ok(None),
            Some(Value::String(string)) => Ok(Some(string)),
            Some(Value::List(_)) => Err(wrong_type(key, "a list: read it with LIST.GET")),
        }
    }

    pub fn list(&self, key: &[u8]) -> Result<Option<&CappedList>, Error> {
        match self.get(key).map(|entry| &entry.value) {
            None | Some(Value::Nothing) => Ok(None),
            Some(Value::List(list)) => Ok(Some(list)),
            Some(Value::String(_)) => Err(wrong_type(key, "a string: read it with GET")),
        }
    }

    /// Replaces a list too, as Redis does.
    pub fn set(&mut self, key: &[u8], value: &[u8]) {
        self.update(key, |entry| {
            if let Value::String(Blob(old)) = &mut entry.value
                && let Some(old) = Arc::get_mut(old).filter(|old| old.len() == value.len())
            {
                return old.copy_from_slice(value);
            }
            entry.value = Value::String(Blob(value.into()));
        });
    }

    pub fn increment(&mut self, key: &[u8], by: i64) -> Result<i64, Error> {
        let refused =
            |cause| Code::Err.because(format!("{cause}: SET {} to start anew", Shown(key)));
        let old = self.string(key)?.map_or(Some(0), |digits| integer(&digits.0));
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

    fn edit_list(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut CappedList) -> usize,
    ) -> Result<usize, Error> {
        self.list(key)?;
        Ok(self.update(key, |entry| {
            let mut list = match std::mem::take(&mut entry.value) {
                Value::List(list) => list,
                _ => Box::new(CappedList::new(DEFAULT_LIST_CAP)),
            };
            let result = edit(&mut list);
            if !list.is_empty() {
                entry.value = Value::List(list);
            }
            result
        }))
    }
}

fn wrong_type(key: &[u8], holds: &str) -> Error {
    Code::WrongType.because(format!("the key {} holds {holds}, or DEL it first", Shown(key)))
}
