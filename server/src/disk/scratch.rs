//! A directory of open files whose names exist only in memory. They vanish with it, and nothing
//! that happens in the real directory can take them away.

use std::{collections::BTreeMap, io, sync::Arc};

use parking_lot::Mutex;

use super::sealed;
use crate::env::{Disk, File};

pub struct Scratch {
    real: Arc<dyn Disk>,
    /// The real name that a new file has for a moment.
    birth_name: String,
    files: Mutex<BTreeMap<String, Arc<dyn File>>>,
}

impl Scratch {
    /// Starts with the finished files whose names have `prefix`, without copying them. Whoever
    /// writes here must replace such a file rather than change it. `token` is this directory's alone.
    pub fn new(real: Arc<dyn Disk>, prefix: &str, token: u64) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        let is_wanted = |name: &String| name.starts_with(prefix) && !sealed::is_temporary(name);
        for name in real.list()?.into_iter().filter(is_wanted) {
            match real.open(&name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => _ = files.insert(name, file?),
            }
        }
        let birth_name = sealed::temporary(&format!("{prefix}scratch-{token:016x}"));
        Ok(Self { real, birth_name, files: files.into() })
    }

    fn missing(&self, name: &str) -> io::Error {
        io::Error::new(io::ErrorKind::NotFound, format!("there is no {}", self.path(name)))
    }
}

impl Disk for Scratch {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut files = self.files.lock();
        let file = self.real.create(&self.birth_name)?;
        self.real.remove(&self.birth_name)?;
        files.insert(name.to_owned(), file.clone());
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.files.lock().get(name).cloned().ok_or_else(|| self.missing(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock();
        let file = files.remove(from).ok_or_else(|| self.missing(from))?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name).map(drop).ok_or_else(|| self.missing(name))
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        self.real.path(name)
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.real.spawn(job);
    }
}
