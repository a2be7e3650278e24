//! What an ID turns out to stand for.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found<T> {
    Live(T),
    Deleted,
    /// Never stored here, or not yet.
    Unknown,
}

impl<T> Found<T> {
    #[inline]
    pub fn map<U>(self, live: impl FnOnce(T) -> U) -> Found<U> {
        match self {
            Self::Live(tweet) => Found::Live(live(tweet)),
            Self::Deleted => Found::Deleted,
            Self::Unknown => Found::Unknown,
        }
    }

    pub fn as_ref(&self) -> Found<&T> {
        match self {
            Self::Live(tweet) => Found::Live(tweet),
            Self::Deleted => Found::Deleted,
            Self::Unknown => Found::Unknown,
        }
    }

    pub fn live(self) -> Option<T> {
        if let Self::Live(tweet) = self { Some(tweet) } else { None }
    }
}
