//! Capped lists: sets of IDs that keep their highest.

use roostdb_protocol::{Id, command::table};

use crate::{
    Client, Page, Result,
    call::{Call, Name},
};

impl Client {
    /// Adds one or more IDs, after setting the list's cap if one is given. Gives the new length.
    pub async fn list_add(
        &self,
        key: impl AsRef<[u8]>,
        cap: Option<u32>,
        ids: &[Id],
    ) -> Result<u64> {
        let call = Call::new(&table::LIST_ADD, &Name(key)).number("CAP", cap.map(u64::from));
        self.run(call.ids(ids)).await
    }

    /// A page of a list's IDs, whether or not they have tweets.
    pub async fn list_get(&self, key: impl AsRef<[u8]>, page: Page) -> Result<Vec<Id>> {
        self.run(page.call(&table::LIST_GET, key.as_ref())).await
    }

    /// Removes one or more IDs. Gives how many were there.
    pub async fn list_remove(&self, key: impl AsRef<[u8]>, ids: &[Id]) -> Result<u64> {
        self.run(Call::new(&table::LIST_REM, &Name(key)).ids(ids)).await
    }

    pub async fn list_len(&self, key: impl AsRef<[u8]>) -> Result<u64> {
        self.run(Call::new(&table::LIST_LEN, &Name(key))).await
    }
}
