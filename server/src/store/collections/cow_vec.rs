//! A vector whose clone is a frozen view: it shares every page until one side writes to it.

use std::{collections::VecDeque, ops::Index, sync::Arc};

/// The first write to a page after a clone copies it, so `PAGE` is small where elements own memory.
#[derive(Clone)]
pub struct CowVec<T, const PAGE: usize> {
    pages: VecDeque<Arc<[T; PAGE]>>,
    /// Elements keep their numbers when earlier ones are popped.
    start: usize,
    end: usize,
}

impl<T, const PAGE: usize> Default for CowVec<T, PAGE> {
    fn default() -> Self {
        Self { pages: VecDeque::new(), start: 0, end: 0 }
    }
}

impl<T: Clone + Default, const PAGE: usize> CowVec<T, PAGE> {
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn numbers(&self) -> std::ops::Range<usize> {
        self.start..self.end
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.numbers().map(|number| &self[number])
    }

    pub fn get_mut(&mut self, number: usize) -> &mut T {
        &mut Arc::make_mut(&mut self.pages[number / PAGE - self.start / PAGE])[number % PAGE]
    }

    /// Gives the new element's number.
    pub fn push(&mut self, value: T) -> usize {
        let number = self.end;
        if number / PAGE - self.start / PAGE == self.pages.len() {
            self.pages.push_back(Arc::new(std::array::from_fn(|_| T::default())));
        }
        self.end += 1;
        *self.get_mut(number) = value;
        number
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = self.numbers().next_back()?;
        let value = std::mem::take(self.get_mut(last));
        self.end = last;
        self.pages.truncate(last / PAGE - self.start / PAGE + 1);
        Some(value)
    }

    pub fn drop_first(&mut self) {
        assert!(!self.is_empty());
        self.start += 1;
        if self.start.is_multiple_of(PAGE) {
            self.pages.pop_front();
        }
    }

    /// Not counting what the elements own.
    pub fn memory(&self) -> usize {
        self.pages.len() * size_of::<[T; PAGE]>()
    }
}

impl<T, const PAGE: usize> Index<usize> for CowVec<T, PAGE> {
    type Output = T;

    #[inline]
    fn index(&self, number: usize) -> &T {
        &self.pages[number / PAGE - self.start / PAGE][number % PAGE]
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn a_clone_never_sees_later_changes(steps in vec((0..6u8, any::<u16>()), 0..200)) {
            let (mut live, mut model) = (CowVec::<u16, 4>::default(), VecDeque::new());
            let mut views = Vec::new();
            for (step, value) in steps {
                match step {
                    0 => prop_assert_eq!(live.pop(), model.pop_back()),
                    1 if model.pop_front().is_some() => live.drop_first(),
                    2 if !model.is_empty() => {
                        let nth = usize::from(value) % model.len();
                        model[nth] = value;
                        *live.get_mut(live.numbers().start + nth) = value;
                    }
                    _ => {
                        live.push(value);
                        model.push_back(value);
                    }
                }
                views.push((live.clone(), model.clone()));
            }
            for (view, model) in views {
                prop_assert!(view.iter().eq(&model));
            }
        }
    }
}
