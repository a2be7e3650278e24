//! `roostdb restore`. It makes the data directory of a founder whose shards start from a snapshot.
//! That stands in for the first entry of the log, so a replica that joins later is sent it too.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow};

use super::{Backup, fill_empty};
use crate::{
    cli::topology,
    disk::{
        log::{LogId, Members},
        roster::Roster,
        snapshot::{Position, Stored},
    },
    env::{Directory, Disk},
    layout::{Identity, LONE, Layout, NodeId, Seat, ShardId},
    store::cut::Cut,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("founders").args(["peers", "topology"]).requires("node"))]
pub struct Args {
    /// What `roostdb backup` wrote
    dir: PathBuf,
    /// The new node's data directory: new or empty
    #[arg(long, value_name = "NEW")]
    data: PathBuf,
    /// Restores one founder of a cluster of these nodes [default: a lone node]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    peers: Vec<String>,
    /// Restores one founder of the clusters that this TOML file lists
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// Which of the founders this one is
    #[arg(long, value_name = "HOST:PORT", requires = "founders")]
    node: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let backup = Backup::open(Arc::new(Directory::read_only(&args.dir, &args.data)?))?;
    let layout = backup.layout(&match &args.topology {
        Some(path) => topology::read(path)?,
        None if args.peers.is_empty() => backup.single(vec![LONE.into()]),
        None => backup.single(args.peers.clone()),
    })?;
    let addr = args.node.as_deref().unwrap_or(LONE);
    let me = layout.find(addr).with_context(|| {
        format!("--node {addr} is not among the founders: write it as they are")
    })?;
    fill_empty(&args.data, async |disk| restore(&backup, layout, me, &disk)).await?;
    let shape = match &args.topology {
        Some(path) => format!(" --listen {addr} --topology {}", path.display()),
        None if args.peers.is_empty() => String::new(),
        None => format!(
            " --listen {addr} --peers {} --shards {}",
            args.peers.join(","),
            backup.manifest.placement.shards()
        ),
    };
    println!("Verified and restored {backup}. Start the node with:");
    println!("  roostdb serve --data {}{shape}", args.data.display());
    Ok(())
}

/// Checks every shard, and keeps those that the node hosts.
fn restore(
    backup: &Backup,
    layout: Layout,
    me: NodeId,
    disk: &Arc<dyn Disk>,
) -> anyhow::Result<()> {
    let mut cut = Cut::default();
    for shard in layout.shard_ids() {
        let mut state = backup.load(&layout, shard)?;
        cut.0.push(state.marks());
        state.forget_layout();
        if layout.seat(shard, me).is_some() {
            Stored::save(disk, shard, founding(&layout, shard), &state.freeze())?;
        }
    }
    cut.check().map_err(|cause| anyhow!("the backup is not consistent: {cause}"))?;
    // No node starts on shards without this file, so it comes last.
    let identity = Identity(rand::random());
    Ok(Roster::unfounded(identity, me, layout).save(&**disk)?)
}

fn founding(layout: &Layout, shard: ShardId) -> Position {
    let first = Some(LogId { term: 0, index: 0 });
    let nodes: BTreeSet<Seat> = layout.shards[shard.index()].seats().collect();
    Position {
        applied: first,
        members: Members { voters: vec![nodes.clone()], nodes },
        members_at: first,
    }
}
