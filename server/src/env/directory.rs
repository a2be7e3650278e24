//! The operating system's files.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Disk, File, spill::Spills};

/// A data directory, private to its owner and locked against other processes.
pub struct Directory {
    path: PathBuf,
    /// Holds the lock, and syncs the names.
    handle: fs::File,
    /// Set if this one is only read: where it spills.
    elsewhere: Option<PathBuf>,
    spills: Spills,
}

impl Directory {
    pub fn lock(path: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))?;
        let handle = fs::File::open(path).map_err(at(path))?;
        handle.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => io::Error::other(format!(
                "{} is locked: another roostdb process is using it. Stop that one, or give this one \
                 its own --data",
                path.display()
            )),
            fs::TryLockError::Error(error) => at(path)(error),
        })?;
        // A new directory is only as durable as its own name.
        let parent = path.join("..");
        match fs::File::open(&parent) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            opened => opened.and_then(|parent| parent.sync_all()).map_err(at(&parent))?,
        }
        Ok(Self { path: path.to_owned(), handle, elsewhere: None, spills: Spills::default() })
    }

    /// For a backup, which may lie on a read-only disk and have several readers.
    pub fn read_only(path: &Path, spill_in: &Path) -> io::Result<Self> {
        let handle = fs::File::open(path).map_err(at(path))?;
        Ok(Self {
            path: path.to_owned(),
            handle,
            elsewhere: Some(spill_in.to_owned()),
            spills: Spills::default(),
        })
    }

    fn file(&self, name: &str, create: bool) -> io::Result<Arc<dyn File>> {
        let path = self.path.join(name);
        let mut options = fs::File::options();
        options
            .read(true)
            .write(self.elsewhere.is_none())
            .create(create)
            .truncate(create)
            .mode(0o600);
        Ok(Arc::new(Named { file: options.open(&path).map_err(at(&path))?, path }))
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let entries = fs::read_dir(&self.path).map_err(at(&self.path))?;
        entries.map(|entry| entry.map(name)).collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.file(name, true)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.file(name, false)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let from = self.path.join(from);
        fs::rename(&from, self.path.join(to)).map_err(at(&from))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        // It is freed when this is dropped.
        let _open = self.open(name);
        let path = self.path.join(name);
        fs::remove_file(&path).map_err(at(&path))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all().map_err(at(&self.path))
    }

    fn path(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn spill(&self, bytes: &[u8]) -> io::Result<bytes::Bytes> {
        let path = self.elsewhere.as_ref().unwrap_or(&self.path);
        self.spills.spill(path, bytes).map_err(at(path))
    }

    fn release_spilled(&self) {
        self.spills.release();
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(job);
    }
}

struct Named {
    file: fs::File,
    path: PathBuf,
}

/// The last to close a removed file waits for it to be freed, some 10 ms for a log file. Neither the
/// log nor an async thread should.
#[cfg(target_os = "linux")]
impl Drop for Named {
    fn drop(&mut self) {
        use std::{num::NonZero, os::unix::fs::MetadataExt};

        use rustix::fs::{Advice, fadvise};

        const STEP_BYTES: u64 = 512 * 1024;
        if let Ok(about) = self.file.metadata()
            && (about.nlink() == 0 && about.len() > STEP_BYTES)
            && let Ok(file) = self.file.try_clone()
        {
            // A thread that cannot start drops the file here.
            _ = std::thread::Builder::new().spawn(move || {
                let mut pace = super::Pace::default();
                for step in 0..about.len().div_ceil(STEP_BYTES) {
                    _ = fadvise(
                        &file,
                        step * STEP_BYTES,
                        NonZero::new(STEP_BYTES),
                        Advice::DontNeed,
                    );
                    pace.give_way();
                }
            });
        }
    }
}

impl File for Named {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(at(&self.path))?.len())
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(at(&self.path))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(at(&self.path))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(at(&self.path))
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
