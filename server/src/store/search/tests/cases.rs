//! The rules of search, one example at a time.

use std::collections::HashMap;

use rand::prelude::*;

use super::super::keys::{Analyzer, hash_of};
use super::super::limits::{MAX_QUERY_BYTES, MAX_QUERY_TERMS, MAX_QUERY_WORDS, STEP_WORK};
use super::super::*;
use super::Shard;

/// Checks that `query` finds every text of `found` and none of `missed`, in the buffer and in a run.
#[track_caller]
fn check(query: &str, found: &[&str], missed: &[&str]) {
    let mut shard = Shard::default();
    for (id, text) in (0..).zip(found.iter().chain(missed)) {
        shard.add(id, "ann lee", text);
    }
    let expected: Vec<u64> = (0..found.len() as u64).rev().collect();
    assert_eq!(shard.search(query, Window::newest(100)), expected, "{query}");
    shard.restart();
    assert_eq!(shard.search(query, Window::newest(100)), expected, "{query}, sealed");
}

#[test]
fn words_ignore_case_width_and_punctuation() {
    check(
        "rust",
        &["Rust", "#rust", "Rust's", "ＲＵＳＴ!", "Rust™", "@rust", "𝐫𝐮𝐬𝐭"],
        &["trust", "rusty", "rust_lang", ""],
    );
    check("STRASSE", &["Straße"], &["strase"]);
    check("οδος", &["ΟΔΟΣ"], &["οδός"]);
    check("don't", &["Don’t go", "don t"], &["dont", "t don", "don is t"]);
}

#[test]
fn a_latin_word_without_accents_finds_the_accented() {
    check("cafe", &["cafe", "CAFÉ", "cafe\u{301}"], &["cafés"]);
    check("café", &["Café", "cafe\u{301}"], &["cafe", "cafè"]);
    check("\"lodz viet istanbul\"", &["Łódź Việt İstanbul"], &[]);
    check("мои", &["МОИ"], &["мой"]);
}

#[test]
fn tags_fold_but_keep_their_accents() {
    check(
        "＃rust",
        &["#Rust", "a #RUST.", "#Ｒｕｓｔ"],
        &["rust", "#rustlang", "a#rust", "x.com/#rust"],
    );
    check("#café,", &["#café", "#cafe\u{301}"], &["#cafe"]);
    check("#cafe", &["#cafe"], &["#café"]);
    check("#16", &[], &["#16"]);
    let mut shard = Shard::default();
    shard.add(1, "ann", "#Rust");
    for (tag, expected) in
        [("rust", &[1][..]), ("#RUST", &[1]), ("＃rust", &[1]), ("rust OR go", &[])]
    {
        let found = shard.index.search(
            &Query::tag(tag).unwrap(),
            Window::newest(5),
            &shard,
            &mut Budget::default(),
        );
        assert_eq!(found.unwrap(), expected);
    }
}

#[test]
fn chinese_japanese_korean_and_thai_match_as_substrings() {
    check("北京", &["我爱北京天安门", "北京大学"], &["东北，京城", "京北", "北 京"]);
    check("大学生", &["北京大学生活"], &["大学的学生"]);
    check("猫", &["我的猫很可爱", "子猫です"], &["狗"]);
    check("タワー", &["東京タワーに行く", "ﾀﾜｰ"], &["タワシ", "たわー"]);
    check("ガス", &["ｶﾞｽ代", "カ\u{3099}ス"], &["カス"]);
    check("iphoneを", &["新しいiPhoneを買った"], &["iPhoneが", "iPhonesを"]);
    check("「東京 タワー」", &["東京タワー", "東京、タワー"], &["タワー東京"]);
    check("東京\u{3000}寿司", &["寿司を東京で"], &["東京"]);
    check("서울", &["서울에서 만나요"], &["서 울"]);
    check("ข้าว", &["กินข้าวกัน"], &["ขาว"]);
}

#[test]
fn an_emoji_is_a_word() {
    check("🔥", &["hot🔥🔥", "🔥"], &["hot"]);
    check("❤️", &["❤", "i❤️u"], &["💙"]);
    check("👍", &["👍", "👍🏽"], &["👎🏽"]);
    check("👍🏽", &["👍🏽"], &["👍", "👍🏿"]);
    check("👩", &["👩"], &["👨‍👩‍👧"]);
    check("🇸🇪", &["🇺🇸🇸🇪"], &["🇺🇸🇪🇸"]);
    check("#️⃣ 1️⃣", &["1️⃣#️⃣go"], &["1 #️⃣", "1️⃣*️⃣"]);
}

#[test]
fn operators() {
    check("a b OR c", &["a b", "c a"], &["a", "c", "b c"]);
    check("a or b", &["b or a"], &["a b"]);
    check("a -b -\"c d\" -#e", &["a", "a d c e"], &["a b", "a c d", "a #e"]);
    check("a b OR -c", &["a", "a b c"], &["a c"]);
    check("“a a b”", &["a a a b", "A, a; b"], &["a b a", "a a c b"]);
    check("rock & roll - live", &["live rock and roll"], &["rock"]);
    check("@Bob:", &["hi @bob", "＠BOB"], &["bob", "@bobby", "ann@bob.org"]);
    check("FROM:\"ann lee\"", &["", "hi"], &[]);
    check("from:\"Ann Lee\" OR from:ann", &[], &["ann lee"]);
}

#[test]
fn bad_queries_name_their_cause() {
    let many = |piece: &str, count: usize| piece.repeat(count);
    for (query, cause, is_limit) in [
        (String::new(), "empty", false),
        (" ?! \"\" # @ -".into(), "only punctuation", false),
        ("\"a b".into(), "quote is left open", false),
        ("a “b".into(), "quote is left open", false),
        ("-a -b".into(), "negation alone", false),
        ("a OR -b".into(), "negation alone", false),
        ("OR a".into(), "each side", false),
        ("a OR".into(), "each side", false),
        ("a OR OR b".into(), "each side", false),
        ("from: ann".into(), "names no user", false),
        (many("a", MAX_QUERY_BYTES + 1), "1024 bytes", true),
        (many("a ", MAX_QUERY_TERMS + 1), "32 terms", true),
        (many("字", MAX_QUERY_WORDS + 1), "128 words", true),
    ] {
        let error = Query::parse(&query).unwrap_err();
        assert!(error.to_string().contains(cause), "{query}: {error}");
        assert_eq!(matches!(error, QueryError::TooLarge { .. }), is_limit, "{query}");
    }
    assert!(Query::tag("#").is_err());
    check(&many("字", MAX_QUERY_WORDS), &[&many("字", 200)], &[&many("字", MAX_QUERY_WORDS - 1)]);
    check(&many("a ", MAX_QUERY_TERMS), &["a"], &["b"]);
}

#[test]
fn hashtags_and_mentions_in_context() {
    let text = "#a &#39; #b#c (#d) https://x.social/p/#e?#f #g a.org:80/#h and/or/#i #j://k #️⃣";
    assert_eq!(hashtags(text).collect::<Vec<_>>(), ["a", "d", "g", "i"]);
    let text = "RT@a art@b @c/list @d/ @é @a_name_of_more_than_twenty.";
    assert_eq!(mentions(text).collect::<Vec<_>>(), ["a", "d", "a_name_of_more_than_twenty"]);
}

#[test]
fn words_with_the_same_key_stay_apart() {
    let (mut analyzer, mut seen) = (Analyzer::default(), HashMap::new());
    let collision = (0..).map(|nth| format!("w{nth}")).find_map(|word| {
        let mut key = 0;
        analyzer.phrase(&word, |probe| key = probe.key);
        seen.insert(key, word.clone()).map(|twin| (twin, word))
    });
    let (a, b) = collision.unwrap();
    check(&a, &[&a], &[&b]);
    check(&format!("x -{a}"), &[&format!("x {b}")], &[&format!("x {a}")]);
}

#[test]
fn spelt_words_that_share_a_hash_stay_apart_without_their_tweets_being_read() {
    struct Unreadable;
    impl Tweets for Unreadable {
        fn get(&self, id: u64) -> Option<(&str, &str)> {
            panic!("tweet {id} was read")
        }
        fn has(&self, id: u64) -> bool {
            !id.is_multiple_of(5)
        }
    }
    let (mut analyzer, mut seen, mut rng) =
        (Analyzer::default(), HashMap::new(), StdRng::seed_from_u64(1));
    let twins = std::iter::repeat(()).find_map(|()| {
        let len = rng.random_range(1..=12);
        let word: String = (0..len).map(|_| rng.random_range('a'..='z')).collect();
        let mut hash = 0;
        analyzer.phrase(&word, |probe| hash = hash_of(probe.key));
        seen.insert(hash, word.clone()).filter(|twin| *twin != word).map(|twin| [twin, word])
    });
    let (twins, mut shard) = (twins.unwrap(), Shard::tiny(4, 2));
    (0..99).for_each(|id| shard.add(id, "ann", &format!("{0} #x{0:.11}", twins[id as usize % 2])));
    for (odd, word) in (0..).zip(&twins) {
        let expected = Vec::from_iter((0..99).rev().filter(|id| id % 2 == odd && id % 5 != 0));
        for typed in [word.clone(), format!("#x{word:.11}"), format!("{word} {word} OR other")] {
            let (query, budget) = (Query::parse(&typed).unwrap(), &mut Budget::default());
            let found = shard.index.search(&query, Window::newest(99), &Unreadable, budget);
            assert_eq!(found.unwrap(), expected, "{typed}");
        }
    }
    let letters = "abcdefghijklmn";
    for len in 1..letters.len() {
        let (word, near) = (&letters[..len], |last| format!("{}{last}", &letters[..len - 1]));
        let others = [&letters[..len + 1], &near('z'), &near('1'), &near('_')];
        check(word, &[word], &others);
        check(&format!("#{word}"), &[&format!("#{word}")], &[word, &format!("#{}", near('z'))]);
    }
}

#[test]
fn a_tweet_that_moves_away_and_comes_back_outlasts_a_purge() {
    let mut shard = Shard::tiny(3, 2);
    (0..10).for_each(|id| shard.add(id, "ann", "#tag"));
    (2..6).for_each(|id| shard.delete(id));
    shard.index.revive(4);
    shard.add(4, "ann", "#tag");
    shard.restart();
    shard.purge();
    for query in ["tag", "#tag"] {
        assert_eq!(shard.search(query, Window::newest(99)), [9, 8, 7, 6, 4, 1, 0]);
    }
}

#[test]
fn a_purge_takes_a_tweet_out_of_every_run_that_has_it() {
    let mut shard = Shard::tiny(3, 8);
    (0..10).for_each(|id| shard.add(id, "ann", "#tag"));
    shard.delete(1);
    shard.index.revive(1);
    shard.add(1, "ann", "#tag");
    shard.delete(1);
    shard.purge();
    assert!(shard.index.stacks().iter().all(|stack| stack.runs.iter().all(|run| !run.has(1))));
}

#[test]
fn a_long_stretch_of_deleted_tweets_is_passed_in_steps() {
    let mut shard = large_shard();
    shard.tweets.retain(|id, _| !(5..39_995).contains(id));
    let query = Query::parse("a").unwrap();
    let first =
        Search::new(&query, Window::newest(7)).step(&shard.index, &shard, &mut Budget::default());
    assert_eq!(first, Ok(None));
    assert_eq!(
        shard.search("a", Window::newest(7)),
        [39_999, 39_998, 39_997, 39_996, 39_995, 4, 3]
    );
}

#[test]
fn the_lists_of_spilled_runs_are_wanted_before_they_are_read() {
    let mut shard = Shard::tiny(2, 2);
    (0..200).for_each(|id| shard.add(id, "ann", if id % 50 == 0 { "#rare" } else { "#usual" }));
    while let Some(run) = shard.index.spillable() {
        shard.index.replace(&run, run.postings().to_vec().into());
    }
    for typed in ["rare", "#rare", "rare from:ann"] {
        let query = Query::parse(typed).unwrap();
        let (mut search, mut runs) = (Search::new(&query, Window::newest(20)), 0);
        let found = loop {
            match search.step(&shard.index, &shard, &mut Budget::default()).unwrap() {
                Some(ids) => break ids,
                None => {
                    let Some(Wanted::Lists(lists)) = search.wanted() else { panic!("a pause") };
                    lists.page_in();
                    runs += lists.runs.len();
                }
            }
        };
        let spilled =
            shard.index.stack_for(&query).runs.iter().filter(|run| run.is_spilled).count();
        assert!(spilled > 5 && runs == spilled && found == [150, 100, 50, 0], "{typed}: {runs}");
    }
}

#[test]
fn the_longest_texts_are_searched_to_their_ends() {
    for filler in [
        "a",
        "a ",
        "/#a",
        "a.co/#a",
        "@a ",
        "\u{301}\u{323}",
        "\u{FDFA}",
        "👨\u{200D}",
        "ก",
        "1\u{FE0F}",
    ] {
        let text = filler.repeat(65_000 / filler.len()) + " needle #tag";
        check("needle #tag -\"a a b\"", &[&text], &[]);
    }
}

#[test]
fn a_tweet_added_twice_is_found_once() {
    let mut shard = Shard::tiny(2, 2);
    for id in (0..20).chain(0..20) {
        shard.add(id, "ann", "again");
    }
    assert_eq!(shard.search("again", Window::newest(100)), (0..20).rev().collect::<Vec<u64>>());
    assert_eq!(shard.search("again", Window::newest(0)), [0u64; 0]);
}

/// 40,000 tweets, of which 5,000 in a row have the word `burst`, and one in 40 is by `bob`.
fn large_shard() -> Shard {
    let mut shard = Shard::default();
    for id in 0..40_000 {
        let text = if (9_000..14_000).contains(&id) { "a burst" } else { "a b" };
        shard.add(id, if id % 40 == 0 { "bob" } else { "ann" }, text);
    }
    shard
}

#[test]
fn a_page_costs_little_and_a_fruitless_scan_pauses_and_ends() {
    let shard = large_shard();
    let cheap = Query::parse("a").unwrap();
    for oldest in [false, true] {
        let window = Window { oldest, ..Window::newest(20) };
        assert_eq!(
            shard.index.search(&cheap, window, &shard, &mut Budget::new(50_000)).unwrap().len(),
            20
        );
    }

    let fruitless = Query::parse("a -a").unwrap();
    let (mut search, mut budget) =
        (Search::new(&fruitless, Window::newest(20)), Budget::new(20 * STEP_WORK));
    let outcome = loop {
        let before = budget.left;
        let outcome = search.step(&shard.index, &shard, &mut budget);
        assert!(before - budget.left < STEP_WORK * 3 / 2);
        if outcome != Ok(None) {
            break outcome;
        }
    };
    assert_eq!(outcome, Err(OverBudget));
    assert_eq!(shard.search("a -a", Window::newest(20)), [0u64; 0]);
}

#[test]
fn a_burst_is_paged_from_either_end() {
    let shard = large_shard();
    for oldest in [false, true] {
        let found = shard.search(
            "burst a OR b OR c a a a a a a a a a a a a",
            Window { oldest, ..Window::newest(6_000) },
        );
        assert_eq!(found, (9_000..14_000).rev().collect::<Vec<u64>>());
        let found = shard.search("burst from:bob", Window { oldest, ..Window::newest(1_000) });
        assert_eq!(found, (9_000..14_000).rev().filter(|id| id % 40 == 0).collect::<Vec<u64>>());
    }
}

#[test]
fn a_frozen_index_leaves_out_later_tweets() {
    let mut shard = Shard::tiny(3, 2);
    (0..10).for_each(|id| shard.add(id, "ann", "word"));
    let frozen = shard.index.freeze();
    (10..50).for_each(|id| shard.add(id, "ann", "word"));
    let mut saved = Vec::new();
    std::thread::scope(|scope| scope.spawn(|| frozen.write(&mut saved)).join().unwrap()).unwrap();
    shard.index = Index::read(&mut saved.as_slice()).unwrap();
    assert_eq!(shard.search("word", Window::newest(3)), [9, 8, 7]);
}

fn sample_snapshot() -> Vec<u8> {
    let mut shard = Shard::tiny(6, 2);
    (0..20).for_each(|id| {
        shard.add(id << 22, "ann", &format!("Café {id} #tag @bob 東京 ข้าว 👍🏽 extraordinary"))
    });
    shard.saved()
}

#[test]
fn a_damaged_snapshot_never_panics_the_reader() {
    let saved = sample_snapshot();
    for at in 0..saved.len() {
        assert!(Index::read(&mut &saved[..at]).is_err());
        for flip in [0x01, 0x80, 0xFF] {
            let mut damaged = saved.clone();
            damaged[at] ^= flip;
            let outcome = Index::read(&mut damaged.as_slice());
            assert!(outcome.is_err() || !(1..8).contains(&at), "a wild count of runs is refused");
        }
    }
}

/// A failure here means that saved indexes no longer fit the code: raise `ANALYSIS_VERSION`.
#[test]
fn the_version_pins_the_format_and_the_unicode_tables() {
    assert_eq!(
        (ANALYSIS_VERSION, xxhash_rust::xxh3::xxh3_64(&sample_snapshot())),
        (2, 0x4330E6CE3A96D620)
    );
    let tables = (
        caseless::UNICODE_VERSION.0,
        unicode_normalization::UNICODE_VERSION.0,
        unicode_properties::UNICODE_VERSION.0,
        unicode_script::UNICODE_VERSION.0,
    );
    assert_eq!(tables, (16, 18, 18, 18));
}
