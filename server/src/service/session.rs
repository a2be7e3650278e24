//! A connection's own state, and the commands about it.

use std::{net::SocketAddr, sync::atomic::Ordering::Relaxed};

use roostdb_protocol::{
    Code, Error,
    command::{self, Command, Consistency, Dialect, help},
    resp::{Replies, Version},
};
use subtle::ConstantTimeEq;

use super::Service;

pub struct Session {
    id: u64,
    name: Option<Vec<u8>>,
    /// The address that the client reached this node at.
    pub(super) reached: SocketAddr,
    pub dialect: Dialect,
    pub consistency: Consistency,
    pub is_trusted: bool,
    in_multi: bool,
}

/// What becomes of the connection after a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    GoOn,
    Close,
    BecomePeer,
}

fn no_transactions() -> Error {
    Code::Err.because(
        "MULTI is not supported, and nothing up to EXEC is done: send a plain pipeline instead (in \
         redis-py, pipeline(transaction=False))",
    )
}

impl Session {
    pub fn version(&self) -> Version {
        if self.dialect == Dialect::Resp2 { Version::Resp2 } else { Version::Resp3 }
    }

    /// Whether the command may run now.
    pub fn admit(&mut self, command: &Command<'_>) -> Result<(), Error> {
        use command::Session::{Auth, EndMulti, Hello, Peer, Quit};
        match command {
            Command::Session(Quit) => Ok(()),
            _ if self.in_multi => {
                self.in_multi = *command != Command::Session(EndMulti);
                Err(no_transactions())
            }
            Command::Session(Auth(_) | Hello { password: Some(_), .. } | Peer) => Ok(()),
            _ if self.is_trusted => Ok(()),
            _ => Err(Code::NoAuth.because("Authentication required: send AUTH and the password")),
        }
    }
}

impl Service {
    pub fn open_session(&self, reached: SocketAddr) -> Session {
        Session {
            id: self.sessions.fetch_add(1, Relaxed) + 1,
            name: None,
            reached,
            dialect: Dialect::default(),
            consistency: Consistency::default(),
            is_trusted: self.cluster.settings.password.is_none(),
            in_multi: false,
        }
    }

    pub async fn session_command(
        &self,
        session: &mut Session,
        command: &command::Session<'_>,
        out: &mut Replies,
    ) -> Result<Next, Error> {
        use command::Session::*;
        match *command {
            Ping(None) => out.status("PONG"),
            Ping(Some(message)) | Echo(message) => out.bulk(message),
            Hello { dialect, password, name } => {
                password.map(|password| self.log_in(session, password)).transpose()?;
                session.dialect = dialect.unwrap_or(session.dialect);
                session.name = name.map(<[u8]>::to_vec).or(session.name.take());
                out.version = session.version();
                self.greet(session, out);
            }
            Auth(password) => {
                self.log_in(session, password)?;
                out.ok();
            }
            Quit => {
                out.ok();
                return Ok(Next::Close);
            }
            Peer => {
                out.ok();
                return Ok(Next::BecomePeer);
            }
            Info(ref sections) => out.bulk(self.info(session, sections)),
            // A line each, as in Redis: telnet and redis-cli both show that well.
            Help(topic) if session.dialect != Dialect::Text => out.lines(&help::help(topic)?),
            Help(topic) => out.bulk(help::help(topic)?),
            Commands(ref listing) => help::describe(listing, out),
            ClientId => out.integer(session.id),
            ClientName => match &session.name {
                Some(name) => out.bulk(name),
                None => out.null(),
            },
            SetClientName(name) => {
                session.name = Some(name.to_vec());
                out.ok();
            }
            Consistency(Some(level)) => {
                session.consistency = level;
                out.ok();
            }
            Consistency(None) => out.bulk(format!("{:?}", session.consistency).to_uppercase()),
            Cluster(ref asked) => self.describe(session, asked, out).await?,
            Accepted => out.ok(),
            Multi => {
                session.in_multi = true;
                return Err(no_transactions());
            }
            EndMulti => return Err(Code::Err.because("there is no MULTI to end")),
        }
        Ok(Next::GoOn)
    }

    fn log_in(&self, session: &mut Session, given: &[u8]) -> Result<(), Error> {
        let Some(password) = &self.cluster.settings.password else {
            return Err(Code::Err.because("this node has no password: connect without one"));
        };
        if !bool::from(password.as_bytes().ct_eq(given)) {
            crate::meters::WRONG_PASSWORDS.add_one();
            return Err(
                Code::WrongPass.because("invalid password: give the one the node was started with")
            );
        }
        session.is_trusted = true;
        Ok(())
    }

    fn greet(&self, session: &Session, out: &mut Replies) {
        if session.dialect == Dialect::Text {
            return out.status("OK. Replies are now laid out for people. HELP lists the commands.");
        }
        out.map(7);
        for word in ["server", "roostdb", "version", env!("CARGO_PKG_VERSION"), "proto"] {
            out.bulk(word);
        }
        out.integer(if session.dialect == Dialect::Resp2 { 2 } else { 3 });
        out.bulk("id");
        out.integer(session.id);
        // Any node answers anything, so a plain client may take it for a standalone server.
        for word in ["mode", "standalone", "role", "master", "modules"] {
            out.bulk(word);
        }
        out.array(0);
    }
}
