//! Replies, quotes, reposts, likes, mutes, blocks, erasure, loaded history and polls. Counts are
//! exact, every view of a fact agrees, refusals have a cause, and a chain of polls gives each post
//! once.

mod facts;
mod history;
mod polls;
mod reads;

use std::cell::RefCell;

use roostdb_client::{Code, Draft, Error, Id, PostOptions};

use self::{
    facts::{Fact, Facts, Lens, Rule::Is, Said, TALKERS, blocked},
    polls::Chain,
    reads::View,
};
use super::{
    Actor, Feature, Model, Step,
    actor::{Call, Span},
    chance,
    model::User,
};

/// Only one, as an erasure whose outcome is unknown leaves all its user's facts in doubt.
const ERASED: User = TALKERS[3];
const POLLERS: usize = 2;

#[derive(Default)]
pub struct Conversations {
    facts: RefCell<Facts>,
    /// Of the first talkers.
    chains: [Chain; POLLERS],
}

/// What a write needs, and is refused without.
#[derive(Default)]
struct Needs {
    tweet: Option<usize>,
    no_block: Option<(User, User)>,
}

impl Conversations {
    fn stored(&self) -> Vec<(usize, Id)> {
        let facts = self.facts.borrow();
        (0..).zip(&facts.tweets).filter_map(|(number, said)| Some((number, said.id?))).collect()
    }

    fn needs_to_reach(&self, user: User, number: usize) -> Needs {
        let author = self.facts.borrow().tweets[number].author;
        Needs { tweet: Some(number), no_block: Some((user, author)) }
    }

    /// Records a write, and what its answer shows of its needs.
    async fn write<T: std::fmt::Debug>(
        &self,
        actor: &Actor,
        (fact, on): (Fact, bool),
        needs: Needs,
        write: impl Future<Output = Result<T, Error>>,
    ) -> Option<Call<T>> {
        let answered = async {
            match write.await {
                Err(Error::Refused(no)) if matches!(no.code, Code::NotFound | Code::Denied) => {
                    Ok(Err(no.code))
                }
                outcome => outcome.map(Ok),
            }
        };
        let Call { span, answer } = actor.call(format!("{fact:?}: {on}"), answered).await?;
        let mut facts = self.facts.borrow_mut();
        let exists = needs.tweet.map_or(true.into(), |number| Is(Fact::Tweet(number)));
        let block = needs.no_block.map_or(false.into(), |(user, other)| blocked(user, other));
        match answer {
            Some(Err(Code::NotFound)) => facts.claim(exists, span, false),
            Some(Err(_)) => facts.claim(block, span, true),
            Some(Ok(_)) => {
                facts.claim(exists, span, true);
                facts.claim(block, span, false);
            }
            None => {}
        }
        let answer = answer.transpose().ok()?;
        facts.write(fact, span, on);
        Some(Call { span, answer })
    }

    fn draft(&self, said: Said) -> usize {
        let mention = chance::one_in(4).then(|| chance::pick(&TALKERS));
        let mut facts = self.facts.borrow_mut();
        facts.tweets.push(Said { mention, ..said });
        facts.most_entries += 1;
        facts.tweets.len() - 1
    }

    async fn say(&self, actor: &Actor, number: usize) -> Option<Span> {
        let said_as = |number: usize| self.facts.borrow().tweets[number];
        let (said, text) = (said_as(number), number.to_string());
        let link = |to: Option<usize>| to.map(said_as).and_then(|to| said.via.or(to.put).or(to.id));
        let draft = Draft::new(said.author, &text).mentions(said.mention.as_slice());
        let draft = draft.reply_to(link(said.parent)).quote(link(said.quoted));
        let store = async {
            match said.put {
                Some(id) => actor.client.put(id, draft, None).await.map(|_| id),
                None => actor.client.post_with(draft, PostOptions::default()).await,
            }
        };
        let needs = match said {
            Said { put: Some(_), .. } => Needs::default(),
            Said { parent: Some(parent), .. } => self.needs_to_reach(said.author, parent),
            Said { quoted, .. } => Needs { tweet: quoted, no_block: None },
        };
        let Call { span, answer } =
            self.write(actor, (Fact::Tweet(number), true), needs, store).await?;
        if let Some(id) = answer {
            assert_eq!(*self.facts.borrow_mut().tweets[number].id.get_or_insert(id), id);
        }
        Some(span)
    }

    async fn tie(&self, actor: &Actor, user: User, target: User) {
        let (name, fact, on) = match chance::within(0..8) {
            0 => ("MUTE", Fact::Mute(user, target), chance::one_in(2)),
            1 => ("BLOCK", Fact::Block(user, target), chance::one_in(2)),
            _ => ("FOLLOW", Fact::Follow(user, target), !chance::one_in(6)),
        };
        let command = format!("USER.{}{name}", if on { "" } else { "UN" });
        let no_block = (command == "USER.FOLLOW").then_some((user, target));
        let tie = async { actor.client.command(&[&command, user, target]).await?.decode::<u64>() };
        self.write(actor, (fact, on), Needs { tweet: None, no_block }, tie).await;
    }

    async fn react(&self, actor: &Actor, user: User, (number, id): (usize, Id)) {
        let (client, on) = (&actor.client, !chance::one_in(4));
        let needs = if on { self.needs_to_reach(user, number) } else { Needs::default() };
        let fact = chance::pick(&[Fact::Like(user, number), Fact::Repost(user, number)]);
        self.facts.borrow_mut().most_entries += usize::from(matches!(fact, Fact::Repost(..)));
        let react = async {
            match (fact, on) {
                (Fact::Like(..), true) => client.like(id, user).await,
                (Fact::Like(..), false) => client.unlike(id, user).await,
                (_, true) => client.repost(user, id).await.map(|_| true),
                (_, false) => client.unrepost(user, id).await,
            }
        };
        self.write(actor, (fact, on), needs, react).await;
    }

    /// One attempt: the client's own repeats would hide those that may yet happen.
    async fn erase(&self, actor: &Actor) {
        let erase = async { actor.client.command(&["USER.ERASE", ERASED]).await?.decode::<()>() };
        let call = actor.call(format!("erase {ERASED}"), erase).await;
        self.facts.borrow_mut().erasures.extend(call.map(|call| (ERASED, call.span)));
    }

    async fn step(&self, actor: &Actor) {
        let (user, other, stored) = (chance::pick(&TALKERS), chance::pick(&TALKERS), self.stored());
        let recent = &stored[stored.len().saturating_sub(chance::pick(&[2, 8]))..];
        let (tweet, poller) =
            ((!recent.is_empty()).then(|| chance::pick(recent)), chance::within(0..POLLERS));
        let (said, lens) = (Said { author: user, ..Said::default() }, Lens::any());
        match (chance::within(0..43), tweet) {
            (0, _) => self.erase(actor).await,
            (1 | 40, _) => _ = self.load_history(actor, user, other).await,
            (2..10, _) if user != other => self.tie(actor, user, other).await,
            (10..16, _) => _ = self.chains[poller].poll(actor, TALKERS[poller], &self.facts).await,
            (16..19, _) => self.read(actor, chance::pick(&View::of_user(user)), lens, false).await,
            (19..22, _) => self.read(actor, View::Friends(user), lens, false).await,
            (22..24, Some(tweet)) => {
                self.read(actor, chance::pick(&View::of_tweet(tweet)), lens, false).await
            }
            (24..32, Some(tweet)) => self.react(actor, user, tweet).await,
            (32, Some((number, id))) => {
                let delete = actor.client.delete_tweet(id);
                self.write(actor, (Fact::Tweet(number), false), Needs::default(), delete).await;
            }
            (33..36, Some((parent, _))) => {
                self.say(actor, self.draft(Said { parent: Some(parent), ..said })).await;
            }
            (41, Some((quoted, _))) => {
                self.say(actor, self.draft(Said { quoted: Some(quoted), ..said })).await;
            }
            (42, Some((number, id))) => {
                self.put_repost(actor, user, history::old_id(), id, number, None).await;
            }
            _ => _ = self.say(actor, self.draft(said)).await,
        }
    }
}

impl Feature for Conversations {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            // Its facts are many, and must pile up to meet.
            for _ in 0..3 {
                self.step(actor).await;
            }
        })
    }

    fn settle<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            for user in TALKERS {
                for view in [View::Own, View::Following, View::Muted, View::Blocked, View::Likes] {
                    self.read(actor, view(user), Lens::default(), true).await;
                }
            }
            for (chain, reader) in self.chains.iter().zip(TALKERS) {
                while chain.poll(actor, reader, &self.facts).await {}
            }
        })
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            let of_tweets = self.stored().into_iter().flat_map(View::of_tweet);
            for view in TALKERS.into_iter().flat_map(View::of_user).chain(of_tweets) {
                if matches!(view, View::Friends(_)) || chance::one_in(5) {
                    self.read(actor, view, Lens::any(), false).await;
                }
            }
        })
    }

    fn check(&self, model: &Model) {
        let facts = self.facts.borrow();
        facts.check(model);
        for (chain, reader) in self.chains.iter().zip(TALKERS) {
            chain.check(reader, &facts, model);
        }
    }
}
