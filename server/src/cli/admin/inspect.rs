//! `roostdb cluster status` and `verify`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use roostdb_client::{Client, Value};

use super::reshape::Operator;
use crate::cli::{
    announce,
    nodes::replica_addrs,
    target::{Target, explain},
};

/// Every replica hashes all of its state, one shard after another.
const VERIFY_DEADLINE: Duration = Duration::from_secs(3600);
const STATUS_DEADLINE: Duration = Duration::from_secs(2);

fn field<'v, 'a>(map: &'v Value<'a>, name: &str) -> anyhow::Result<&'v Value<'a>> {
    let pairs = if let Value::Map(pairs) = map { &pairs[..] } else { &[] };
    let found = pairs.iter().find(|(key, _)| *key == Value::Bulk(name.as_bytes()));
    Ok(&found.with_context(|| format!("the node's reply has no {name}"))?.1)
}

fn shown(value: &Value<'_>) -> String {
    match value {
        Value::Integer(number) => number.to_string(),
        Value::Bulk(text) => String::from_utf8_lossy(text).into_owned(),
        other => format!("{other:?}"),
    }
}

/// A line for each of a node's replicas, by shard.
async fn replicas_of(node: Client) -> anyhow::Result<BTreeMap<String, String>> {
    let reply = node.with_deadline(STATUS_DEADLINE).command(&["CLUSTER", "STATUS"]).await?;
    let replicas = reply.value()?;
    let line = |replica| {
        let parts = ["term", "applied", "tweets", "memory", "outbox"];
        let parts =
            parts.map(|name| anyhow::Ok(format!("{name} {}", shown(field(replica, name)?))));
        Ok((
            shown(field(replica, "shard")?),
            parts.into_iter().collect::<Result<Vec<_>, _>>()?.join("  "),
        ))
    };
    replicas.as_array().unwrap_or_default().iter().map(line).collect()
}

pub async fn status(node: &Client, target: &Target) -> anyhow::Result<()> {
    let shards = node.shards().await.map_err(explain)?;
    let addrs = replica_addrs(&shards);
    let options = target.options()?;
    let reach = |addr| {
        if addrs.len() == 1 { node.clone() } else { Client::for_node(addr, options.clone()) }
    };
    let nodes = join_all(addrs.iter().map(|addr| replicas_of(reach(addr)))).await;
    let nodes: BTreeMap<_, _> = addrs.iter().copied().zip(nodes).collect();
    for shard in &shards {
        let slots: Vec<_> =
            shard.slots.iter().map(|slots| format!("{}-{}", slots.start(), slots.end())).collect();
        let warning = if shard.leader.is_none() { "  NO LEADER" } else { "" };
        announce(format_args!(
            "shard {}  cluster {}  slots {}{warning}",
            shard.shard,
            shard.cluster,
            slots.join(",")
        ));
        for addr in &shard.replicas {
            let role = if shard.leader.as_ref() == Some(addr) { "leader  " } else { "follower" };
            match nodes[&addr[..]].as_ref().map(|replicas| replicas.get(&shard.shard.to_string())) {
                Ok(line) => {
                    announce(format_args!("  {addr}  {role}  {}", line.map_or("", |line| line)))
                }
                Err(error) => announce(format_args!("  {addr}  DOWN      {error}")),
            }
        }
    }
    Operator::survey(target).await?;
    let leaderless = shards.iter().filter(|shard| shard.leader.is_none()).count();
    ensure!(leaderless == 0, "{leaderless} of {} shards have no leader", shards.len());
    Ok(())
}

pub async fn verify(node: &Client) -> anyhow::Result<()> {
    node.ping().await.map_err(explain)?;
    let reply = node.with_deadline(VERIFY_DEADLINE).command(&["CLUSTER", "VERIFY"]).await?;
    let (shards, mut unequal) = (reply.value()?, 0);
    for shard in shards.as_array().with_context(|| format!("cannot verify: {}", shown(&shards)))? {
        let is_equal = *field(shard, "equal")? == Value::Integer(1);
        unequal += usize::from(!is_equal);
        let verdict = if is_equal { "replicas are equal" } else { "NOT VERIFIED" };
        announce(format_args!("shard {}: {verdict}", shown(field(shard, "shard")?)));
        if let Value::Map(hashes) = field(shard, "hashes")? {
            hashes.iter().for_each(|(addr, hash)| {
                announce(format_args!("  {}  {}", shown(addr), shown(hash)))
            });
        }
    }
    ensure!(unequal == 0, "{unequal} shards have a replica that differs or did not answer");
    Ok(())
}
