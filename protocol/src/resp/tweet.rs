//! A tweet in a reply: `[id, author, time, text, extras]`.

use serde::{Deserialize, Serialize};

use super::Replies;
use crate::Id;

/// Borrowed from wherever the tweet is kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TweetRef<'a> {
    pub id: Id,
    pub author: &'a str,
    /// Unix milliseconds.
    pub time_ms: u64,
    /// UTF-8.
    #[serde(with = "serde_bytes")]
    pub text: &'a [u8],
    /// Empty if it has none.
    #[serde(with = "serde_bytes")]
    pub meta: &'a [u8],
    pub talk: Option<Box<Talk<'a>>>,
}

/// A tweet's part in a conversation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Talk<'a> {
    pub reply_to: Option<Id>,
    pub reply_to_user: Option<&'a str>,
    pub quote_of: Option<Id>,
    pub repost_of: Option<Id>,
    pub likes: u64,
    pub reposts: u64,
    pub replies: u64,
    /// By the viewer.
    pub liked: bool,
    pub reposted: bool,
}

impl TweetRef<'_> {
    #[inline]
    pub fn reply_to(&self) -> Option<Id> {
        self.talk.as_ref()?.reply_to
    }

    #[inline]
    pub fn repost_of(&self) -> Option<Id> {
        self.talk.as_ref()?.repost_of
    }

    /// About as many bytes as it takes in a reply.
    pub fn size(&self) -> usize {
        128 + self.author.len() + self.text.len() + self.meta.len()
    }
}

impl Replies {
    /// A repost's `original` is sent inside it, as null if there is none.
    #[inline]
    pub fn tweet(&mut self, tweet: &TweetRef<'_>, original: Option<&TweetRef<'_>>) {
        self.array(5);
        self.id(tweet.id);
        self.bulk(tweet.author);
        self.time(tweet.time_ms);
        self.bulk(tweet.text);
        match &tweet.talk {
            None if tweet.meta.is_empty() => self.map(0),
            None => self.extras(tweet.meta, &Talk::default(), None),
            Some(talk) => self.extras(tweet.meta, talk, original),
        }
    }

    fn extras(&mut self, meta: &[u8], talk: &Talk<'_>, original: Option<&TweetRef<'_>>) {
        // The map's length is one digit in RESP3 and may be two in RESP2, so it is counted first.
        let ids = [talk.reply_to, talk.quote_of, talk.repost_of].iter().flatten().count();
        let counts =
            [talk.likes, talk.reposts, talk.replies, talk.liked.into(), talk.reposted.into()];
        let texts = usize::from(!meta.is_empty()) + usize::from(talk.reply_to_user.is_some());
        self.map(ids + texts + counts.iter().filter(|&&count| count > 0).count());
        if !meta.is_empty() {
            self.bulk("meta");
            self.bulk(meta);
        }
        if let Some(id) = talk.reply_to {
            self.bulk("reply_to");
            self.id(id);
        }
        if let Some(user) = talk.reply_to_user {
            self.bulk("reply_to_user");
            self.bulk(user);
        }
        if let Some(id) = talk.quote_of {
            self.bulk("quote_of");
            self.id(id);
        }
        if talk.repost_of.is_some() {
            self.bulk("repost_of");
            match original {
                Some(original) => self.tweet(original, None),
                None => self.null(),
            }
        }
        for (name, count) in
            ["likes", "reposts", "replies", "liked", "reposted"].into_iter().zip(counts)
        {
            if count > 0 {
                self.bulk(name);
                self.integer(count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::Version;

    #[test]
    fn extras_are_a_map_only_in_resp3() {
        let tweet =
            TweetRef { id: Id(7), author: "al", time_ms: 12, text: b"hi", meta: b"m", talk: None };
        for (version, extras) in [(Version::Resp2, "*2"), (Version::Resp3, "%1")] {
            let mut replies = Replies::new(version);
            replies.tweet(&tweet, None);
            let expected = format!("*5|$1|7|$2|al|:12|$2|hi|{extras}|$4|meta|$1|m|");
            assert_eq!(replies.bytes, expected.replace('|', "\r\n").as_bytes());
        }
    }
}
