//! Every command, described once. Parsing, routing, `HELP`, `COMMAND`, the client and the
//! reference all derive from these rows.

use super::{
    Access, Command, Group, Home, Ids, Read, Session, Shape, Side, Spec, Stream, Write, args::Args,
    parse,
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
        concat!($first, " [COUNT n] [BEFORE id] [SINCE id | AFTER id] [IDS]")
    };
}

commands! {
    Tweets {
        TWEET_POST "TWEET.POST" "author text [META bytes] [KEY key] [ASYNC]", Write Name Plain,
        "Posts a tweet and gives its ID. The same author and KEY within 24 hours gives the first ID \
         and no second tweet, or CONFLICT if the content differs. ASYNC answers once the post is \
         safe, just before it can be read.",
        parse::post;

        TWEET_PUT "TWEET.PUT" "id author text [TIME ms] [META bytes]", Write Tweet Plain,
        "Stores a tweet under your own ID. Gives 1, or 0 if the same content is there or the ID was \
         deleted, or CONFLICT if other content has it. TIME defaults to now. An ID dated in the \
         future is refused unless ID.NEXT gave it.",
        parse::put;

        TWEET_GET "TWEET.GET" "id", Read Tweet Tweet,
        "Gives a tweet, or null.",
        |args| Ok(Command::Read(Read::Tweet(args.id()?)));

        TWEET_MGET "TWEET.MGET" "id...", Read EachTweet Tweets,
        "Gives a tweet or null for each ID.",
        |args| Ok(Command::Read(Read::Tweets(args.many(Args::id)?)));

        TWEET_DEL "TWEET.DEL" "id", Write Tweet Plain,
        "Deletes a tweet. Gives 1, or 0 if there was none; either way no PUT brings the ID back.",
        |args| Ok(Command::Write(Write::DeleteTweet(args.id()?)));
    }

    Users {
        USER_FOLLOW "USER.FOLLOW" "user target...", Write Name Plain,
        "Follows users. Gives how many edges changed; following oneself changes none.",
        |args| Ok(Command::Write(Write::Follow { user: args.user()?, targets: args.many(Args::user)? }));

        USER_UNFOLLOW "USER.UNFOLLOW" "user target...", Write Name Plain,
        "Stops following users. Gives how many edges changed.",
        |args| Ok(Command::Write(Write::Unfollow { user: args.user()?, targets: args.many(Args::user)? }));

        USER_FOLLOWS "USER.FOLLOWS" "user target...", Read Name Plain,
        "Gives 1 for each target that the user follows, and 0 for the others.",
        |args| Ok(Command::Read(Read::Follows { user: args.user()?, targets: args.many(Args::user)? }));

        USER_FOLLOWING "USER.FOLLOWING" "user [CURSOR c] [COUNT n]", Read Name Roll,
        "Lists whom a user follows, the latest first. Cursor 0 starts and ends the roll.",
        |args| parse::roll(Side::Following, args);

        USER_FOLLOWERS "USER.FOLLOWERS" "user [CURSOR c] [COUNT n]", Read Name Roll,
        "Lists a user's followers, the latest first. Cursor 0 starts and ends the roll.",
        |args| parse::roll(Side::Followers, args);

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

        LIST_GET "LIST.GET" paged!("key"), Read Name Plain,
        "Gives a page of a list's IDs.",
        |args| Ok(Command::Read(Read::ListIds(args.key()?, parse::page_options(args)?)));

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
         replica at one log position.",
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
        |_| Ok(Command::Session(Session::Multi));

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
