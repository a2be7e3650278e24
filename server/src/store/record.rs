//! A tweet as it lies in a segment. Numbers are little-endian.
//!
//! ```text
//! id: 8 | author: 4 | text length and flags: 3 | [time: 6] | [meta length: 3] | [links length: 3]
//! | [links] | text | [meta]
//! ```
//!
//! Without a time of its own, a tweet has that of its ID.

use roostdb_protocol::Id;

use super::{names::NameNo, op::Links};
use crate::codec;

const HEADER_BYTES: usize = 15;
const LENGTH_MASK: u32 = (1 << 17) - 1;
const HAS_TIME: u32 = 1 << 17;
const HAS_META: u32 = 1 << 18;
const HAS_LINKS: u32 = 1 << 19;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub id: Id,
    pub author: NameNo,
    pub time_ms: u64,
    pub text: &'a [u8],
    pub meta: &'a [u8],
    /// Encoded [`Links`], or empty.
    pub links: &'a [u8],
    /// Kept in the index and not in the segment. It spares a quiet tweet a second lookup.
    pub has_reactions: bool,
}

impl<'a> Record<'a> {
    /// With every optional field.
    pub const MAX_HEADER_BYTES: usize = HEADER_BYTES + 12;

    pub fn size(&self) -> usize {
        let optional = |bytes: &[u8]| if bytes.is_empty() { 0 } else { 3 + bytes.len() };
        let time = 6 * usize::from(self.has_time());
        HEADER_BYTES + time + self.text.len() + optional(self.meta) + optional(self.links)
    }

    pub fn links(&self) -> Option<Links<'a>> {
        Some(self.links)
            .filter(|links| !links.is_empty())
            .and_then(|links| codec::decode(links).ok())
    }

    /// The same without the mentions, which come last and are in no reply.
    #[inline]
    pub fn shown_links(&self) -> Option<Links<'a>> {
        let bytes = Some(self.links).filter(|links| !links.is_empty())?;
        let (reply_to, reply_to_user, quote_of, repost_of) = codec::decode(bytes).ok()?;
        Some(Links { reply_to, reply_to_user, quote_of, repost_of, mentions: Vec::new() })
    }

    fn has_time(&self) -> bool {
        self.time_ms != self.id.parts().time_ms
    }

    /// `out` has [`Self::size`] bytes.
    pub fn write(&self, mut out: &mut [u8]) {
        let mut put = |bytes: &[u8]| {
            out.split_off_mut(..bytes.len()).expect("the size was asked").copy_from_slice(bytes);
        };
        let (has_time, has_meta) = (self.has_time(), !self.meta.is_empty());
        let has_links = !self.links.is_empty();
        let flags = HAS_TIME * u32::from(has_time)
            + HAS_META * u32::from(has_meta)
            + HAS_LINKS * u32::from(has_links);
        put(&self.id.0.to_le_bytes());
        put(&self.author.0.to_le_bytes());
        put(&(self.text.len() as u32 | flags).to_le_bytes()[..3]);
        if has_time {
            put(&self.time_ms.to_le_bytes()[..6]);
        }
        if has_meta {
            put(&(self.meta.len() as u32).to_le_bytes()[..3]);
        }
        if has_links {
            put(&(self.links.len() as u32).to_le_bytes()[..3]);
            put(self.links);
        }
        put(self.text);
        put(self.meta);
    }

    /// The author of the record that `bytes` start with.
    #[inline]
    pub fn author(bytes: &[u8]) -> Option<NameNo> {
        Some(NameNo(number::<4>(&mut bytes.get(8..)?)? as u32))
    }

    /// Takes a record off the front of `bytes`, unless they end too soon.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let id = Id(number::<8>(bytes)?);
        let author = NameNo(number::<4>(bytes)? as u32);
        let flags = number::<3>(bytes)? as u32;
        let time_ms = if flags & HAS_TIME != 0 { number::<6>(bytes)? } else { id.parts().time_ms };
        let meta_len = if flags & HAS_META != 0 { number::<3>(bytes)? } else { 0 };
        let links_len = if flags & HAS_LINKS != 0 { number::<3>(bytes)? } else { 0 };
        let links = bytes.split_off(..links_len as usize)?;
        let text = bytes.split_off(..(flags & LENGTH_MASK) as usize)?;
        let meta = bytes.split_off(..meta_len as usize)?;
        Some(Self { id, author, time_ms, text, meta, links, has_reactions: false })
    }
}

#[inline]
fn number<const BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let mut all = [0; 8];
    all[..BYTES].copy_from_slice(bytes.split_off(..BYTES)?);
    Some(u64::from_le_bytes(all))
}
