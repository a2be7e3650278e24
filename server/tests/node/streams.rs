//! Seeded runs of every stream command, compared with the model at each step.

use rand::prelude::*;

use crate::common::{
    Conn, Deployment, Node, Reply,
    model::{Bounds, Model},
};

const USERS: usize = 12;
/// Lists overflow, are evicted and miss events all the time.
const CRAMPED: [&str; 5] = ["--stream-cap", "6", "--warm-readers", "5", "--tiny-thresholds"];

pub struct Run {
    rng: StdRng,
    pub model: Model,
    posts: usize,
}

impl Run {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), model: Model::default(), posts: 0 }
    }

    fn user(&mut self) -> String {
        format!("u{}", self.rng.random_range(0..USERS))
    }

    /// Often an ID in use, or one next to it.
    fn id(&mut self) -> u64 {
        match self.model.tweets.keys().choose(&mut self.rng) {
            Some(id) if self.rng.random_bool(0.7) => id.saturating_sub(self.rng.random_range(0..2)),
            _ => self.rng.random_range(0..300),
        }
    }

    /// Each step writes through one connection and reads at once through another.
    pub fn steps(&mut self, conns: &mut [Conn], steps: usize) {
        for _ in 0..steps {
            let writer = self.rng.random_range(0..conns.len());
            self.write(&mut conns[writer]);
            for _ in 0..2 {
                let reader = self.rng.random_range(0..conns.len());
                self.read(&mut conns[reader]);
            }
        }
    }

    fn write(&mut self, conn: &mut Conn) {
        let (user, target, id) = (self.user(), self.user(), self.id());
        let count = |changed: bool| Reply::Int(changed.into());
        match self.rng.random_range(0..20) {
            0..6 => {
                // A burst overruns the feed.
                let burst = if self.rng.random_bool(0.05) { 20 } else { 1 };
                let texts: Vec<_> =
                    (self.posts..self.posts + burst).map(|nth| format!("post {nth}")).collect();
                self.posts += burst;
                let posts: Vec<_> = texts.iter().map(|text| ["TWEET.POST", &user, text]).collect();
                for (reply, text) in conn.pipeline(&posts).iter().zip(texts.clone()) {
                    assert!(
                        self.model.user_stream(&user).first() < Some(&reply.id())
                            || self.was_put(&user)
                    );
                    assert!(!self.model.deleted.contains(&reply.id()));
                    assert_eq!(self.model.tweets.insert(reply.id(), (user.clone(), text)), None);
                }
            }
            6..11 => {
                let (reply, new) =
                    (conn.ask(&format!("TWEET.PUT {id} {user} put")), (user, "put".to_owned()));
                match self.model.tweets.get(&id) {
                    Some(old) if *old != new => assert_eq!(reply.code(), "CONFLICT"),
                    None if !self.model.deleted.contains(&id) => {
                        assert_eq!((reply, self.model.tweets.insert(id, new)), (count(true), None));
                    }
                    _ => assert_eq!(reply, count(false)),
                }
            }
            11..15 => {
                assert_eq!(conn.ask(&format!("TWEET.DEL {id}")), count(self.model.delete(id)))
            }
            15..18 => {
                let reply = conn.ask(&format!("USER.FOLLOW {user} {target} {target}"));
                assert_eq!(reply, count(self.model.follow(&user, &target)));
            }
            _ => {
                let reply = conn.ask(&format!("USER.UNFOLLOW {user} {target}"));
                assert_eq!(reply, count(self.model.unfollow(&user, &target)));
            }
        }
    }

    /// Whether the user's highest ID is one that the allocator did not give them.
    fn was_put(&self, user: &str) -> bool {
        self.model.user_stream(user).first().is_some_and(|id| self.model.tweets[id].1 == "put")
    }

    fn read(&mut self, conn: &mut Conn) {
        let user = self.user();
        let (name, stream) = match self.rng.random_bool(0.8) {
            true => ("FRIENDS", self.model.friend_stream(&user)),
            false => ("USER", self.model.user_stream(&user)),
        };
        let bounds = Bounds {
            count: *[1, 2, 3, 5, 20, 90].choose(&mut self.rng).unwrap(),
            before: self.rng.random_bool(0.3).then(|| self.id()),
            since: self.rng.random_bool(0.3).then(|| self.id()),
            oldest: self.rng.random(),
        };
        let ids = if self.rng.random_bool(0.3) { "IDS" } else { "" };
        let asked = format!("STREAM.{name} {user} {} {ids}", bounds.options());
        self.model.check_page(&conn.ask(&asked), &bounds.cut(&stream), &asked);
    }

    pub fn check_everyone(&self, conn: &mut Conn) {
        (0..USERS).for_each(|user| self.model.check_user(conn, &format!("u{user}")));
    }
}

#[test]
fn streams_equal_the_model_on_one_node_and_after_a_kill() {
    let roomy: &[&str] = &["--stream-cap", "200", "--shards", "1"];
    for (seed, flags) in
        [(1, &CRAMPED[..]), (2, &[&CRAMPED[..], &["--shards", "3"]].concat()), (3, roomy)]
    {
        let (mut node, mut run) = (Node::start(flags), Run::new(seed));
        for _ in 0..3 {
            run.steps(&mut [node.connect(), node.connect()], 250);
            run.check_everyone(&mut node.connect());
            assert!(node.connect().info("warm_readers") > 0);
            node.restart();
            run.check_everyone(&mut node.connect());
        }
    }
}

fn run_on(seed: u64, mut deployment: Deployment) {
    let (mut run, mut conns) =
        (Run::new(seed), Vec::from_iter(deployment.nodes.iter().map(Node::connect)));
    run.steps(&mut conns, 400);
    conns.iter_mut().for_each(|conn| run.check_everyone(conn));
    deployment.verify();
}

/// A busy test machine must not bring on an election, as these runs expect no error.
const CALM: [&str; 2] = ["--heartbeat-ms", "150"];

#[test]
fn streams_equal_the_model_on_three_nodes() {
    run_on(4, Deployment::start(1, 3, 4, &[&CRAMPED[..], &CALM].concat()));
}

#[test]
fn streams_equal_the_model_on_more_nodes_than_replicas() {
    run_on(5, Deployment::start(1, 5, 5, &CALM));
}

#[test]
fn streams_equal_the_model_on_two_clusters() {
    run_on(6, Deployment::start(2, 3, 2, &[&CRAMPED[..], &CALM].concat()));
}

#[test]
fn an_evicted_reader_misses_nothing() {
    let node = Node::start(&["--warm-readers", "1"]);
    let mut conn = node.connect();
    for line in ["USER.FOLLOW r a", "TWEET.PUT 1 a x", "STREAM.FRIENDS r", "STREAM.FRIENDS other"] {
        conn.ask(line);
    }
    assert_eq!(conn.ask("STREAM.INFO r").field("friends_len").int(), 0);
    for line in ["TWEET.PUT 2 a x", "STREAM.FRIENDS r", "TWEET.PUT 3 a x"] {
        conn.ask(line);
    }
    assert_eq!(conn.ask("STREAM.FRIENDS r").ids(), [3, 2, 1]);
    assert_eq!(conn.ask("STREAM.INFO r").field("friends_len").int(), 3);
}

#[test]
fn a_list_starts_shallow_and_deepens_for_a_reader_who_pages_on() {
    let node = Node::start(&["--stream-cap", "300"]);
    let mut conn = node.connect();
    conn.pipeline(&Vec::from_iter(
        (1..=500).map(|id| ["TWEET.PUT".into(), id.to_string(), "a".into(), "x".into()]),
    ));
    let mut lengths = Vec::new();
    for top in (20..=500).rev().step_by(20) {
        let before = if top == 500 { String::new() } else { format!("BEFORE {}", top + 1) };
        assert_eq!(
            conn.ask(&format!("STREAM.FRIENDS a {before}")).ids(),
            Vec::from_iter((top - 19..=top).rev())
        );
        lengths.push(conn.ask("STREAM.INFO a").field("friends_len").int());
    }
    lengths.dedup();
    assert_eq!(lengths, [60, 160, 300]);
}

#[test]
fn a_reader_is_exact_while_a_large_fan_out_is_under_way() {
    let node = Node::start(&[]);
    let mut conn = node.connect();
    let fans = || (0..20_000).map(|fan| format!("f{fan}"));
    conn.pipeline(&Vec::from_iter(fans().map(|fan| ["USER.FOLLOW".into(), fan, "star".into()])));
    conn.pipeline(&Vec::from_iter(fans().map(|fan| ["STREAM.FRIENDS".into(), fan])));
    conn.ask("USER.FOLLOW r b");
    let mut commands = vec![vec!["TWEET.POST", "star", "x"]; 30];
    commands.extend([
        vec!["TWEET.POST", "b", "x"],
        vec!["STREAM.FRIENDS", "r"],
        vec!["STREAM.FRIENDS", "f0", "COUNT", "1"],
    ]);
    let replies = conn.pipeline(&commands);
    assert_eq!(
        (replies[31].ids(), replies[32].ids()),
        (vec![replies[30].id()], vec![replies[29].id()])
    );
}
