//! Capped lists are linearizable.

use std::collections::BTreeSet;

use roostdb_client::{Id, Page};

use super::{
    Actor, Feature, Model, Step, chance,
    linear::{Histories, Sequential},
};

const KEYS: [&str; 2] = ["list-a", "list-d"];
const CAP: usize = 4;

#[derive(Default)]
pub struct Lists(Histories<&'static str, List>);

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct List(BTreeSet<u64>);

#[derive(Debug, Clone, Copy)]
enum Op {
    Add(u64),
    Remove(u64),
    Get,
}

impl Sequential for List {
    type Op = Op;
    type Answer = Vec<u64>;

    fn apply(&mut self, op: &Op) -> Vec<u64> {
        match *op {
            Op::Add(id) => {
                self.0.insert(id);
                if self.0.len() > CAP {
                    self.0.pop_first();
                }
                vec![self.0.len() as u64]
            }
            Op::Remove(id) => vec![self.0.remove(&id).into()],
            Op::Get => self.0.iter().rev().copied().collect(),
        }
    }
}

impl Lists {
    async fn run(&self, actor: &Actor, key: &'static str, op: Op) {
        let client = &actor.client;
        let call = async {
            Ok(match op {
                Op::Add(id) => vec![client.list_add(key, Some(CAP as u32), &[Id(id)]).await?],
                Op::Remove(id) => vec![client.list_remove(key, &[Id(id)]).await?],
                Op::Get => {
                    client.list_get(key, Page::default()).await?.iter().map(|id| id.0).collect()
                }
            })
        };
        self.0.record(key, op, actor.call(format!("{op:?} {key}"), call).await);
    }
}

impl Feature for Lists {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let id = chance::within(1..10);
        let op = chance::pick(&[Op::Add(id), Op::Add(id), Op::Remove(id), Op::Get]);
        Box::pin(self.run(actor, chance::pick(&KEYS), op))
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(self.run(actor, chance::pick(&KEYS), Op::Get))
    }

    fn check(&self, _: &Model) {
        self.0.check();
    }
}
