//! What a series of commands remembers. It is kept here rather than on the node, so that it lasts
//! when the connection does not.

use std::time::Duration;

use roostdb_client::{Bytes, Client, Code, Options, Reply, Result};
use roostdb_protocol::{
    command::{self, Command, Session as Setting},
    limits::RequestLimits,
    resp::{Request, Requests},
};

/// A person would rather hear of a failure than wait.
const RETRIES: u32 = 2;
/// `CLUSTER VERIFY` hashes every replica before it answers.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Session {
    addr: String,
    options: Options,
    client: Client,
    in_refused_multi: bool,
}

impl Session {
    pub fn new(addr: &str, options: Options) -> Self {
        let options =
            Options { retries: RETRIES, deadline: PATIENCE, silence: PATIENCE, ..options };
        let client = Client::for_node(addr, options.clone());
        Self { addr: addr.to_owned(), options, client, in_refused_multi: false }
    }

    pub async fn ping(&self) -> Result<()> {
        self.client.ping().await
    }

    pub async fn run(&mut self, words: &[Vec<u8>]) -> Result<Reply> {
        let mut requests = Requests::default();
        Request::new(words).write_to(requests.buffer());
        requests.parse(RequestLimits::TRUSTED, 1)?;
        let setting = match requests.iter().flatten().next().map(command::parse) {
            Some(Ok((_, Command::Session(setting)))) => Some(setting),
            Some(Err(misused)) if is_setting(words) => return Err(misused.into()),
            _ => None,
        };
        if self.in_refused_multi || setting == Some(Setting::Multi) {
            self.in_refused_multi = setting != Some(Setting::EndMulti);
            let cause = "there are no transactions: nothing from MULTI to EXEC or DISCARD is run";
            return Err(Code::Err.because(cause).into());
        }
        match setting {
            Some(Setting::Auth(password)) => self.log_in(password).await?,
            Some(Setting::Hello { password, .. }) => {
                if let Some(password) = password {
                    self.log_in(password).await?;
                }
                return self.client.command(&words[..1]).await;
            }
            Some(Setting::Consistency(Some(consistency))) => {
                self.options.consistency = consistency;
                self.client = self.client.with_consistency(consistency);
                self.ping().await?;
            }
            Some(Setting::Quit) => self.ping().await?,
            _ => return self.client.command(words).await,
        }
        Reply::new(Bytes::from_static(b"+OK\r\n"))
    }

    /// A wrong password leaves the session as it was.
    async fn log_in(&mut self, password: &[u8]) -> Result<()> {
        let password = Some(String::from_utf8_lossy(password).into_owned());
        let trial = Self::new(&self.addr, Options { password, ..self.options.clone() });
        trial.ping().await?;
        *self = trial;
        Ok(())
    }
}

pub fn is_farewell(words: &[Vec<u8>]) -> bool {
    words.len() == 1 && is_among(&words[0], &["QUIT", "EXIT"])
}

fn is_setting(words: &[Vec<u8>]) -> bool {
    is_among(&words[0], &["AUTH", "HELLO", "CONSISTENCY"])
}

fn is_among(word: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
}
