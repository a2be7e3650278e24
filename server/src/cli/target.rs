//! The flags that say which node a subcommand talks to.

use std::{path::PathBuf, sync::Arc};

use anyhow::anyhow;
use roostdb_client::{Client, Code, Error, Options, Tls};

use super::secret;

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
    #[arg(long, global = true, env = "ROOSTDB_PASSWORD_FILE", value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// Uses TLS, and trusts the authorities in this PEM file
    #[arg(long, global = true, env = "ROOSTDB_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

impl Target {
    /// A client of the whole deployment.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let connected = Client::connect_with(&[&self.addr], self.options()?).await;
        connected.map_err(explain)
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        let password = secret::read(self.password.as_deref(), self.password_file.as_deref())?;
        let mut options = Options { password, ..Options::default() };
        if let Some(authorities) = &self.tls_ca {
            options.dialer = Arc::new(Tls::trusting(authorities)?);
        }
        Ok(options)
    }
}

/// Adds the cure, where that is one of these flags.
pub fn explain(error: Error) -> anyhow::Error {
    match (&error, error.code()) {
        (Error::Unreachable { .. }, _) if error.to_string().contains("TLS failed") => {
            anyhow!(
                "{error}. Check that the node uses TLS, and that --addr and --tls-ca fit its certificate"
            )
        }
        (Error::Unreachable { .. }, _) => {
            anyhow!("{error}. Start a node with `roostdb serve`, or name one with --addr HOST:PORT")
        }
        (_, Some(Code::NoAuth | Code::WrongPass)) => {
            anyhow!("{error}. Give the password in ROOSTDB_PASSWORD or with --password-file")
        }
        _ => error.into(),
    }
}
