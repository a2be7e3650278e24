//! Redis Cluster's slots: CRC16 modulo 16384, with `{tags}` honoured.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::Id;

pub const SLOT_COUNT: u16 = 16384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u16);

impl Slot {
    /// The slot of a key or a user.
    pub fn of(name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        Self(crc(tag(name).unwrap_or(name)) % SLOT_COUNT)
    }

    /// The slot of an ID's canonical decimal form, without writing that form: a page needs twenty.
    pub fn of_id(Id(id): Id) -> Self {
        let tables = &*DECIMAL;
        let mut crc = tables.zeros[id.checked_ilog10().unwrap_or(0) as usize];
        let mut rest = id;
        for group in &tables.groups {
            crc ^= group[(rest % 1000) as usize];
            rest /= 1000;
        }
        Self(crc % SLOT_COUNT)
    }
}

fn crc(bytes: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(bytes)
}

fn tag(name: &[u8]) -> Option<&[u8]> {
    let inside = &name[name.iter().position(|&byte| byte == b'{')? + 1..];
    let tag = &inside[..inside.iter().position(|&byte| byte == b'}')?];
    (!tag.is_empty()).then_some(tag)
}

/// This CRC is linear, so a number's is that of as many `0` characters, XOR one term for the
/// values of each group of three digits in its place.
struct DecimalTables {
    zeros: [u16; 20],
    groups: [[u16; 1000]; 7],
}

static DECIMAL: LazyLock<DecimalTables> = LazyLock::new(|| DecimalTables {
    zeros: std::array::from_fn(|more| crc(&[b'0'; 20][..=more])),
    groups: std::array::from_fn(|place| {
        std::array::from_fn(|value| {
            let mut digits = [0; 21];
            digits[..3]
                .copy_from_slice(&[value / 100, value / 10 % 10, value % 10].map(|d| d as u8));
            crc(&digits[..3 * (place + 1)])
        })
    }),
});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn slots_are_those_of_redis_cluster() {
        assert_eq!(Slot::of("123456789"), Slot(0x31C3));
        assert_eq!(Slot::of("foo"), Slot(12182));
        assert_eq!(Slot::of("{foo}.bar{baz}"), Slot::of("foo"));
        assert_eq!(Slot::of("a{{foo}}"), Slot::of("{foo"));
        assert_ne!(Slot::of("a{}{foo}"), Slot::of("foo"));
    }

    proptest! {
        #[test]
        fn an_id_is_in_the_slot_of_its_digits(bits: u64, shift in 0..=64u32) {
            let id = Id(bits.checked_shr(shift).unwrap_or(0));
            prop_assert_eq!(Slot::of_id(id), Slot::of(id.to_string()));
        }
    }
}
