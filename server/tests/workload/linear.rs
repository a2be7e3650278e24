//! Linearizability, key by key: Wing and Gong's search, which never visits a state twice.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
};

use super::actor::{Call, NEVER};

/// What one key would do with no concurrency and no faults.
pub trait Sequential: Default + Clone + Ord {
    type Op: Debug;
    type Answer: Debug + PartialEq;

    fn apply(&mut self, op: &Self::Op) -> Self::Answer;
}

type Event<S> = (<S as Sequential>::Op, Call<<S as Sequential>::Answer>);

pub struct Histories<K, S: Sequential>(RefCell<BTreeMap<K, Vec<Event<S>>>>);

impl<K, S: Sequential> Default for Histories<K, S> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Ord + Debug, S: Sequential> Histories<K, S> {
    pub fn record(&self, key: K, op: S::Op, call: Option<Call<S::Answer>>) {
        self.0.borrow_mut().entry(key).or_default().extend(call.map(|call| (op, call)));
    }

    pub fn check(&self) {
        for (key, events) in self.0.borrow_mut().iter_mut() {
            events.sort_by_key(|(_, call)| call.span.begin);
            if !is_linearizable::<S>(events) {
                let lines: Vec<_> = events.iter().map(|event| format!("{event:?}")).collect();
                panic!("the calls on {key:?} are not linearizable:\n{}", lines.join("\n"));
            }
        }
    }
}

fn is_linearizable<S: Sequential>(events: &[Event<S>]) -> bool {
    let all: Vec<usize> = (0..events.len()).collect();
    let (mut seen, mut stack) = (BTreeSet::new(), vec![(all, S::default())]);
    while let Some((left, state)) = stack.pop() {
        let first_end = left.iter().map(|&nth| events[nth].1.span.end).min().unwrap_or(NEVER);
        if first_end == NEVER {
            return true;
        }
        // The earliest are the calls without an answer, which the stack then tries last.
        for &nth in left.iter().filter(|&&nth| events[nth].1.span.begin < first_end) {
            let ((op, call), mut next) = (&events[nth], state.clone());
            let answer = next.apply(op);
            let fits = match &call.answer {
                Some(given) => *given == answer,
                None => next != state || call.span.end != NEVER,
            };
            let step = (left.iter().copied().filter(|&other| other != nth).collect(), next);
            if fits && seen.insert(step.clone()) {
                stack.push(step);
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::{
        super::{
            actor::Span,
            keys::{Op, Value},
        },
        *,
    };

    fn judge(events: &[(Op, u64, u64, Option<i64>)]) -> bool {
        let event = |&(op, begin, end, answer)| {
            (op, Call { span: Span { begin, end }, answer: (end != NEVER).then_some(answer) })
        };
        is_linearizable::<Value>(&events.iter().map(event).collect::<Vec<_>>())
    }

    #[test]
    fn stale_reads_and_doubled_writes_are_told_from_races() {
        let (add, get) = (Op::Increment(1), Op::Get);
        assert!(judge(&[(add, 1, 4, Some(1)), (get, 2, 3, None)]));
        assert!(!judge(&[(add, 1, 2, Some(1)), (get, 3, 4, None)]));
        assert!(judge(&[(add, 1, NEVER, None), (get, 2, 3, None), (get, 4, 5, Some(1))]));
        assert!(!judge(&[(add, 1, NEVER, None), (get, 2, 3, Some(1)), (get, 4, 5, None)]));
        assert!(!judge(&[(add, 1, NEVER, None), (get, 2, 3, Some(2))]));
    }
}
