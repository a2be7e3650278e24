//! The faults. Each strikes one host or all of them, and ends by itself.

use crate::{
    workload::{
        chance,
        trace::{self, Millis, now},
    },
    world::{
        CLIENTS, World,
        disk::{self, Blow},
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill,
    PowerCut,
    /// Every host loses power at once.
    Blackout,
    /// SIGTERM, and a restart.
    Stop,
    Pause,
    /// Cut off from its peers both ways, and not from the clients.
    Isolate,
    /// It can send to its peers, and not hear them.
    Deafen,
    Mute,
    /// Any set of one-way links, the clients' among them.
    Shred,
    Delay,
    Reset,
    ClockStep,
    SlowDisk,
    FullDisk,
    FlippedBit,
    /// Strikes some way into the disk's work: on the log, a snapshot or a transfer.
    Fuse(Blow),
}

use Fault::*;

impl Fault {
    pub const ALL: [Self; 18] = [
        Kill,
        PowerCut,
        Blackout,
        Stop,
        Pause,
        Isolate,
        Deafen,
        Mute,
        Shred,
        Delay,
        Reset,
        ClockStep,
        SlowDisk,
        FullDisk,
        FlippedBit,
        Fuse(Blow::Kill),
        Fuse(Blow::PowerCut),
        Fuse(Blow::FailedSync),
    ];

    /// What the trace counts when it fires.
    pub fn event(self) -> String {
        match self {
            Fuse(blow) => format!("fault {blow:?} in a job"),
            fault => format!("fault {fault:?}"),
        }
    }

    /// Gives whether it has fired. If not, it found nothing to harm, or waits for the disk's work.
    pub fn strike(self, world: &mut World, victim: usize, lasting: Millis) -> bool {
        trace::note(format_args!("=== {self:?} n{victim} for {lasting} ms"));
        let (until, network) = (now() + lasting, &world.network);
        let peers: Vec<usize> = (0..world.hosts.len()).filter(|&peer| peer != victim).collect();
        let everyone = || peers.iter().copied().chain([victim, CLIENTS]);
        let host = &mut world.hosts[victim];
        let mut fired = host.is_running();
        match self {
            Kill => host.kill(until),
            PowerCut => host.cut_power(until),
            Blackout => {
                for host in &mut world.hosts {
                    host.cut_power(now() + chance::within(0..=lasting.min(500)));
                }
            }
            Stop => host.stop(),
            Pause => host.paused_until = until,
            Isolate | Deafen | Mute => {
                fired &= !peers.is_empty();
                for &peer in &peers {
                    (self != Mute).then(|| network.cut(peer, victim, until));
                    (self != Deafen).then(|| network.cut(victim, peer, until));
                }
            }
            Shred => {
                let links = everyone().flat_map(|from| everyone().map(move |to| (from, to)));
                let cut = links.filter(|(from, to)| from != to && chance::one_in(4));
                fired &= cut.map(|(from, to)| network.cut(from, to, until)).count() > 0;
            }
            Delay => {
                for other in everyone() {
                    network.slow(victim, other, chance::pick(&[10, 80, 600]), until);
                    network.slow(other, victim, chance::pick(&[10, 80, 600]), until);
                }
            }
            Reset => network.reset(victim),
            ClockStep => {
                let most = chance::pick(&[50, 2000, 20_000, 3_600_000]);
                host.set_clock(chance::within(-most..=most));
            }
            SlowDisk => host.disk.state().slow_until = until,
            FlippedBit => {
                let while_open = chance::one_in(2);
                (!while_open).then(|| host.kill(now()));
                let file = host.disk.state().rot(while_open);
                fired = file.inspect(|file| trace::note(format_args!("in {file}"))).is_some();
            }
            FullDisk => (host.disk.state().full_until, fired) = (until, false),
            Fuse(blow) => {
                let part = chance::pick(&["", "", "log-", "shard-", "snapshot", "arriving"]);
                let fuse = disk::Fuse { blow, part, changes_left: chance::within(1..16) };
                (host.disk.state().fuse, fired) = (Some(fuse), false);
            }
        }
        fired.then(|| trace::count(self.event())).is_some()
    }
}
