//! Trowel's gRPC service. It decides and talks to clouds; it stores nothing, and must never name a
//! Kubernetes client.
//!
//! `server` listens, behind the `gate`. `calls` admits a call and gives it a task. `infrastructure`, `worker` and `cluster` do the work of one.

mod call;
mod calls;
mod cluster;
mod fcm;
mod gate;
mod infrastructure;
mod inventory;
mod metrics;
mod observed;
mod outcome;
mod pulse;
mod server;
mod settings;
mod worker;

use std::sync::Arc;

pub use gate::Gate;
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
pub use settings::Settings;
use tonic::{
    Request, Response, Status,
    service::Routes,
    transport::{Endpoint, Server},
};
use trowel_api::{
    MAX_MESSAGE_BYTES,
    client::Client,
    v1::{
        ListProvidersRequest, ListProvidersResponse,
        cluster_actuator_server::ClusterActuatorServer,
        infrastructure_actuator_server::InfrastructureActuatorServer,
        inventory_server::InventoryServer,
        providers_server::{self, ProvidersServer},
        worker_actuator_server::WorkerActuatorServer,
    },
};
use trowel_cloud::{Transport, aws::Aws, azure::Azure, metal::Metal, openstack::OpenStack};

use crate::{call::Provider, calls::Calls};

pub struct Service {
    calls: Arc<Calls>,
    routes: Routes,
    gate: Option<Arc<Gate>>,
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
        Self { calls, routes, gate: None }
    }

    /// Without one it speaks plaintext, to anybody.
    pub fn behind(self, gate: Option<Gate>) -> Self {
        Self { gate: gate.map(Arc::new), ..self }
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
