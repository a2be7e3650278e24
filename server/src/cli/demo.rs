//! The small network of `roostdb serve --demo`.

use std::net::SocketAddr;

use futures_util::future::try_join_all;
use rand::{Rng, SeedableRng, rngs::StdRng};
use roostdb_client::{Client, Options};
use roostdb_sim::workload::{self, Workload};

use super::announce;

const NAMES: [&str; 5] = ["alice", "bob", "carol", "dave", "erin"];
const USERS: u32 = 200;
const FOLLOWING: u32 = 20;
const TWEETS: usize = 2000;
/// Set once the demo is loaded.
const MARKER: &str = "roostdb:demo";

fn name(user: u32) -> String {
    NAMES.get(user as usize).map_or_else(|| workload::user_name(user), |&name| name.to_owned())
}

pub async fn load(addr: SocketAddr, options: Options) -> anyhow::Result<()> {
    let client = Client::connect_with(&[addr.to_string()], options).await?;
    if client.get(MARKER).await?.is_none() {
        let info = client.info().await?;
        let is_empty = ["tweets", "keys"]
            .iter()
            .all(|field| info.get(*field).is_some_and(|count| count == "0"));
        anyhow::ensure!(is_empty, "this node has data of its own: give the demo another --data");
        generate(&client).await?;
        client.set(MARKER, "loaded").await?;
    }
    announce(format_args!(
        "The demo has {USERS} users and {TWEETS} tweets. Try:\n  HELLO TEXT\n  STREAM.FRIENDS alice COUNT 5\n  \
         USER.FOLLOW you alice bob\n  TWEET.POST bob \"hello, world\"\n  STREAM.FRIENDS you COUNT 3\n  \
         USER.FOLLOWERS alice\n  HELP"
    ));
    Ok(())
}

async fn generate(client: &Client) -> roostdb_client::Result<()> {
    let (network, mut rng) = (Workload::new(USERS, FOLLOWING, 1), StdRng::seed_from_u64(1));
    let follow = async |user| {
        let targets: Vec<String> = network.following(user).into_iter().map(name).collect();
        client.follow(&name(user), &targets).await
    };
    try_join_all((0..USERS).map(follow)).await?;
    let posts = (0..TWEETS).map(|_| {
        let (author, bytes) = (name(network.author(&mut rng)), rng.random_range(30..120));
        let text = workload::text(&mut rng, bytes);
        async move { client.post(&author, &text).await }
    });
    try_join_all(posts).await.map(drop)
}
