//! Trowel's gRPC service. It decides and talks to clouds; it stores nothing, and must never name a
//! Kubernetes client.
//!
//! `server` listens, behind the `gate`. `intake` finds memory for a request, `rpc` checks it, and `admission` gives it a task.
//! `infrastructure`, `worker` and `cluster` do the work of one call.

mod admission;
mod call;
mod check;
mod cluster;
mod fcm;
mod footprint;
mod gate;
mod infrastructure;
mod intake;
mod line;
mod metrics;
mod observed;
mod outcome;
mod pending;
mod pulse;
mod rpc;
mod server;
mod settings;
mod worker;

use std::sync::Arc;

pub use gate::Gate;
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
pub use settings::Settings;
use tonic::{
    service::Routes,
    transport::{Endpoint, Server},
};
use trowel_api::{budget::MemoryBudget, client::Client};
use trowel_cloud::{Transport, aws::Aws, azure::Azure, metal::Metal, openstack::OpenStack};

use crate::admission::Calls;

pub struct Service {
    calls: Arc<Calls>,
    routes: Routes,
    gate: Option<Arc<Gate>>,
    memory: MemoryBudget,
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
        let memory = MemoryBudget::new(settings.memory_budget);
        let transport = Arc::new(Transport::new(settings.cloud_request_timeout));
        let routes = rpc::routes(Shared {
            calls: calls.clone(),
            openstack: OpenStack::new(transport.clone(), settings.max_tokens),
            aws: Aws::new(transport.clone(), settings.aws.clone(), settings.max_tokens),
            azure: Azure::new(transport.clone(), settings.azure.clone(), settings.max_tokens),
            metal: Metal::new(transport),
            settings,
        });
        Self { calls, routes, gate: None, memory }
    }

    pub fn memory_budget(&self) -> &MemoryBudget {
        &self.memory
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
