//! The listening side: health, reflection, traces, and the orderly end.

use std::{io, time::Duration};

use futures::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Status,
    codegen::http,
    service::{InterceptorLayer, Routes},
    transport::{self, Server, server::TcpIncoming},
};
use tonic_health::ServingStatus;
use tracing::Span;
use trowel_api::{
    DESCRIPTORS,
    address::{KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT},
    text::printable,
    trace,
    v1::{
        cluster_actuator_server, infrastructure_actuator_server, inventory_server, leftovers_server, providers_server,
        runs_server, worker_actuator_server,
    },
};

use crate::{
    Service,
    intake::{CONNECTION_WINDOW_BYTES, Intake, STREAM_WINDOW_BYTES},
};

/// The empty name stands for the whole server.
const SERVICES: [&str; 8] = [
    "",
    infrastructure_actuator_server::SERVICE_NAME,
    worker_actuator_server::SERVICE_NAME,
    cluster_actuator_server::SERVICE_NAME,
    inventory_server::SERVICE_NAME,
    leftovers_server::SERVICE_NAME,
    providers_server::SERVICE_NAME,
    runs_server::SERVICE_NAME,
];

/// How long the last replies get to reach their callers, once all work has ended.
const LAST_REPLIES_TIME: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_SPAN_NAME: usize = 60;

impl Service {
    /// Serves until `shutdown`. Then it starts no more cloud writes, lets those in flight finish,
    /// and hands each call back with its state.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) -> Result<(), transport::Error> {
        let (reporter, health) = tonic_health::server::health_reporter();
        let report = async |status| {
            for name in SERVICES {
                reporter.set_service_status(name, status).await;
            }
        };
        report(ServingStatus::Serving).await;
        let drained = CancellationToken::new();
        let drain = async {
            shutdown.cancelled().await;
            report(ServingStatus::NotServing).await;
            self.calls.drain().await;
            drained.cancel();
            tokio::time::sleep(LAST_REPLIES_TIME).await;
        };

        let client_auth = self.client_auth.clone();
        let check = move |request: Request<()>| -> Result<Request<()>, Status> {
            if let Some(client_auth) = &client_auth {
                client_auth.check(&request)?;
            }
            Ok(request)
        };
        let router = Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
            // HTTP/2's own limit would queue a call in silence. `maxCalls` refuses it at once.
            .max_concurrent_streams(u32::MAX >> 1)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .trace_fn(span)
            .layer(InterceptorLayer::new(check))
            .layer(Intake::new(self.memory.clone()))
            .add_routes(with_reflection(self.routes.add_service(health)));
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true)).filter_map(accepted);
        let server = async {
            match self.client_auth {
                Some(client_auth) => {
                    router.serve_with_incoming_shutdown(client_auth.secure(connections), drained.cancelled()).await
                }
                None => router.serve_with_incoming_shutdown(connections.map(io::Result::Ok), drained.cancelled()).await,
            }
        };
        tokio::select! {
            result = server => result,
            () = drain => Ok(()),
        }
    }
}

/// An error is most likely a lack of file descriptors, which trying again at once does not mend.
async fn accepted(connection: io::Result<TcpStream>) -> Option<TcpStream> {
    if let Err(error) = &connection {
        tracing::warn!("cannot accept a connection: {error}");
        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
    }
    connection.ok()
}

fn span(request: &http::Request<()>) -> Span {
    let Some(method) = request.uri().path().strip_prefix("/trowel.v1.") else { return Span::none() };
    let span = tracing::trace_span!("rpc", otel.name = %printable(method, MAX_SPAN_NAME), otel.kind = "server");
    trace::join(&span, request.headers());
    span
}

/// Adds both versions of reflection, because older clients know only v1alpha.
fn with_reflection(routes: Routes) -> Routes {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    const BUILT_IN: &str = "the descriptors were checked when they were compiled";
    routes.add_service(builder().build_v1().expect(BUILT_IN)).add_service(builder().build_v1alpha().expect(BUILT_IN))
}
