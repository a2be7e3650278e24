//! `roostdb cluster`.

mod inspect;
mod reshape;

use roostdb_client::Client;

use self::reshape::Operator;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Shows each shard's slots, leader and replicas, and any change under way. Fails if a shard has no leader
    Status,
    /// Has every replica hash its state at one log position. Fails unless they are equal
    Verify,
    /// Evens out replicas, leaders and slots, while reads and writes go on
    Rebalance {
        /// Shows the plan, and changes nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Adds a shard with no slots. A rebalance gives it its share
    AddShard {
        /// [default: that of the node at --addr]
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
    },
    /// Moves a node's replicas to the others, whether it runs or is lost, and then stops it
    Remove {
        /// As `roostdb cluster status` shows it
        #[arg(value_name = "ADDR")]
        node: String,
    },
    /// Moves a shard's last slots to another, as to relieve it. A rebalance would undo that
    MoveSlots {
        #[arg(long, value_name = "SHARD")]
        from: u16,
        #[arg(long, value_name = "SHARD")]
        to: u16,
        #[arg(long, value_name = "N")]
        count: usize,
    },
}

pub async fn run(Args { target, task }: Args) -> anyhow::Result<()> {
    let (node, operator) =
        (Client::for_node(&target.addr, target.options()?), Operator::new(&target));
    match task {
        Task::Status => inspect::status(&node, &target).await,
        Task::Verify => inspect::verify(&node).await,
        Task::Rebalance { dry_run } => operator.await?.rebalance(dry_run).await,
        Task::AddShard { cluster } => operator.await?.add_shard(cluster.as_deref()).await,
        Task::Remove { node } => operator.await?.remove(&node).await,
        Task::MoveSlots { from, to, count } => operator.await?.move_slots(from, to, count).await,
    }
}
