//! Every command, described once. Parsing, routing, `HELP`, `COMMAND`, the client and the
//! reference all derive from these rows.

use super::{
    Access, Command, Group, Home, Ids, Order, Read, Roll, Session, Shape, Side, Spec, Stream, Tie,
    Write, args::Args, parse,
};
use crate::limits::MAX_TEXT_BYTES;

macro_rules! commands {
    ($($group:ident {$(
        $row:ident $name:literal $usage:expr, $access:ident $home:ident $reply:ident,
        $summary:literal,
        $parse:expr;
    )*})*) => {
        $($(
            #[doc = $summary]
            pub static $row: Spec = Spec {
                name: $name,
                usage: $usage,
                summary: $summary,
                group: Group::$group,
                access: Access::$access,
                home: Home::$home,
                reply: Shape::$reply,
                parse: $parse,
            };
        )*)*
        pub static TABLE: &[&Spec] = &[$($(&$row),*),*];
    };
}

macro_rules! paged {
    ($first:literal) => {
        concat!(
            $first,
            " [COUNT n] [BEFORE id] [SINCE id | AFTER id] [IDS] [NOREPLIES] [NOREPOSTS] [AS viewer]"
        )
    };
}

macro_rules! rolled {
    ($first:literal) => {
        concat!($first, " [CURSOR c] [COUNT n] [AS viewer]")
    };
}

commands! {
    Tweets {
        TWEET_POST "TWEET.POST" "author text [META bytes] [KEY key] [ASYNC] [REPLY id] [QUOTE id] [MENTION user]...", Write Name Plain,
        "Posts a tweet and gives its ID. The same author and KEY within 24 hours gives the first ID \
         and no second tweet, or CONFLICT if the content differs. ASYNC answers once the post is \
         safe, just before it can be read.",
        parse::post;

        TWEET_PUT "TWEET.PUT" "id author text [TIME ms] [META bytes] [REPLY id] [QUOTE id] [MENTION user]... [REPOSTOF id] [KIND kind]", Write Tweet Plain,
        "Stores a tweet under your own ID. Gives 1, or 0 if the same content is there or the ID was \
         deleted, or CONFLICT if other content has it. TIME defaults to now. An ID dated in the \
         future is refused unless ID.NEXT gave it. KIND says how to read that date: as twitter (the \
         default), discord, instagram or mastodon. The tweets it links to may arrive later, or never.",
        parse::put;

        TWEET_GET "TWEET.GET" "id [AS viewer]", Read Tweet Tweet,
        "Gives a tweet, or null.",
        |args| Ok(Command::Read(Read::Tweet { id: args.id()?, viewer: parse::viewer(args)? }));

        TWEET_MGET "TWEET.MGET" "id... [AS viewer]", Read EachTweet Tweets,
        "Gives a tweet or null for each ID.",
        parse::tweets;

        TWEET_THREAD "TWEET.THREAD" "id [AS viewer]", Read Tweet Tweets,
        "Gives a tweet's ancestors, the root first. It passes over deleted ones.",
        |args| Ok(Command::Read(Read::Thread { id: args.id()?, viewer: parse::viewer(args)? }));

        TWEET_DEL "TWEET.DEL" "id", Write Tweet Plain,
        "Deletes a tweet. Gives 1, or 0 if there was none; either way no PUT brings the ID back.",
        |args| Ok(Command::Write(Write::DeleteTweet(args.id()?)));
    }

    Reactions {
        TWEET_REPOST "TWEET.REPOST" "user id", Write Name Plain,
        "Reposts a tweet. Gives the repost's own ID, the same one on a repeat.",
        |args| Ok(Command::Write(Write::Repost { user: args.user()?, id: args.id()?, adds: true }));

        TWEET_UNREPOST "TWEET.UNREPOST" "user id", Write Name Plain,
        "Deletes a user's repost of a tweet. Gives 1, or 0 if there was none.",
        |args| Ok(Command::Write(Write::Repost { user: args.user()?, id: args.id()?, adds: false }));

        TWEET_LIKE "TWEET.LIKE" "id user", Write Tweet Plain,
        "Likes a tweet. Gives 1, or 0 if the user liked it already.",
        |args| Ok(Command::Write(Write::Like { id: args.id()?, user: args.user()?, adds: true }));

        TWEET_UNLIKE "TWEET.UNLIKE" "id user", Write Tweet Plain,
        "Takes a like back. Gives 1, or 0 if there was none.",
        |args| Ok(Command::Write(Write::Like { id: args.id()?, user: args.user()?, adds: false }));

        TWEET_LIKERS "TWEET.LIKERS" rolled!("id"), Read Tweet Roll,
        "Lists who likes a tweet.",
        |args| parse::roll(Roll::Likers(args.id()?), args);

        TWEET_REPOSTERS "TWEET.REPOSTERS" rolled!("id"), Read Tweet Roll,
        "Lists who has reposted a tweet.",
        |args| parse::roll(Roll::Reposters(args.id()?), args);

        USER_LIKES "USER.LIKES" rolled!("user"), Read Name Roll,
        "Lists the IDs of the undeleted tweets that a user likes.",
        |args| parse::roll(Roll::Likes(args.user()?), args);
    }

    Users {
        USER_FOLLOW "USER.FOLLOW" "user target...", Write Name Plain,
        "Follows users. Gives how many edges changed; following oneself changes none.",
        |args| parse::tie(Tie::Follow, true, args);

        USER_UNFOLLOW "USER.UNFOLLOW" "user target...", Write Name Plain,
        "Stops following users. Gives how many edges changed.",
        |args| parse::tie(Tie::Follow, false, args);

        USER_FOLLOWS "USER.FOLLOWS" "user target...", Read Name Plain,
        "Gives 1 for each target that the user follows, and 0 for the others.",
        |args| Ok(Command::Read(Read::Follows { user: args.user()?, targets: args.many(Args::user)? }));

        USER_FOLLOWING "USER.FOLLOWING" rolled!("user"), Read Name Roll,
        "Lists whom a user follows.",
        |args| parse::roll(Roll::Users(args.user()?, Side::Following), args);

        USER_FOLLOWERS "USER.FOLLOWERS" rolled!("user"), Read Name Roll,
        "Lists a user's followers.",
        |args| parse::roll(Roll::Users(args.user()?, Side::Followers), args);

        USER_MUTE "USER.MUTE" "user target...", Write Name Plain,
        "Hides users' tweets, and reposts of them, from a user. Gives how many changed.",
        |args| parse::tie(Tie::Mute, true, args);

        USER_UNMUTE "USER.UNMUTE" "user target...", Write Name Plain,
        "Ends mutes. Gives how many changed.",
        |args| parse::tie(Tie::Mute, false, args);

        USER_MUTED "USER.MUTED" rolled!("user"), Read Name Roll,
        "Lists whom a user has muted.",
        |args| parse::roll(Roll::Users(args.user()?, Side::Muted), args);

        USER_BLOCK "USER.BLOCK" "user target...", Write Name Plain,
        "Hides users from each other, and ends their follows both ways. Following, replying, \
         reposting and liking are then DENIED between them. Gives how many changed.",
        |args| parse::tie(Tie::Block, true, args);

        USER_UNBLOCK "USER.UNBLOCK" "user target...", Write Name Plain,
        "Ends blocks. Gives how many changed; the follows do not come back.",
        |args| parse::tie(Tie::Block, false, args);

        USER_BLOCKED "USER.BLOCKED" rolled!("user"), Read Name Roll,
        "Lists whom a user has blocked.",
        |args| parse::roll(Roll::Users(args.user()?, Side::Blocked), args);

        USER_ERASE "USER.ERASE" "user", Write Name Plain,
        "Removes a user's tweets, reposts, likes, edges, mutes and blocks. It runs in steps: after \
         UNKNOWN, send it again until it gives OK.",
        |args| Ok(Command::Write(Write::Erase(args.user()?)));

        USER_INFO "USER.INFO" "user", Read Name Plain,
        "Counts a user's tweets, following and followers.",
        |args| Ok(Command::Read(Read::UserInfo(args.user()?)));
    }

    Streams {
        STREAM_FRIENDS "STREAM.FRIENDS" paged!("user"), Read Name Tweets,
        "Gives a page of the tweets of a user and of everyone they follow.",
        |args| parse::page(Stream::Friends(args.user()?), args);

        STREAM_USER "STREAM.USER" paged!("user"), Read Name Tweets,
        "Gives a page of a user's own tweets.",
        |args| parse::page(Stream::User(args.user()?), args);

        STREAM_POLL "STREAM.POLL" "user [CURSOR c] [COUNT n] [BLOCK ms] [AS viewer]", Read Name Poll,
        "Gives a new cursor, and the posts and reposts that have joined a friend stream since the \
         last. Each comes exactly once, on any node. Without a cursor it gives one for now. BLOCK \
         waits that long for the first.",
        parse::poll;

        STREAM_MENTIONS "STREAM.MENTIONS" paged!("user"), Read Name Tweets,
        "Gives a page of the tweets that reply to a user, MENTION them or have @user in their text.",
        |args| parse::page(Stream::Mentions(args.user()?), args);

        STREAM_REPLIES "STREAM.REPLIES" paged!("id"), Read Tweet Tweets,
        "Gives a page of a tweet's direct replies, which outlive it.",
        |args| parse::page(Stream::Replies(args.id()?), args);

        STREAM_LIST "STREAM.LIST" paged!("key"), Read Name Tweets,
        "Gives a page of the tweets in a list. It passes over IDs that have no tweet.",
        |args| parse::page(Stream::List(args.key()?), args);

        STREAM_TAG "STREAM.TAG" paged!("tag"), Read Anywhere Tweets,
        "Gives a page of the tweets with a hashtag. The # is optional.",
        |args| parse::page(Stream::Tag(args.utf8("the tag", MAX_TEXT_BYTES)?), args);

        SEARCH "SEARCH" paged!("query"), Read Anywhere Tweets,
        "Gives a page of the tweets that match a query. The query is one argument, of words (all \
         must match), \"a phrase\", a OR b, -word, #tag, @name and from:user.",
        |args| parse::page(Stream::Search(args.utf8("the query", MAX_TEXT_BYTES)?), args);

        STREAM_INFO "STREAM.INFO" "user", Read Name Plain,
        "Gives the cap, and the entries now in a user's two capped lists. The friend list is that \
         of the node that answers; pages run on past both.",
        |args| Ok(Command::Read(Read::StreamInfo(args.user()?)));
    }

    Lists {
        LIST_ADD "LIST.ADD" "key [CAP n] id...", Write Name Plain,
        "Adds to a list: a set of IDs that keeps its highest CAP, 1000 until set. Gives the new length.",
        parse::list_add;

        LIST_GET "LIST.GET" "key [COUNT n] [BEFORE id] [SINCE id | AFTER id]", Read Name Plain,
        "Gives a page of a list's IDs.",
        parse::list_ids;

        LIST_REM "LIST.REM" "key id...", Write Name Plain,
        "Removes IDs from a list. Gives how many were there. A list that empties is deleted, with its CAP.",
        |args| Ok(Command::Write(Write::ListRemove { key: args.key()?, ids: args.many(Args::id)? }));

        LIST_LEN "LIST.LEN" "key", Read Name Plain,
        "Gives a list's length.",
        |args| Ok(Command::Read(Read::ListLen(args.key()?)));
    }

    Strings {
        GET "GET" "key", Read Name Plain,
        "Gives a string, or null.",
        |args| Ok(Command::Read(Read::Get(args.key()?)));

        SET "SET" "key value [NX | XX]", Write Name Plain,
        "Stores a string. With NX only if the key is new, with XX only if it exists; else gives null.",
        parse::set;

        MGET "MGET" "key...", Read EachName Plain,
        "Gives a string or null for each key.",
        |args| Ok(Command::Read(Read::MultiGet(args.many(Args::key)?)));

        DEL "DEL" "key...", Write EachName Plain,
        "Deletes strings and lists. Gives how many there were.",
        |args| Ok(Command::Write(Write::DeleteKeys(args.many(Args::key)?)));

        EXISTS "EXISTS" "key...", Read EachName Plain,
        "Gives how many of the keys exist.",
        |args| Ok(Command::Read(Read::Exists(args.many(Args::key)?)));

        INCR "INCR" "key", Write Name Plain,
        "Adds 1 to a counter and gives the sum. No two callers get the same number.",
        |args| Ok(Command::Write(Write::Increment { key: args.key()?, by: 1 }));

        INCRBY "INCRBY" "key amount", Write Name Plain,
        "Adds an amount to a counter and gives the sum.",
        parse::increment_by;
    }

    Ids {
        ID_NEXT "ID.NEXT" "[kind] [COUNT n]", Read Allocator Plain,
        "Gives a new ID, or with COUNT an array of them. Kinds: twitter (the default; it never \
         clashes with a tweet's), discord, instagram, mastodon, ulid, uuid4, uuid7, objectid.",
        parse::next_ids;

        ID_HASH "ID.HASH" "text", Read Anywhere Plain,
        "Gives the same UUID for the same text. It is of version 5, in the URL namespace.",
        |args| Ok(Command::Ids(Ids::Hash(args.word("the text")?)));

        ID_DECODE "ID.DECODE" "id [kind]", Read Anywhere Plain,
        "Gives an ID's time in Unix milliseconds. Adds its worker and sequence if the kind has them.",
        parse::decode_id;
    }

    History {
        ORDER_FOLLOWERS "ORDER.FOLLOWERS" "user follower...", Write Name Plain,
        "Puts loaded followers in their order, the earliest first. Gives 1, or 0 if they were in it. \
         It passes over names that are not followers, and followers who are not named keep their \
         own order. A cursor that is open may miss or repeat those that move.",
        |args| Ok(Command::Write(Write::Order(Order::Followers(args.user()?, args.many(Args::user)?))));

        ORDER_LIKES "ORDER.LIKES" "user id...", Write Name Plain,
        "The same for the tweets that a user likes.",
        |args| Ok(Command::Write(Write::Order(Order::Likes(args.user()?, args.many(Args::id)?))));

        ORDER_REPOSTERS "ORDER.REPOSTERS" "id user...", Write Tweet Plain,
        "The same for those who have reposted a tweet.",
        |args| Ok(Command::Write(Write::Order(Order::Reposters(args.id()?, args.many(Args::user)?))));
    }

    Connection {
        HELP "HELP" "[command]", Session Anywhere Prose,
        "Lists the commands, or explains one.",
        |args| Ok(Command::Session(Session::Help(args.optional())));

        HELLO "HELLO" "[2 | 3 | TEXT] [AUTH user password] [SETNAME name]", Session Anywhere Plain,
        "Switches to RESP2, RESP3 or replies laid out for people.",
        parse::hello;

        AUTH "AUTH" "[user] password", Session Anywhere Plain,
        "Gives the node's password. The user is ignored.",
        parse::auth;

        CONSISTENCY "CONSISTENCY" "[STRONG | STALE]", Session Anywhere Plain,
        "Sets or shows how this connection reads. STRONG, the default, sees every acknowledged \
         write. With STALE, replicas answer from what they have, even without a quorum.",
        parse::consistency;

        PING "PING" "[message]", Session Anywhere Plain,
        "Gives PONG, or the message.",
        |args| Ok(Command::Session(Session::Ping(args.optional())));

        ECHO "ECHO" "message", Session Anywhere Plain,
        "Gives the message back.",
        |args| Ok(Command::Session(Session::Echo(args.word("the message")?)));

        INFO "INFO" "[section...]", Session Anywhere Prose,
        "Describes this node.",
        |args| Ok(Command::Session(Session::Info(args.rest())));

        CLUSTER "CLUSTER" "subcommand [key]", Session Anywhere Plain,
        "Describes the deployment. SLOTS, INFO and KEYSLOT are as in Redis Cluster. MAP gives each \
         shard's slots, leader and replicas; STATUS this node's replicas; VERIFY a hash of every \
         replica at one log position. BACKUP and CHANGE are for `roostdb backup` and `cluster`.",
        parse::cluster;

        COMMAND "COMMAND" "[COUNT | INFO [name...] | DOCS [name...]]", Session Anywhere Plain,
        "Describes the commands to a Redis client.",
        parse::commands;

        CLIENT "CLIENT" "subcommand [argument...]", Session Anywhere Plain,
        "Names this connection. ID, GETNAME, SETNAME and SETINFO are as in Redis.",
        parse::client;

        SELECT "SELECT" "0", Session Anywhere Plain,
        "Changes nothing: there is one database.",
        parse::select;

        READONLY "READONLY" "", Session Anywhere Plain,
        "Changes nothing: reads stay strong. Stock clients send it unasked.",
        |_| Ok(Command::Session(Session::Accepted));

        READWRITE "READWRITE" "", Session Anywhere Plain,
        "Changes nothing: every connection may write.",
        |_| Ok(Command::Session(Session::Accepted));

        MULTI "MULTI" "", Session Anywhere Plain,
        "Is refused: there are no transactions. So is everything up to EXEC or DISCARD.",
        parse::multi;

        EXEC "EXEC" "", Session Anywhere Plain,
        "Ends a refused MULTI.",
        |_| Ok(Command::Session(Session::EndMulti));

        DISCARD "DISCARD" "", Session Anywhere Plain,
        "Ends a refused MULTI.",
        |_| Ok(Command::Session(Session::EndMulti));

        PEER "PEER" "", Session Anywhere Plain,
        "Starts the handshake between two nodes. It is not for clients.",
        |_| Ok(Command::Session(Session::Peer));

        QUIT "QUIT" "", Session Anywhere Plain,
        "Closes the connection.",
        |_| Ok(Command::Session(Session::Quit));
    }
}
