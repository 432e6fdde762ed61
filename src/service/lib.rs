//! Trowel's gRPC service. It decides and talks to clouds; it stores nothing, and must never name a
//! Kubernetes client.
//!
//! `calls` admits a call and gives it a task. `infrastructure`, `worker` and `cluster` do the work of one.

mod call;
mod calls;
mod cluster;
mod fcm;
mod infrastructure;
mod inventory;
mod observed;
mod outcome;
mod settings;
mod worker;

use std::{sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
pub use settings::Settings;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Response, Status,
    service::Routes,
    transport::{self, Endpoint, Server, server::TcpIncoming},
};
use tonic_health::ServingStatus;
use trowel_api::{
    DESCRIPTORS, MAX_MESSAGE_BYTES,
    client::{Client, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT},
    v1::{
        ListProvidersRequest, ListProvidersResponse,
        cluster_actuator_server::{self, ClusterActuatorServer},
        infrastructure_actuator_server::{self, InfrastructureActuatorServer},
        inventory_server::{self, InventoryServer},
        providers_server::{self, ProvidersServer},
        worker_actuator_server::{self, WorkerActuatorServer},
    },
};
use trowel_cloud::{Transport, aws::Aws, azure::Azure, metal::Metal, openstack::OpenStack};

use crate::{call::Provider, calls::Calls};

/// How long the last replies get to reach their callers, once all work has ended.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Service {
    calls: Arc<Calls>,
    routes: Routes,
}

/// What outlives a call.
struct Shared {
    calls: Arc<Calls>,
    settings: Settings,
    openstack: OpenStack,
    metal: Metal,
    aws: Aws,
    azure: Azure,
}

impl Service {
    pub fn new(settings: Settings, metrics: &mut Registry) -> Self {
        let calls = Arc::new(Calls::new(&settings, metrics));
        let transport = Arc::new(Transport::new(settings.cloud_request_timeout));
        let shared = Arc::new(Shared {
            calls: calls.clone(),
            openstack: OpenStack::new(transport.clone(), settings.max_tokens),
            aws: Aws::new(transport.clone(), settings.aws.clone(), settings.max_tokens),
            azure: Azure::new(transport.clone(), settings.azure.clone(), settings.max_tokens),
            metal: Metal::new(transport),
            settings,
        });
        let cluster = ClusterActuatorServer::new(cluster::Actuator(shared.clone()));
        let infrastructure = InfrastructureActuatorServer::new(infrastructure::Actuator(shared.clone()));
        let inventory = InventoryServer::new(inventory::Inventory(shared.clone()));
        let worker = WorkerActuatorServer::new(worker::Actuator(shared));
        let routes = Routes::new(ProvidersServer::new(Providers))
            .add_service(infrastructure.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(inventory.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(cluster.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(worker.max_decoding_message_size(MAX_MESSAGE_BYTES));
        Self { calls, routes }
    }

    /// Serves until `shutdown`. Then it starts no more cloud writes, lets those in flight finish,
    /// and hands each call back with its state.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) -> Result<(), transport::Error> {
        let (reporter, health) = tonic_health::server::health_reporter();
        let report = async |status| {
            for name in [
                "",
                infrastructure_actuator_server::SERVICE_NAME,
                worker_actuator_server::SERVICE_NAME,
                cluster_actuator_server::SERVICE_NAME,
                inventory_server::SERVICE_NAME,
                providers_server::SERVICE_NAME,
            ] {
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
            tokio::time::sleep(FAREWELL).await;
        };
        let server = Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
            .add_routes(with_reflection(self.routes.add_service(health)))
            .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), drained.cancelled());
        tokio::select! {
            result = server => result,
            () = drain => Ok(()),
        }
    }

    /// A client that reaches the service over gRPC without opening a port.
    pub fn in_process(self) -> Client {
        let connect = tower::service_fn(move |_| {
            let (near, far) = tokio::io::duplex(1 << 16);
            let incoming = tokio_stream::once(Ok::<_, std::io::Error>(far));
            tokio::spawn(Server::builder().add_routes(self.routes.clone()).serve_with_incoming(incoming));
            async { Ok::<_, std::io::Error>(TokioIo::new(near)) }
        });
        Client::over(Endpoint::from_static("http://in-process").connect_with_connector_lazy(connect))
    }
}

/// In both versions: older clients know only v1alpha.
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

struct Providers;

#[tonic::async_trait]
impl providers_server::Providers for Providers {
    async fn list(&self, _: Request<ListProvidersRequest>) -> Result<Response<ListProvidersResponse>, Status> {
        let types = Provider::ALL.map(|provider| provider.r#type().to_owned()).to_vec();
        let cluster_types = trowel_kubermatic::Provider::served().map(|provider| provider.key().to_owned()).collect();
        Ok(Response::new(ListProvidersResponse {
            infrastructure_types: types.clone(),
            worker_types: types,
            cluster_types,
        }))
    }
}
