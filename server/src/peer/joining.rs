//! How a new node gets its place in the layout: from any node that has one, its sponsor. The
//! sponsor first knocks at the newcomer's address, since one that no peer can reach would be given
//! replicas all the same.

use std::{io, time::Duration};

use roostdb_protocol::{Code, Error};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{
    Doorman,
    handshake::{self, ACCEPTED, Hello, KNOCK, Purpose, Refusal, knock, receive, send},
};
use crate::{
    env::{Env, Socket},
    layout::{Applicant, Identity, Layout},
};

/// The sponsor reads the layout and amends it, and each may wait for an election.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub founding: Layout,
    pub layout: Layout,
}

/// A refusal comes from the handshake, and an error from the deployment.
type Verdict = Result<Result<Welcome, Error>, Refusal>;

pub enum JoinError {
    /// Asking again may help.
    Unanswered(String),
    /// The sponsor got no answer at the address that this node gave.
    Unreached(String),
    Refused(String),
}

pub async fn ask_to_join(
    env: &Env,
    secret: String,
    applicant: Applicant,
) -> Result<Welcome, JoinError> {
    let asking = async {
        let (mut socket, mut inbound) = knock(env, &applicant.reached).await?;
        send(&mut socket, &Hello { secret, purpose: Purpose::Join(applicant) }).await?;
        receive::<Verdict>(&mut socket, &mut inbound).await
    };
    match timeout(DEADLINE, asking).await.map_err(io::Error::from).flatten() {
        Ok(Ok(Ok(welcome))) => Ok(welcome),
        Ok(Ok(Err(error))) if error.code == Code::Err => Err(JoinError::Refused(error.message)),
        Ok(Ok(Err(error))) if error.code == Code::NotFound => {
            Err(JoinError::Unreached(error.message))
        }
        Ok(Ok(Err(error))) => Err(JoinError::Unanswered(error.to_string())),
        Ok(Err(refusal)) => Err(JoinError::Refused(refusal.cause)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(JoinError::Refused(error.to_string()))
        }
        Err(error) => Err(JoinError::Unanswered(error.to_string())),
    }
}

/// All that a node does for a caller until it has joined.
pub async fn answer_knock(mut socket: Socket, identity: Identity) -> io::Result<()> {
    let answering = async {
        let mut first = [0; KNOCK.len()];
        socket.read_exact(&mut first).await?;
        if first == *KNOCK {
            socket.write_all(ACCEPTED).await?;
            send(&mut socket, &identity).await?;
        }
        Ok(())
    };
    timeout(handshake::DEADLINE, answering).await?
}

impl Doorman {
    pub(super) async fn reach(&self, applicant: &Applicant) -> Result<(), Error> {
        let (Applicant { addr, identity, .. }, mut has_answered) = (applicant, false);
        let knocking = async {
            let (mut socket, mut inbound) = knock(&self.env, addr).await?;
            has_answered = true;
            receive::<Identity>(&mut socket, &mut inbound).await
        };
        let knocked =
            match timeout(handshake::DEADLINE, knocking).await.map_err(io::Error::from).flatten() {
                Ok(found) if found == *identity => Ok(()),
                Err(error) if !has_answered => Err(error.to_string()),
                _ => Err("another node answers there".to_owned()),
            };
        knocked.map_err(|error| {
            Code::NotFound.because(format!(
                "it cannot be reached at {addr}: {error}. Open the way there, or say where peers \
                 reach it with --advertise HOST:PORT"
            ))
        })
    }

    pub(super) async fn welcome(
        &self,
        socket: &mut Socket,
        layout: Result<Layout, Error>,
    ) -> io::Result<()> {
        let welcome = layout.map(|layout| Welcome { founding: self.founding.clone(), layout });
        timeout(DEADLINE, send(socket, &Verdict::Ok(welcome))).await?
    }
}
