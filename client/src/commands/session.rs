//! Questions about a node, and commands given as words.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use roostdb_protocol::{
    Code,
    command::{self, Spec, table},
    limits::MAX_BLOCK,
};

use crate::{
    Client, Reply, Result, ShardInfo,
    call::{Call, Name},
};

impl Client {
    /// Sends any command whole to the home of its first argument. A write is never sent twice.
    ///
    /// Connections are shared, so the commands that would change one are refused: the options set
    /// the password and the consistency.
    pub async fn command(&self, words: &[impl AsRef<[u8]>]) -> Result<Reply> {
        let Some((name, arguments)) = words.split_first() else {
            return Err(Code::Err.because("the command is empty: give its name first").into());
        };
        let call = match (command::find(name.as_ref()), arguments) {
            (None, _) => Call::foreign(name.as_ref()).words(arguments),
            (Some(spec), _) if changes_connection(spec, arguments) => {
                let cure = "connections are shared, and the client's options set them up";
                return Err(Code::Err.because(format!("{} is not sent: {cure}", spec.name)).into());
            }
            (Some(spec), [user, options @ ..]) if spec.name == table::STREAM_POLL.name => {
                poll_options(Call::new(spec, &Name(user)), options)
            }
            (Some(spec), []) => Call::bare(spec),
            (Some(spec), [first, rest @ ..]) => Call::new(spec, &Name(first)).words(rest),
        };
        self.run(call).await
    }

    pub async fn ping(&self) -> Result<()> {
        self.run(Call::bare(&table::PING)).await
    }

    pub async fn echo(&self, message: impl AsRef<[u8]>) -> Result<Bytes> {
        self.run(Call::bare(&table::ECHO).words([message])).await
    }

    /// The list of commands, or the explanation of one.
    pub async fn help(&self, command: Option<&str>) -> Result<String> {
        let lines: Vec<String> = self.run(Call::bare(&table::HELP).words(command)).await?;
        Ok(lines.join("\n"))
    }

    /// The fields of some node's `INFO`. [`Client::for_node`] chooses the node.
    pub async fn info(&self) -> Result<BTreeMap<String, String>> {
        let text: String = self.run(Call::bare(&table::INFO)).await?;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Ok(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// Every shard of every cluster, as some node sees them now.
    pub async fn shards(&self) -> Result<Vec<ShardInfo>> {
        self.run(Call::bare(&table::CLUSTER).words(["MAP"])).await
    }
}

/// Takes a valid `BLOCK` out of the words, so that the call holds up no other.
fn poll_options(call: Call, options: &[impl AsRef<[u8]>]) -> Call {
    options.chunks(2).fold(call, |call, option| {
        let is_block = option[0].as_ref().eq_ignore_ascii_case(b"BLOCK");
        let ms = option.get(1).and_then(|ms| str::from_utf8(ms.as_ref()).ok()?.parse().ok());
        match ms.map(Duration::from_millis).filter(|block| is_block && *block <= MAX_BLOCK) {
            Some(block) => call.block(block),
            None => call.words(option),
        }
    })
}

fn changes_connection(spec: &Spec, arguments: &[impl AsRef<[u8]>]) -> bool {
    let among = |rows: &[&Spec]| rows.iter().any(|row| row.name == spec.name);
    among(&[&table::AUTH, &table::MULTI, &table::PEER, &table::QUIT])
        || (among(&[&table::HELLO, &table::CONSISTENCY]) && !arguments.is_empty())
}
