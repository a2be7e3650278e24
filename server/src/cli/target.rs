//! The flags that say which node a subcommand talks to.

use std::{fs, path::PathBuf};

use anyhow::{Context, anyhow};
use roostdb_client::{Client, Code, Error, Options};

// No `Debug`, so that the password cannot reach a log.
#[derive(Clone, clap::Args)]
pub struct Target {
    /// A node of the deployment
    #[arg(long, global = true, env = "ROOSTDB_ADDR", value_name = "HOST:PORT")]
    #[arg(default_value = "127.0.0.1:7433")]
    pub addr: String,
    /// The nodes' password. Other users of this machine can see a flag, but not the variable
    #[arg(long, global = true, env = "ROOSTDB_PASSWORD", hide_env_values = true)]
    pub password: Option<String>,
    /// A file that holds the password. It overrides --password
    #[arg(long, global = true, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
}

impl Target {
    /// A client of the whole deployment.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let connected = Client::connect_with(&[&self.addr], self.options()?).await;
        connected.map_err(explain)
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        let password = match &self.password_file {
            None => self.password.clone(),
            Some(path) => {
                let text = fs::read_to_string(path)
                    .with_context(|| format!("cannot read the password in {}", path.display()))?;
                Some(text.trim_end_matches(['\r', '\n']).to_owned())
            }
        };
        Ok(Options { password, ..Options::default() })
    }
}

/// Adds the cure, where that is one of these flags.
pub fn explain(error: Error) -> anyhow::Error {
    match (&error, error.code()) {
        (Error::Unreachable { .. }, _) => {
            anyhow!("{error}. Start a node with `roostdb serve`, or name one with --addr HOST:PORT")
        }
        (_, Some(Code::NoAuth | Code::WrongPass)) => {
            anyhow!("{error}. Give the password in ROOSTDB_PASSWORD or with --password-file")
        }
        _ => error.into(),
    }
}
