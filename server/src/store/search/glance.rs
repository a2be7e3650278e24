//! The newest tweets with one word or one tag: the commonest search, in one pass with no plan.

use smallvec::SmallVec;

use super::candidates::Source;
use super::keys::Key;
use super::limits::STEP_WORK;
use super::page::Page;
use super::postings::doc_of;
use super::scan::Tweets;
use super::stack::Stack;

/// The work for a posting, and for a run.
const WORK: u64 = 20;
/// This many runs take each step together, so that their cache misses overlap.
const RUNS_TOGETHER: usize = 16;

/// `key` is exact. Gives false, with some of the matches in `page`, if finding the rest needs the disk
/// or more than a step.
#[inline]
pub fn glance(stack: &Stack, key: Key, page: &mut Page, tweets: &impl Tweets) -> bool {
    if page.window.oldest {
        return false;
    }
    let mut steps_left = (STEP_WORK / WORK) as i64;
    for chain in stack.buffers().filter_map(|buffer| buffer.find(key)) {
        chain.walk(|id, ceiling| {
            page.offer(id, tweets);
            ceiling >= page.window.lowest
        });
    }
    // The newest runs are enough for a common word.
    let (newest, older) = stack.runs.split_at(stack.runs.len().min(2));
    for runs in newest.chunks(1).chain(older.chunks(RUNS_TOGETHER)) {
        if runs[0].highest < page.window.lowest {
            break;
        }
        let mut holders =
            runs.iter().rfold(0u32, |bits, run| bits << 1 | u32::from(run.may_have(key)));
        let mut lists = SmallVec::<[_; RUNS_TOGETHER]>::new();
        while let Some(run) = runs.get(holders.trailing_zeros() as usize) {
            holders &= holders - 1;
            if run.is_spilled {
                lists.push((&**run, None));
            } else if let Some(list) = run.find(key) {
                lists.push((&**run, Some(list)));
            }
        }
        for &(run, list) in &lists {
            if !page.window.overlaps(run.lowest, run.highest) {
                continue;
            }
            let Some(list) = list else { return false };
            list.walk(
                list.span(run.between(0, page.window.highest)),
                #[inline(always)]
                |posting| {
                    let id = run.id(doc_of(posting));
                    page.offer(id, tweets);
                    steps_left -= 1;
                    id > page.window.lowest && steps_left > 0
                },
            );
        }
        steps_left -= runs.len() as i64;
        if steps_left <= 0 {
            return false;
        }
    }
    true
}
