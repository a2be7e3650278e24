//! Numbers of any width in a byte string, least significant bit first.
//!
//! Every access moves eight bytes, so a string ends with `PADDING` spare ones.

pub const PADDING: usize = 8;
/// The bits that one access yields wherever it starts.
pub const WINDOW: usize = 56;

/// The bits from `bit` on: `WINDOW` of them or more, and all 64 from the start of a byte.
#[inline(always)]
pub fn load(bytes: &[u8], bit: usize) -> u64 {
    let mut word = [0; 8];
    word.copy_from_slice(&bytes[bit / 8..bit / 8 + 8]);
    u64::from_le_bytes(word) >> (bit % 8)
}

#[inline(always)]
pub fn load_window(bytes: &[u8], bit: usize) -> u64 {
    load(bytes, bit) & ((1 << WINDOW) - 1)
}

#[inline(always)]
pub fn load_u32(bytes: &[u8], index: usize) -> usize {
    let mut word = [0; 4];
    word.copy_from_slice(&bytes[4 * index..4 * index + 4]);
    u32::from_le_bytes(word) as usize
}

/// The bits needed to write `value`.
#[inline(always)]
pub fn width_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

const EACH_BYTE: u64 = u64::MAX / 0xFF;

/// A word with its set bits counted, for processors that have no instruction to do it.
#[derive(Clone, Copy)]
pub struct Counted {
    word: u64,
    /// Each byte counts the set bits in it and below it.
    totals: u64,
}

impl Counted {
    #[inline(always)]
    pub fn new(word: u64) -> Counted {
        let pairs = word - (word >> 1 & (EACH_BYTE * 0x55));
        let nibbles = (pairs & (EACH_BYTE * 0x33)) + (pairs >> 2 & (EACH_BYTE * 0x33));
        Counted {
            word,
            totals: ((nibbles + (nibbles >> 4)) & (EACH_BYTE * 0x0F)).wrapping_mul(EACH_BYTE),
        }
    }

    #[inline(always)]
    pub fn ones(self) -> usize {
        (self.totals >> 56) as usize
    }

    /// The position of the set bit that has `rank` below it, which is less than `ones`.
    #[inline(always)]
    pub fn select(self, rank: usize) -> usize {
        let beyond = (self.totals + EACH_BYTE * (0x7F - rank as u64)) & (EACH_BYTE * 0x80);
        let shift = beyond.trailing_zeros() as usize - 7;
        let (byte, below) = ((self.word >> shift) as u8, (self.totals << 8 >> shift) as u8);
        shift + usize::from(SELECT_IN_BYTE[usize::from(byte)][(rank - usize::from(below)) % 8])
    }
}

static SELECT_IN_BYTE: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let (byte, bit) = (cell / 8, cell % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1usize << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        cell += 1;
    }
    table
};

/// Appends numbers at a place in a string, zeroing up to `PADDING` bytes after them.
#[derive(Clone, Copy)]
pub struct BitWriter {
    byte: usize,
    held: u64,
    held_bits: u32,
}

impl BitWriter {
    pub fn at(byte: usize) -> BitWriter {
        BitWriter { byte, held: 0, held_bits: 0 }
    }

    /// `value` fits in `width` bits, which are at most `WINDOW`.
    #[inline(always)]
    pub fn push(&mut self, bytes: &mut [u8], value: u64, width: u32) {
        self.held |= value << self.held_bits;
        bytes[self.byte..self.byte + 8].copy_from_slice(&self.held.to_le_bytes());
        let bits = self.held_bits + width;
        self.byte += bits as usize / 8;
        self.held >>= bits & !7;
        self.held_bits = bits % 8;
    }
}

/// Writes `value`, below 2^49, at `at` as one set bit that gives its length and then seven bits a
/// byte, which reads back without a branch. Returns where it ends.
#[inline(always)]
pub fn put_varint(bytes: &mut [u8], at: usize, value: u64) -> usize {
    let len = width_of(value | 1).div_ceil(7);
    bytes[at..at + 8].copy_from_slice(&((value << 1 | 1) << (len - 1)).to_le_bytes());
    at + len as usize
}

/// The number at `at`, and where it ends.
#[inline(always)]
pub fn get_varint(bytes: &[u8], at: usize) -> (u64, usize) {
    let word = load(bytes, 8 * at);
    let len = (word | 1 << 6).trailing_zeros() + 1;
    ((word & ((1 << (8 * len)) - 1)) >> len, at + len as usize)
}

/// The first of `range` for which `is_before` is false.
#[inline(always)]
pub fn partition_point(range: std::ops::Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (range.start, range.end);
    while low < high {
        let middle = low + (high - low) / 2;
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
