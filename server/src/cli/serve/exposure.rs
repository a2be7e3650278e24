//! What a node must have before other machines may reach it.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, ensure};

use crate::settings::Settings;

pub fn resolve(flag: &str, addr: &str) -> anyhow::Result<Vec<SocketAddr>> {
    Ok(addr
        .to_socket_addrs()
        .with_context(|| format!("{flag} {addr} is not a HOST:PORT"))?
        .collect())
}

pub fn is_exposed(flag: &str, addr: &str) -> anyhow::Result<bool> {
    Ok(!resolve(flag, addr)?.iter().all(|addr| addr.ip().is_loopback()))
}

/// For a node that listens beyond loopback. A peer may do anything, so no client may pass for one.
pub fn check_secrets(listen: &str, settings: &Settings, has_peers: bool) -> anyhow::Result<()> {
    let Settings { password, peer_secret, .. } = settings;
    ensure!(
        password.is_some(),
        "other machines can reach {listen}, so it needs a password: set --password-file or ROOSTDB_PASSWORD"
    );
    ensure!(
        !has_peers || (peer_secret.is_some() && peer_secret != password),
        "other machines can reach {listen}, so the peers need a secret that differs from the \
         password: set --peer-secret-file or ROOSTDB_PEER_SECRET"
    );
    Ok(())
}

pub fn check_http(addr: &str, token: Option<&String>, settings: &Settings) -> anyhow::Result<()> {
    ensure!(
        token.is_some() || !is_exposed("--http", addr)?,
        "other machines can reach {addr}, so its metrics need a token: set --http-token-file or \
         ROOSTDB_HTTP_TOKEN"
    );
    ensure!(
        token.is_none()
            || ![&settings.password, &settings.peer_secret].map(Option::as_ref).contains(&token),
        "the HTTP token travels unencrypted, so it must differ from the password and the peer secret"
    );
    Ok(())
}
