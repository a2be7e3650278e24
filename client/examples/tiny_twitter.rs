//! A tiny Twitter: three people follow, post, read, delete and talk.
//!
//! Start a node with `roostdb serve`, then run
//! `cargo run -p roostdb-client --example tiny_twitter [HOST:PORT]`.

use std::{error::Error, io::Write};

use roostdb_client::{Client, Cursor, Draft, Original, Page, PostOptions, Stream, Tweet};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let addr = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7433".to_owned());
    tour(&Client::connect(&addr).await?, &mut std::io::stdout()).await
}

pub async fn tour(client: &Client, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    client.follow("ada", &["grace", "alan"]).await?;
    client.follow("alan", &["grace"]).await?;

    let moth = client.post("grace", "Found a moth in relay 70.").await?;
    let typo = client.post("alan", "Can machines thnik?").await?;
    client.delete_tweet(typo).await?;
    client.post("alan", "Can machines think?").await?;

    // A form that is submitted twice carries the same key, and makes one tweet.
    let form = client.next_id().await?.to_string();
    let draft = Draft::new("ada", "The engine weaves algebra.").meta(br#"{"place":"London"}"#);
    for _ in 0..2 {
        client.post_with(draft, PostOptions { key: Some(&form), ..Default::default() }).await?;
    }

    writeln!(out, "Home of @ada")?;
    let mut home = client.feed(Stream::Friends("ada"));
    while let Some(tweet) = home.next().await {
        writeln!(out, "  {}", line(&tweet?))?;
    }

    // Calls made together travel together.
    let (info, followers, latest) = tokio::try_join!(
        client.user_info("grace"),
        client.followers("grace", Cursor::START, 10),
        client.page(Stream::User("grace"), Page::of(3)),
    )?;
    writeln!(out, "Profile of @grace, whom {} follow", info.followers)?;
    for follower in followers.items {
        writeln!(out, "  followed by @{follower}")?;
    }
    for tweet in latest {
        writeln!(out, "  {}", tweet.text)?;
    }

    // The node wakes a live feed as soon as there is something to show.
    let mut live = client.live("ada", client.poll_start("ada").await?);
    let answer = Draft::new("alan", "So that is a bug.").reply_to(moth);
    let answer = client.post_with(answer, PostOptions::default()).await?;
    client.like(moth, "ada").await?;
    let news = client.post("charles", "The mill is finished.").await?;
    client.repost("grace", news).await?;
    writeln!(out, "Live for @ada")?;
    for _ in 0..2 {
        writeln!(out, "  {}", line(&live.next().await?))?;
    }

    writeln!(out, "Above @alan's reply, as @ada sees it")?;
    for tweet in client.with_viewer("ada").thread(answer).await? {
        let Tweet { likes, liked, replies, .. } = tweet;
        writeln!(out, "  {} (likes: {likes}, hers: {liked}, replies: {replies})", line(&tweet))?;
    }
    Ok(())
}

fn line(tweet: &Tweet) -> String {
    match (&tweet.repost_of, &tweet.reply_to_user) {
        (Some(Original::Present(it)), _) => format!("@{} reposted {}", tweet.author, line(it)),
        (Some(Original::Missing), _) => format!("@{} reposted a deleted tweet", tweet.author),
        (None, Some(user)) => format!("@{} to @{user}: {}", tweet.author, tweet.text),
        (None, None) => format!("@{}: {}", tweet.author, tweet.text),
    }
}
