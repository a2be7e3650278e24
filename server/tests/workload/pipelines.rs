//! In a pipeline, replies keep their order, writes to a key apply in order, and a read sees the
//! writes sent before it.

use std::time::Duration;

use roostdb_client::Error;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{Actor, Feature, Step, actor::moment, chance};

const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Pipelines;

impl Feature for Pipelines {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            let first = moment();
            let commands: Vec<(&str, u64)> = (0..chance::within(3..10))
                .map(|_| (chance::pick(&["INCR", "INCR", "GET"]), chance::within(0..2)))
                .collect();
            let lines: String =
                commands.iter().map(|(name, key)| format!("{name} p{first}.{key}\r\n")).collect();
            let exchange = async {
                let mut replies = String::new();
                let talk = async {
                    let mut socket = actor.options.dialer.dial(&actor.addr).await?;
                    if let Some(password) = &actor.options.password {
                        socket.write_all(format!("AUTH {password}\r\n").as_bytes()).await?;
                        socket.read_exact(&mut [0; "+OK\r\n".len()]).await?;
                    }
                    socket.write_all(lines.as_bytes()).await?;
                    socket.shutdown().await?;
                    socket.read_to_string(&mut replies).await
                };
                timeout(PATIENCE, talk).await.ok().and_then(Result::ok).ok_or(Error::TimedOut)?;
                Ok(replies)
            };
            if let Some((_, replies)) = actor.read(format!("{lines:?}"), exchange).await {
                check(&commands, &replies);
            }
        })
    }
}

/// A node that dies leaves the replies cut short.
fn check(commands: &[(&str, u64)], replies: &str) {
    let whole = replies.split_inclusive('\n').filter_map(|line| line.strip_suffix("\r\n"));
    let values = whole.filter(|line| *line == "$-1" || !line.starts_with('$'));
    // For each key, the increments that were acknowledged and those that may happen.
    let mut counts = [(0, 0); 2];
    for (&(name, key), reply) in commands.iter().zip(values) {
        let (done, unknown) = &mut counts[key as usize];
        if reply.starts_with("-UNKNOWN") {
            *unknown += 1;
        } else if !reply.starts_with("-TRYAGAIN") {
            assert_eq!(reply.starts_with(':'), name == "INCR", "{commands:?} gave {replies:?}");
            *done += u32::from(name == "INCR");
            let value =
                if reply == "$-1" { 0 } else { reply.trim_start_matches(':').parse().unwrap() };
            assert!((*done..=*done + *unknown).contains(&value), "{commands:?} gave {replies:?}");
        }
    }
}
