//! Strings and counters are linearizable.

use super::{
    Actor, Feature, Model, Step,
    actor::moment,
    chance,
    linear::{Histories, Sequential},
};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Default)]
pub struct Keys(Histories<&'static str, Value>);

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(Option<i64>);

#[derive(Debug, Clone, Copy)]
pub enum Op {
    Get,
    Set(i64),
    /// `XX` if true, and else `NX`.
    SetIf(bool, i64),
    Increment(i64),
    Delete,
}

impl Sequential for Value {
    type Op = Op;
    type Answer = Option<i64>;

    fn apply(&mut self, op: &Op) -> Option<i64> {
        match *op {
            Op::Get => {}
            Op::SetIf(exists, _) if exists != self.0.is_some() => return None,
            Op::Set(value) | Op::SetIf(_, value) => self.0 = Some(value),
            Op::Increment(by) => self.0 = Some(self.0.unwrap_or(0) + by),
            Op::Delete => return Some(self.0.take().is_some().into()),
        }
        self.0
    }
}

impl Keys {
    async fn run(&self, actor: &Actor, key: &'static str, op: Op) {
        let client = &actor.client;
        let call = async {
            Ok(match op {
                Op::Get => client
                    .get(key)
                    .await?
                    .map(|text| str::from_utf8(&text).unwrap().parse().unwrap()),
                Op::Set(to) => client.set(key, to.to_string()).await.map(|()| Some(to))?,
                Op::SetIf(true, to) => client.replace(key, to.to_string()).await?.then_some(to),
                Op::SetIf(false, to) => client.set_new(key, to.to_string()).await?.then_some(to),
                Op::Increment(by) => Some(client.increment_by(key, by).await?),
                Op::Delete => Some(client.delete(&[key]).await? as i64),
            })
        };
        self.0.record(key, op, actor.call(format!("{op:?} {key}"), call).await);
    }
}

impl Feature for Keys {
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        let unique = moment() as i64;
        let op = match chance::within(0..12) {
            0 | 1 => Op::Set(unique * 1_000_000),
            2 => Op::SetIf(chance::one_in(2), unique * 1_000_000),
            3 => Op::Delete,
            4..7 => Op::Increment(unique),
            _ => Op::Get,
        };
        Box::pin(self.run(actor, chance::pick(&KEYS), op))
    }

    fn audit<'a>(&'a self, actor: &'a Actor) -> Step<'a> {
        Box::pin(async move {
            for key in KEYS {
                self.run(actor, key, Op::Get).await;
            }
        })
    }

    fn check(&self, _: &Model) {
        self.0.check();
    }
}
