//! Random histories and queries, held against the brute-force reference.

use rand::rngs::StdRng;
use rand::seq::{IndexedMutRandom, IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::super::limits::TOP_LEVEL;
use super::super::{Budget, Query, Search, Window, hashtags, mentions};
use super::Shard;
use super::reference::{Question, Tweet};

const PIECES: &str = "the the the a a of to rust Rust's RUST ｒｕｓｔ trust rusty don't café cafe CAFÉ cafe\u{301} \
    Straße strasse Łódź lodz İstanbul internationalisation snake_case 42 x² Rust™ ﬁne мой мои Ёж ΟΔΟΣ οδός हिन्दी \
    #rust #Rust ＃ｒｕｓｔ #café #cafe #東京 #42 @ann @Ann @bob_1 ann@bob.org http://a.com/#rust \
    東京 京都 東京都 東 京 タワー ﾀﾜｰ すし を ガス ｶﾞｽ 我爱北京 北京大学 大学生 서울 서울에서 \u{1109}\u{1165}울 \
    กิน ข้าว กินข้าว น้ำ ที่ 🔥 🔥🔥 👍 👍🏽 ❤️ ❤ 👨‍👩‍👧 👨 🇺🇸 🇸🇪 1️⃣ #️⃣ \u{301} \u{200D} \u{FE0F} \u{20E3}";
const GAPS: [&str; 9] = [" ", " ", " ", " ", "", "", ", ", "。", "\n"];

#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    Ascending,
    Jittered,
    Descending,
    Shuffled,
}

const ARRIVALS: [Arrival; 4] =
    [Arrival::Ascending, Arrival::Jittered, Arrival::Descending, Arrival::Shuffled];

#[test]
fn tiny_runs_answer_as_a_scan_does() {
    for seed in 0..12 {
        let mut rng = StdRng::seed_from_u64(seed);
        let texts = random_texts(&mut rng, 700);
        let mut shards = [Shard::tiny(rng.random_range(2..20), rng.random_range(2..=3))];
        check_history(&mut rng, &mut shards, &texts, ARRIVALS[seed as usize % 4], 400);
        assert!(shards[0].index.all.runs.iter().any(|run| run.level == TOP_LEVEL));
    }
}

#[test]
fn several_shards_with_long_lists_answer_as_a_scan_does() {
    for (seed, arrival) in (100..).zip(ARRIVALS) {
        let mut rng = StdRng::seed_from_u64(seed);
        let texts = random_texts(&mut rng, 6_000);
        check_history(&mut rng, &mut [Shard::tiny(40, 8), Shard::default()], &texts, arrival, 150);
    }
}

fn random_texts(rng: &mut StdRng, count: usize) -> Vec<String> {
    let pieces: Vec<&str> = PIECES.split(' ').collect();
    let piece = |rng: &mut StdRng| match rng.random_range(0..8) {
        0 => format!("w{} ", rng.random_range(0..500)),
        _ => format!("{}{}", pieces.choose(rng).unwrap(), GAPS.choose(rng).unwrap()),
    };
    (0..count).map(|_| (0..rng.random_range(0..10)).map(|_| piece(rng)).collect()).collect()
}

fn random_ids(rng: &mut StdRng, count: usize, arrival: Arrival) -> Vec<u64> {
    let mut ids = vec![0, u64::MAX];
    let width = rng.random_range(0..36);
    ids.extend((2..count as u64).map(|nth| (nth << width) + rng.random_range(0..1 << width)));
    ids.sort_unstable();
    match arrival {
        Arrival::Ascending => {}
        Arrival::Jittered => ids.chunks_mut(37).for_each(|chunk| chunk.shuffle(rng)),
        Arrival::Descending => ids.reverse(),
        Arrival::Shuffled => ids.shuffle(rng),
    }
    ids
}

/// Adds `texts` among deletes and restarts. Each search is begun, paused at every chance while
/// more tweets arrive, and must answer for the moment it began.
pub fn check_history(
    rng: &mut StdRng,
    shards: &mut [Shard],
    texts: &[String],
    arrival: Arrival,
    searches: usize,
) {
    let describe = |(id, text): (u64, &String)| {
        let (tags, names): (Vec<&str>, Vec<&str>) =
            (hashtags(text).collect(), mentions(text).collect());
        Tweet::new(
            id,
            ["ann", "Ann", "bob", "李雷", "a\"b"][id as usize % 7 % 5],
            text,
            &tags,
            &names,
        )
    };
    let tweets: Vec<Tweet> =
        random_ids(rng, texts.len(), arrival).into_iter().zip(texts).map(describe).collect();
    let count = shards.len();
    let home = |tweet: &Tweet| tweet.id.count_ones() as usize % count;
    let mut is_live = Vec::new();
    let add = |shards: &mut [Shard], is_live: &mut Vec<bool>| {
        if let Some(tweet) = tweets.get(is_live.len()) {
            shards[home(tweet)].add(tweet.id, &tweet.author, &tweet.text);
            is_live.push(true);
        }
    };
    let (mut with_matches, mut pauses) = (0, 0);
    for round in 1..=searches {
        while is_live.len() < round * tweets.len() / searches {
            add(shards, &mut is_live);
        }
        for _ in 0..(tweets.len() / searches).div_ceil(6) {
            let victim = rng.random_range(0..is_live.len());
            is_live[victim] = false;
            shards[home(&tweets[victim])].delete(tweets[victim].id);
        }
        if rng.random_ratio(1, 100) {
            shards.choose_mut(rng).unwrap().restart();
        }
        if rng.random_ratio(1, 60) {
            shards.choose_mut(rng).unwrap().purge();
        }

        let question = Question::random(rng, &tweets[..is_live.len()]);
        let window = random_window(rng, &tweets);
        let live = tweets.iter().zip(&is_live).filter(|(_, live)| **live).map(|(tweet, _)| tweet);
        let expected =
            page_of(live.filter(|tweet| question.matches(tweet)).map(|tweet| tweet.id), window);
        with_matches += usize::from(!expected.is_empty());
        let at_once =
            page_of(shards.iter().flat_map(|shard| shard.search(&question.typed, window)), window);
        assert_eq!(at_once, expected, "{:?} in {window:?}, {arrival:?}", question.typed);

        let query = Query::parse(&question.typed).unwrap();
        let mut budget = Budget { step: rng.random_range(1..2_000), ..Budget::default() };
        let mut search = Search::new(&query, window);
        let expected = shards[0].search(&question.typed, window);
        let resumed = loop {
            match search.step(&shards[0].index, &shards[0], &mut budget).unwrap() {
                Some(ids) => break ids,
                None if is_live.len() < (round + 3) * tweets.len() / searches => {
                    add(shards, &mut is_live)
                }
                None => {}
            }
            pauses += 1;
        };
        assert_eq!(resumed, expected, "{:?} in {window:?}, {arrival:?}, resumed", question.typed);
        assert!(resumed.len() <= window.count && resumed.is_sorted_by(|a, b| a > b));
    }
    assert!(
        with_matches > searches / 3 && pauses > searches,
        "{with_matches} with matches, {pauses} pauses"
    );
}

fn random_window(rng: &mut StdRng, tweets: &[Tweet]) -> Window {
    let mut bound = |open: u64| match rng.random_range(0..4) {
        0 => tweets.choose(rng).unwrap().id.wrapping_add_signed(rng.random_range(-1..=1)),
        _ => open,
    };
    let (lowest, highest) = (bound(0), bound(u64::MAX));
    Window {
        lowest,
        highest,
        count: *[1, 2, 5, 20, 20, 1000].choose(rng).unwrap(),
        oldest: rng.random_ratio(1, 3),
    }
}

fn page_of(ids: impl Iterator<Item = u64>, window: Window) -> Vec<u64> {
    let mut ids: Vec<u64> =
        ids.filter(|id| (window.lowest..=window.highest).contains(id)).collect();
    ids.sort_unstable();
    let surplus = ids.len().saturating_sub(window.count);
    ids.into_iter().skip(if window.oldest { 0 } else { surplus }).take(window.count).rev().collect()
}
