//! Every limit that a client can meet.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Room for a UUID, an e-mail address or a DID.
pub const MAX_USER_BYTES: usize = 255;
pub const MAX_TEXT_BYTES: usize = 64 * KIB;
pub const MAX_META_BYTES: usize = 64 * KIB;
/// The name of a string or a list, and a post's retry key.
pub const MAX_KEY_BYTES: usize = 64 * KIB;
/// A value travels in one log entry, and the shard's other writes queue behind it.
pub const MAX_VALUE_BYTES: usize = 16 * MIB;

/// Besides those in the text.
pub const MAX_MENTIONS: usize = 1000;
/// A read that has passed over this many entries without filling its page gets `LIMIT`.
pub const MAX_SCAN: usize = 200_000;
/// The most ancestors that `TWEET.THREAD` gives.
pub const MAX_THREAD: usize = 10_000;
/// The longest that `STREAM.POLL` waits. It bounds the wait for a client that vanished unheard.
pub const MAX_BLOCK: Duration = Duration::from_secs(300);

pub const DEFAULT_PAGE: usize = 20;
/// The largest `COUNT` of a page or a roll.
pub const MAX_PAGE: usize = 1000;
pub const MAX_ID_BATCH: usize = 10_000;
pub const DEFAULT_LIST_CAP: u32 = 1000;
/// An insert in the middle of a list moves up to half of it: 4 MB at this cap.
pub const MAX_LIST_CAP: u32 = 1_000_000;

/// How long the same author and `KEY` give the first post's ID.
pub const RETRY_KEY_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// How far an ID may be dated ahead of the server's clock: the skew of a well-kept app server.
pub const MAX_CLOCK_SKEW: Duration = Duration::from_secs(1);
/// The end of the year 9999, past which date libraries fail. A larger time is in the wrong unit.
pub const MAX_TIME_MS: u64 = 253_402_300_799_999;

/// The largest page fits: reposts with a full `META`, of tweets with that and a full text.
pub const MAX_REPLY_BYTES: usize = 192 * MIB;
const _: () = assert!(MAX_PAGE * (MAX_TEXT_BYTES + 2 * MAX_META_BYTES + 2048) <= MAX_REPLY_BYTES);

/// Bounds on one request, checked before its bytes are buffered.
#[derive(Debug, Clone, Copy)]
pub struct RequestLimits {
    pub bytes: usize,
    pub arguments: usize,
    pub line_bytes: usize,
}

impl RequestLimits {
    /// A line holds a full text and `META` even when every byte is typed as `\xHH`.
    pub const TRUSTED: Self = Self { bytes: 32 * MIB, arguments: MIB, line_bytes: MIB };
    /// Enough for `HELLO 3 AUTH user password SETNAME name`.
    pub const BEFORE_AUTH: Self = Self { bytes: 16 * KIB, arguments: 64, line_bytes: 16 * KIB };
}
