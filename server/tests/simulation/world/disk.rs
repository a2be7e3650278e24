//! A disk that keeps only what the `Disk` trait promises. At a power cut each unsynced write is
//! kept, lost or torn, and each unsynced change of a name is kept or lost, all independently.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use roostdb::env;

use crate::workload::{
    chance,
    trace::{self, Millis, now},
};

const SECTOR_BYTES: usize = 512;
/// In the message of every error that is injected.
const INJECTED: &str = "simulated";

/// What a fuse does when it blows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    /// The process dies in the middle of a job, and the page cache lives.
    Kill,
    PowerCut,
    /// As on Linux, the pages stay readable and count as clean, so no later sync writes them.
    FailedSync,
}

pub struct Fuse {
    pub blow: Blow,
    /// Only changes to files with this in their names count.
    pub part: &'static str,
    pub changes_left: u32,
}

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

pub struct State {
    inodes: Vec<Inode>,
    names: Names,
    durable_names: Names,
    renames: Vec<Rename>,
    /// The file and the bit.
    rot: Option<(usize, usize)>,
    /// Silences the host at the very moment that it dies.
    on_death: Box<dyn Fn() + Send>,
    pub death: Option<Blow>,
    pub fuse: Option<Fuse>,
    pub full_until: Millis,
    pub slow_until: Millis,
}

type Names = BTreeMap<String, usize>;
/// The name that is taken away, and the one that is given.
type Rename = (Option<String>, Option<(String, usize)>);

#[derive(Default)]
struct Inode {
    name: String,
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Write>,
}

enum Write {
    Empty,
    At(usize, Vec<u8>),
}

fn write_at(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl Inode {
    fn sync(&mut self) {
        for write in self.unsynced.drain(..) {
            match write {
                Write::Empty => self.durable.clear(),
                Write::At(offset, bytes) => write_at(&mut self.durable, offset, &bytes),
            }
        }
    }

    fn tear(&mut self) {
        for write in std::mem::take(&mut self.unsynced) {
            match (write, chance::within(0..5)) {
                (_, 0 | 1) => trace::count("lost write"),
                (Write::At(offset, mut bytes), 2) => {
                    trace::count("torn write");
                    bytes.truncate(chance::within(0..=bytes.len()));
                    self.unsynced.push(Write::At(offset, bytes));
                }
                (Write::At(offset, bytes), 3) => {
                    let sectors = bytes.chunks(SECTOR_BYTES).zip((offset..).step_by(SECTOR_BYTES));
                    let kept = sectors.filter(|_| chance::one_in(2));
                    self.unsynced.extend(kept.map(|(bytes, at)| Write::At(at, bytes.to_vec())));
                }
                (write, _) => self.unsynced.push(write),
            }
        }
        self.sync();
    }
}

impl Disk {
    pub fn new(on_death: impl Fn() + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State {
            inodes: Vec::new(),
            names: Names::new(),
            durable_names: Names::new(),
            renames: Vec::new(),
            rot: None,
            on_death: Box::new(on_death),
            death: None,
            fuse: None,
            full_until: 0,
            slow_until: 0,
        })))
    }

    pub fn state(&self) -> impl std::ops::DerefMut<Target = State> {
        self.0.lock()
    }

    fn file(&self, inode: usize) -> Arc<dyn env::File> {
        Arc::new(File { disk: self.clone(), inode })
    }
}

impl State {
    pub fn cut_power(&mut self) {
        for (from, to) in self.renames.drain(..).filter(|_| chance::one_in(2)) {
            from.map(|name| self.durable_names.remove(&name));
            self.durable_names.extend(to);
        }
        self.names = self.durable_names.clone();
        for inode in self.names.values() {
            let inode = &mut self.inodes[*inode];
            inode.tear();
            inode.cached = inode.durable.clone();
        }
    }

    /// Flips one bit, unless one is flipped. Nothing can tell a flip in the last frame of the log
    /// from a torn write if the power fails too, so the file being written is spared `while_open`.
    pub fn rot(&mut self, while_open: bool) -> Option<String> {
        let newest_logs: Vec<_> =
            self.names.keys().rev().filter(|name| name.starts_with("log-")).take(2).collect();
        let may_rot = |&(name, &inode): &(&String, &usize)| {
            let is_open = while_open && (newest_logs.contains(&name) || name.ends_with(".tmp"));
            !is_open && !self.inodes[inode].cached.is_empty()
        };
        let files: Vec<_> = self.names.iter().filter(may_rot).collect();
        if self.rot.is_some() || files.is_empty() {
            return None;
        }
        let (name, &inode) = chance::pick(&files);
        let name = name.clone();
        let file = &mut self.inodes[inode];
        file.sync();
        file.durable = file.cached.clone();
        self.rot = Some((inode, chance::within(0..8 * file.cached.len())));
        self.flip();
        Some(name)
    }

    fn flip(&mut self) {
        let (inode, bit) = self.rot.unwrap();
        let Inode { cached, durable, .. } = &mut self.inodes[inode];
        cached[bit / 8] ^= 1 << (bit % 8);
        durable[bit / 8] ^= 1 << (bit % 8);
    }

    /// Whether this disk gave the node cause to stop. A flipped bit is put back if the error names
    /// its file, as an operator would restore it.
    pub fn excuses(&mut self, error: &str) -> bool {
        let is_named = |&(inode, _): &(usize, usize)| {
            error.contains(&format!("/data/{} is damaged", self.inodes[inode].name))
        };
        if self.rot.as_ref().is_some_and(is_named) {
            trace::count("damage named");
            self.flip();
            self.rot = None;
            return true;
        }
        error.contains(INJECTED)
    }

    /// Comes before each change. Gives whether a sync is to fail.
    fn change(&mut self, name: &str, is_sync: bool) -> io::Result<bool> {
        let counts = |fuse: &&mut Fuse| {
            name.contains(fuse.part) && (is_sync || fuse.blow != Blow::FailedSync)
        };
        if let Some(fuse) = self.fuse.as_mut().filter(counts) {
            fuse.changes_left = fuse.changes_left.saturating_sub(1);
        }
        if let Some(Fuse { blow, .. }) = self.fuse.take_if(|fuse| fuse.changes_left == 0) {
            trace::note(format_args!("{blow:?} at {name}"));
            trace::count(format_args!("fault {blow:?} in a job"));
            if blow == Blow::FailedSync {
                return Ok(true);
            }
            self.death = Some(blow);
            (self.on_death)();
        }
        self.death.map_or(Ok(false), |_| Err(injected("death")))
    }

    fn rename(&mut self, from: Option<&str>, to: Option<(&str, usize)>) {
        let to = to.map(|(name, inode)| (name.to_owned(), inode));
        if let Some((name, inode)) = &to {
            self.inodes[*inode].name.clone_from(name);
        }
        from.map(|name| self.names.remove(name));
        self.names.extend(to.clone());
        self.renames.push((from.map(str::to_owned), to));
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        let missing =
            || io::Error::new(io::ErrorKind::NotFound, format!("/data/{name}: not found"));
        self.names.get(name).copied().ok_or_else(missing)
    }
}

fn injected(what: &str) -> io::Error {
    io::Error::other(format!("{INJECTED} {what}"))
}

impl env::Disk for Disk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn env::File>> {
        let mut state = self.state();
        state.change(name, false)?;
        let inode = state.find(name).unwrap_or_else(|_| {
            state.inodes.push(Inode::default());
            let inode = state.inodes.len() - 1;
            state.rename(None, Some((name, inode)));
            inode
        });
        state.rot.take_if(|&mut (rotten, _)| rotten == inode);
        state.inodes[inode].cached.clear();
        state.inodes[inode].unsynced.push(Write::Empty);
        Ok(self.file(inode))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn env::File>> {
        Ok(self.file(self.state().find(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        state.change(to, false)?;
        let inode = state.find(from)?;
        state.rename(Some(from), Some((to, inode)));
        for (part, event) in [(".snapshot", "snapshot saved"), (".received", "snapshot received")] {
            to.contains(part).then(|| trace::count(event));
        }
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.change(name, false)?;
        state.find(name)?;
        state.rename(Some(name), None);
        name.starts_with("log-").then(|| trace::count("log purged"));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        let last =
            state.renames.last().and_then(|(from, to)| to.clone().unzip().0.or(from.clone()));
        if state.change(&last.unwrap_or_default(), true)? {
            return Err(injected("failure to sync the directory"));
        }
        state.renames.clear();
        state.durable_names = state.names.clone();
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        format!("/data/{name}")
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        let is_slow = now() < self.state().slow_until;
        let most = if is_slow { chance::pick(&[30, 400]) } else { chance::pick(&[0, 1, 1, 2, 8]) };
        let delay = Duration::from_millis(chance::within(0..=most));
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            job();
        });
    }
}

struct File {
    disk: Disk,
    inode: usize,
}

impl env::File for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().inodes[self.inode].cached.len() as u64)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let state = self.disk.state();
        let rest = state.inodes[self.inode].cached.get(offset as usize..);
        io::Read::read_exact(&mut rest.unwrap_or_default(), bytes)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut state, offset) = (self.disk.state(), offset as usize);
        let name = state.inodes[self.inode].name.clone();
        state.change(&name, false)?;
        let room = state.inodes[self.inode].cached.len().saturating_sub(offset);
        let is_full = now() < state.full_until && bytes.len() > room;
        let taken = if is_full { &bytes[..chance::within(room..bytes.len())] } else { bytes };
        let covered = offset..offset + taken.len();
        state.rot.take_if(|&mut (inode, bit)| inode == self.inode && covered.contains(&(bit / 8)));
        let inode = &mut state.inodes[self.inode];
        write_at(&mut inode.cached, offset, taken);
        inode.unsynced.push(Write::At(offset, taken.to_vec()));
        if is_full {
            trace::count("fault FullDisk");
            return Err(injected("lack of space"));
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let name = state.inodes[self.inode].name.clone();
        let fails = state.change(&name, true)?;
        let inode = &mut state.inodes[self.inode];
        if fails {
            inode.tear();
            inode.durable.resize(inode.cached.len(), 0);
            return Err(injected("failure to sync"));
        }
        inode.sync();
        Ok(())
    }
}
