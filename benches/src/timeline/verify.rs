//! Checks that a store shows the right tweets, through the same code that the load uses.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, ensure};

use super::{DEEP, Dataset, History, Name, Op, PAGE, Seen, Stream, Tweet};
use crate::load::{Session, Store};

/// How many users' pages are compared.
pub const SAMPLE: usize = 200;

/// Compares pages of every kind with the history, and so with those of any other store that passes.
pub async fn pages<S>(store: &S, history: &History<'_>) -> Result<()>
where
    S: Store<Session: for<'a> Session<Op<'a>>>,
{
    let mut reader = Reader::connect(store).await?;
    for user in sample(&history.dataset.users) {
        let friends = history.friend_stream(user);
        reader.expect(user, Stream::User, &history.user_stream(user)).await?;
        reader.expect(user, Stream::Friends, &friends).await?;
        if let Some(stream) = history.deep_stream(user) {
            reader.expect(user, stream, &friends[DEEP..]).await?;
        }
    }
    Ok(())
}

/// Posts a page of tweets as the most followed user, and looks for it in the followers' streams.
pub async fn fan_out<S>(store: &S, dataset: &Dataset) -> Result<()>
where
    S: Store<Session: for<'a> Session<Op<'a>>>,
{
    let audiences = dataset.users.iter().zip(dataset.followers());
    let (author, followers) = audiences.max_by_key(|(_, all)| all.len()).context("no users")?;
    let texts = dataset.texts.iter().cycle().take(PAGE);
    let tweets: Vec<Tweet> = texts.map(|text| Tweet { id: Cell::new(0), author, text }).collect();
    let mut reader = Reader::connect(store).await?;
    reader.session.perform(&tweets.iter().map(Tweet::post).collect::<Vec<Op>>()).await?;

    let newest_first: Vec<&Tweet> = tweets.iter().rev().collect();
    reader.expect(author, Stream::User, &newest_first).await?;
    for &follower in sample(&followers) {
        reader.expect(&dataset.users[follower as usize], Stream::Friends, &newest_first).await?;
    }
    Ok(())
}

fn sample<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(SAMPLE).max(1))
}

struct Reader<S: Store> {
    store: &'static str,
    session: S::Session,
}

impl<S: Store<Session: for<'a> Session<Op<'a>>>> Reader<S> {
    async fn connect(store: &S) -> Result<Self> {
        Ok(Self { store: store.name(), session: store.connect().await? })
    }

    /// The page must be the start of `tweets`.
    async fn expect(&mut self, user: &Name, stream: Stream, tweets: &[&Tweet<'_>]) -> Result<()> {
        let seen: RefCell<Vec<Seen>> = RefCell::default();
        let outcome = self.session.perform(&[Op::Page { user, stream, seen: Some(&seen) }]).await;
        outcome
            .and_then(|()| compare(&seen.borrow(), &tweets[..PAGE]))
            .with_context(|| format!("{} shows {} a wrong {stream:?} page", self.store, user.text))
    }
}

fn compare(seen: &[Seen], due: &[&Tweet<'_>]) -> Result<()> {
    ensure!(seen.len() == due.len(), "it has {} tweets", seen.len());
    for (position, (seen, due)) in seen.iter().zip(due).enumerate() {
        let due = Seen { id: due.id.get(), author: due.author.text.clone(), text: due.text.into() };
        ensure!(*seen == due, "tweet {position} is {seen:?}, not {due:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::dataset::tests::three_users;
    use super::*;

    #[test]
    fn any_difference_in_a_page_fails() {
        let dataset = three_users();
        let due = Tweet { id: Cell::new(7), author: &dataset.users[1], text: "hi" };
        let check = |id, author: &str, text: &str| {
            compare(&[Seen { id, author: author.into(), text: text.into() }], &[&due]).is_ok()
        };
        assert!(check(7, "user1", "hi"));
        assert!(!check(8, "user1", "hi") && !check(7, "user2", "hi") && !check(7, "user1", "ho"));
        assert!(compare(&[], &[&due]).is_err());
    }
}
