//! An in-memory, Raft-replicated store for tweets and timelines.
