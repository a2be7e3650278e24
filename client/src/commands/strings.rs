//! Strings and counters. A command over several keys is not atomic.

use bytes::Bytes;
use roostdb_protocol::command::table;

use crate::{
    Client, Result,
    call::{Call, Name},
};

impl Client {
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.run(Call::new(&table::GET, &Name(key))).await
    }

    /// A string or none for each key.
    pub async fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Bytes>>> {
        self.gather(&table::MGET, &names(keys)).await
    }

    pub async fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.run(Call::new(&table::SET, &Name(key)).words([value])).await
    }

    /// Stores a string only if the key is new. Gives whether it did.
    pub async fn set_new(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.set_if(key.as_ref(), value.as_ref(), b"NX").await
    }

    /// Stores a string only if the key exists. Gives whether it did.
    pub async fn replace(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.set_if(key.as_ref(), value.as_ref(), b"XX").await
    }

    /// Deletes strings and lists. Gives how many there were.
    pub async fn delete(&self, keys: &[impl AsRef<[u8]>]) -> Result<u64> {
        self.total(&table::DEL, &names(keys)).await
    }

    /// How many of the keys exist.
    pub async fn exists(&self, keys: &[impl AsRef<[u8]>]) -> Result<u64> {
        self.total(&table::EXISTS, &names(keys)).await
    }

    /// Adds 1 to a counter and gives the sum.
    pub async fn increment(&self, key: impl AsRef<[u8]>) -> Result<i64> {
        self.run(Call::new(&table::INCR, &Name(key))).await
    }

    /// Adds to a counter and gives the sum.
    pub async fn increment_by(&self, key: impl AsRef<[u8]>, amount: i64) -> Result<i64> {
        let mut call = Call::new(&table::INCRBY, &Name(key));
        call.request.number(amount);
        self.run(call).await
    }

    async fn set_if(&self, key: &[u8], value: &[u8], condition: &[u8]) -> Result<bool> {
        let call = Call::new(&table::SET, &Name(key)).words([value, condition]);
        Ok(self.run::<Option<()>>(call).await?.is_some())
    }
}

fn names(keys: &[impl AsRef<[u8]>]) -> Vec<Name<&[u8]>> {
    keys.iter().map(|key| Name(key.as_ref())).collect()
}
