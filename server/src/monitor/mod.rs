//! `--http`: whether the process lives, whether it should get traffic, and its metrics.
//!
//! It starts before the node does, so that a long load is not taken for a hang. The probes are open
//! to all, as an orchestrator holds no secret. The metrics take a token of their own, because this
//! is plain HTTP and must never carry the clients' password.

mod metrics;

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode,
    header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use roostdb_protocol::command::Consistency;
use subtle::ConstantTimeEq;
use tokio::{task::AbortHandle, time::timeout};

use crate::{cluster::Cluster, env::Listener, layout::ShardId, net, service::Service};

/// Past this the oldest connection is closed, so that idle ones cannot keep a probe out.
const MAX_CONNECTIONS: usize = 128;
/// Prometheus gives up on a scrape after as long.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Monitor {
    token: Option<String>,
    service: OnceLock<Arc<Service>>,
    is_stopping: AtomicBool,
}

impl Monitor {
    pub fn new(token: Option<String>) -> Arc<Self> {
        Arc::new(Self { token, service: OnceLock::new(), is_stopping: false.into() })
    }

    pub fn note_loaded(&self, service: Arc<Service>) {
        self.service.get_or_init(|| service);
    }

    pub fn note_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Never ends. Each connection gets one answer.
    pub async fn serve(self: Arc<Self>, listener: Box<dyn Listener>) {
        let mut open = VecDeque::<AbortHandle>::new();
        loop {
            let (socket, _) = net::accept(&*listener).await;
            let monitor = self.clone();
            let connection = tokio::spawn(async move {
                let answer = |request| async {
                    let request: Request<_> = request;
                    Ok::<_, Infallible>(monitor.answer(request.map(drop)).await)
                };
                let mut http = http1::Builder::new();
                http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
                timeout(DEADLINE, http.serve_connection(TokioIo::new(socket), service_fn(answer)))
                    .await
            });
            open.retain(|connection| !connection.is_finished());
            open.push_back(connection.abort_handle());
            open.drain(..open.len().saturating_sub(MAX_CONNECTIONS)).for_each(|old| old.abort());
        }
    }

    async fn answer(&self, request: Request<()>) -> Response<String> {
        let with = |mut response: Response<String>, name, value| {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
            response
        };
        let say = |status: StatusCode, line: &str| {
            let mut response = Response::new(format!("{line}\n"));
            *response.status_mut() = status;
            with(response, CONTENT_TYPE, "text/plain")
        };
        match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                with(say(StatusCode::METHOD_NOT_ALLOWED, "use GET"), ALLOW, "GET, HEAD")
            }
            "/livez" => say(StatusCode::OK, "ok"),
            "/readyz" => match self.obstacle().await {
                None => say(StatusCode::OK, "ok"),
                Some(cause) => say(StatusCode::SERVICE_UNAVAILABLE, &cause),
            },
            "/metrics" if !self.admits(&request) => {
                let cure = "send the node's --http-token as `Authorization: Bearer TOKEN`";
                with(say(StatusCode::UNAUTHORIZED, cure), WWW_AUTHENTICATE, "Bearer")
            }
            "/metrics" => {
                let text = metrics::report(self.service.get().cloned()).await;
                with(Response::new(text), CONTENT_TYPE, OPEN_METRICS)
            }
            _ => say(StatusCode::NOT_FOUND, "this port has /livez, /readyz and /metrics"),
        }
    }

    fn admits(&self, request: &Request<()>) -> bool {
        let given = request.headers().get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let is_given = |token| format!("Bearer {token}").as_bytes().ct_eq(given).into();
        self.token.as_ref().is_none_or(is_given)
    }

    /// Why the node should get no traffic, if it should not.
    async fn obstacle(&self) -> Option<String> {
        let Some(service) = self.service.get() else { return Some("loading".into()) };
        if self.is_stopping.load(Relaxed) {
            return Some("stopping".into());
        }
        let shards = unready_shards(&service.cluster).await;
        let shards: Vec<String> = shards.iter().map(ShardId::to_string).collect();
        (!shards.is_empty())
            .then(|| format!("no quorum, or behind, in shards {}", shards.join(", ")))
    }
}

/// The shards whose replicas on this node could not serve a strong read now.
async fn unready_shards(cluster: &Cluster) -> Vec<ShardId> {
    let view = cluster.view(Consistency::Strong);
    let hosted = || view.map.replicas().map(|replica| replica.id());
    view.prepare(|| hosted().collect()).await;
    hosted().filter(|&shard| view.here(shard).is_none()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loading_node_lives_and_is_not_ready() {
        let monitor = Monitor::new(None);
        let get = |path| monitor.answer(Request::get(path).body(()).unwrap());
        assert_eq!(get("/livez").await.status(), StatusCode::OK);
        let ready = get("/readyz").await;
        assert_eq!((ready.status().as_u16(), ready.body().as_str()), (503, "loading\n"));
        assert!(get("/metrics").await.body().contains("\nroostdb_loading 1\n"));
    }
}
