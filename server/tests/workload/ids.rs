//! Allocated IDs never repeat, and never meet a tweet's.

use std::{cell::RefCell, collections::BTreeSet};

use roostdb_client::{Id, IdKind};

use super::{Actor, Feature, Model, Step, chance};

#[derive(Default)]
pub struct Ids(RefCell<BTreeSet<(&'static str, Id)>>);

impl Feature for Ids {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let kind = chance::pick(&[IdKind::Twitter, IdKind::Twitter, IdKind::Mastodon]);
        Box::pin(async move {
            let next = actor.client.next_ids_of(kind, chance::pick(&[1, 3, 20]));
            let Some((_, ids)) = actor.read(format!("ID.NEXT {kind:?}"), next).await else {
                return;
            };
            let ids: Vec<Id> = ids.iter().map(|id| Id(id.parse().unwrap())).collect();
            assert!(ids.is_sorted(), "a batch of IDs does not rise: {ids:?}");
            for id in ids {
                assert!(self.0.borrow_mut().insert((kind.name(), id)), "{id} was given twice");
            }
        })
    }

    fn check(&self, model: &Model) {
        for &id in model.numbers.borrow().keys() {
            let is_given = self.0.borrow().contains(&(IdKind::Twitter.name(), id));
            assert!(!is_given, "{id} was given twice: by ID.NEXT, and to a tweet");
        }
    }
}
