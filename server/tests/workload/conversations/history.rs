//! Tweets that are put before the ones that they link to.

use roostdb_client::{Draft, Id};

use super::{
    super::{
        Actor,
        actor::{NEVER, Span},
        chance,
        model::User,
    },
    Conversations,
    facts::{Fact, Said, TALKERS},
};

pub fn old_id() -> Id {
    Id(chance::within(1..1 << 60))
}

/// The time in which a later write completes what an earlier one began.
fn joined(first: Span, second: Span) -> Span {
    Span { begin: second.begin, end: first.end.max(second.end) }
}

impl Conversations {
    /// Puts a reply, a quote or a repost, and then its original. The link may lead through a repost,
    /// which comes before that original or after it.
    pub(super) async fn load_history(&self, actor: &Actor, user: User, other: User) -> Option<()> {
        let (id, via) = (old_id(), chance::one_in(2).then(old_id));
        let original = self.draft(Said { author: other, put: Some(id), ..Said::default() });
        let is_original_first = via.is_some() && chance::one_in(2);
        let said = Said { author: user, via, put: Some(old_id()), ..Said::default() };
        let said = match chance::within(0..4) {
            0 => None,
            1 => Some(Said { quoted: Some(original), ..said }),
            _ => Some(Said { parent: Some(original), ..said }),
        };
        let number = said.map(|said| self.draft(said));
        let mut linked = match (number, via) {
            (Some(number), _) => self.say(actor, number).await?,
            (None, Some(via)) => self.send_repost(actor, user, old_id(), via).await?,
            (None, None) => self.put_repost(actor, user, old_id(), id, original, None).await?,
        };
        let note = |fact: fn(usize) -> Fact, span| {
            number.inspect(|&number| self.facts.borrow_mut().write(fact(number), span, true));
        };
        let early = if is_original_first { Some(self.say(actor, original).await?) } else { None };
        if let Some(via) = via {
            let (by, through) =
                (chance::pick(&TALKERS), number.is_none().then_some((user, linked)));
            linked = joined(linked, self.put_repost(actor, by, via, id, original, through).await?);
            note(Fact::Redirected, linked);
        }
        match early {
            // It may have been deleted before the link came to it.
            Some(_) => note(Fact::Linked, Span { end: NEVER, ..linked }),
            None => note(Fact::Linked, joined(linked, self.say(actor, original).await?)),
        }
        Some(())
    }

    /// Puts a repost of tweet `number`. With it, a repost that was put `through` it is one as well.
    pub(super) async fn put_repost(
        &self,
        actor: &Actor,
        user: User,
        id: Id,
        original: Id,
        number: usize,
        through: Option<(User, Span)>,
    ) -> Option<Span> {
        let span = self.send_repost(actor, user, id, original).await?;
        let through =
            through.map(|(user, first)| (user, Span { begin: first.begin, ..joined(first, span) }));
        let mut facts = self.facts.borrow_mut();
        for (user, span) in through.into_iter().chain([(user, span)]) {
            facts.loaded.insert(Fact::Repost(user, number));
            facts.write(Fact::Repost(user, number), span, true);
        }
        Some(span)
    }

    async fn send_repost(&self, actor: &Actor, user: User, id: Id, of: Id) -> Option<Span> {
        self.facts.borrow_mut().most_entries += 1;
        let put = actor.client.put(id, Draft::repost(user, of), None);
        Some(actor.call(format!("put {id}, a repost of {of} by {user}"), put).await?.span)
    }
}
