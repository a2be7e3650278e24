//! Replies, reposts, likes, mutes, blocks, erasure and polls. Counts are exact, every view of a fact
//! agrees, refusals have a cause, and a chain of polls gives each post once.

mod facts;
mod polls;
mod reads;

use std::cell::RefCell;

use roostdb_client::{Code, Draft, Error, Id, PostOptions};

use self::{
    facts::{Fact, Facts, Rule::Is, Said, TALKERS, blocked},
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

    fn draft(&self, author: User, parent: Option<usize>, is_put: bool) -> (usize, Said) {
        let mention = chance::one_in(4).then(|| chance::pick(&TALKERS));
        let (mut facts, said) =
            (self.facts.borrow_mut(), Said { author, parent, mention, is_put, id: None });
        facts.tweets.push(said);
        facts.most_entries += 1;
        (facts.tweets.len() - 1, said)
    }

    /// Puts the tweet under `put`, or else posts it.
    async fn say(
        &self,
        actor: &Actor,
        (number, said): (usize, Said),
        put: Option<Id>,
        parent: Option<Id>,
    ) -> Option<Span> {
        let (text, mentions) = (number.to_string(), said.mention.as_slice());
        let draft = Draft::new(said.author, &text).reply_to(parent).mentions(mentions);
        let store = async {
            match put {
                Some(id) => actor.client.put(id, draft, None).await.map(|_| id),
                None => actor.client.post_with(draft, PostOptions::default()).await,
            }
        };
        let reach = said.parent.filter(|_| !said.is_put);
        let needs = reach.map(|parent| self.needs_to_reach(said.author, parent));
        let fact = (Fact::Tweet(number), true);
        let Call { span, answer } =
            self.write(actor, fact, needs.unwrap_or_default(), store).await?;
        if let Some(id) = answer {
            assert_eq!(*self.facts.borrow_mut().tweets[number].id.get_or_insert(id), id);
        }
        Some(span)
    }

    async fn put_a_reply_and_then_its_parent(
        &self,
        actor: &Actor,
        user: User,
        other: User,
    ) -> Option<()> {
        let [reply_id, parent_id] = [(); 2].map(|()| Some(Id(chance::within(1..1 << 60))));
        let parent = self.draft(other, None, true);
        let reply = self.draft(user, Some(parent.0), true);
        let first = self.say(actor, reply, reply_id, parent_id).await?;
        let second = self.say(actor, parent, parent_id, None).await?;
        let both = Span { begin: second.begin, end: first.end.max(second.end) };
        self.facts.borrow_mut().write(Fact::Linked(reply.0), both, true);
        Some(())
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
        match (chance::within(0..40), tweet) {
            (0, _) => self.erase(actor).await,
            (1, _) => _ = self.put_a_reply_and_then_its_parent(actor, user, other).await,
            (2..10, _) if user != other => self.tie(actor, user, other).await,
            (10..16, _) => _ = self.chains[poller].poll(actor, TALKERS[poller], &self.facts).await,
            (16..19, _) => self.read(actor, chance::pick(&View::of_user(user)), false).await,
            (19..22, _) => self.read(actor, View::Friends(user), false).await,
            (22..24, Some(tweet)) => {
                self.read(actor, chance::pick(&View::of_tweet(tweet)), false).await
            }
            (24..32, Some(tweet)) => self.react(actor, user, tweet).await,
            (32, Some((number, id))) => {
                let delete = actor.client.delete_tweet(id);
                self.write(actor, (Fact::Tweet(number), false), Needs::default(), delete).await;
            }
            (33..36, Some((parent, id))) => {
                self.say(actor, self.draft(user, Some(parent), false), None, Some(id)).await;
            }
            _ => _ = self.say(actor, self.draft(user, None, false), None, None).await,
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
                    self.read(actor, view(user), true).await;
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
                    self.read(actor, view, false).await;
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
