//! Trowel's gRPC service. It decides and talks to clouds; it stores nothing, and must never name a
//! Kubernetes client.
//!
//! `server` listens, and `client_auth` checks who is calling. `intake` finds memory for a request, `rpc` has it
//! checked, and `admission` gives it a task. The work itself is that of the actuators.

mod admission;
mod client_auth;
mod freeze_detector;
mod handle;
mod intake;
mod metrics;
mod rpc;
mod server;
mod settings;

use std::sync::Arc;

pub use client_auth::ClientAuth;
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
pub use settings::Settings;
use tonic::{
    service::Routes,
    transport::{Endpoint, Server},
};
use trowel_actuator::{Actuators, Providers};
use trowel_api::{budget::MemoryBudget, client::Client};

use crate::admission::Calls;

const IN_PROCESS_BUFFER_BYTES: usize = 64 << 10;

pub struct Service {
    calls: Arc<Calls>,
    routes: Routes,
    client_auth: Option<Arc<ClientAuth>>,
    memory: MemoryBudget,
}

impl Service {
    pub fn new(settings: &Settings, providers: Providers, metrics: &mut Registry) -> Self {
        let calls = Arc::new(Calls::new(settings, metrics));
        let memory = MemoryBudget::new(settings.memory_budget);
        let routes = rpc::routes(Actuators::new(providers, settings.for_actuators()), calls.clone());
        Self { calls, routes, client_auth: None, memory }
    }

    pub fn memory_budget(&self) -> &MemoryBudget {
        &self.memory
    }

    /// Sets the check of client certificates. Without one, the service speaks plaintext to anybody.
    pub fn behind(self, client_auth: Option<ClientAuth>) -> Self {
        Self { client_auth: client_auth.map(Arc::new), ..self }
    }

    /// A client that reaches the service over gRPC without opening a port.
    pub fn in_process(self) -> Client {
        let connect = tower::service_fn(move |_| {
            let (client_end, server_end) = tokio::io::duplex(IN_PROCESS_BUFFER_BYTES);
            let incoming = tokio_stream::once(Ok::<_, std::io::Error>(server_end));
            tokio::spawn(Server::builder().add_routes(self.routes.clone()).serve_with_incoming(incoming));
            async { Ok::<_, std::io::Error>(TokioIo::new(client_end)) }
        });
        Client::over(Endpoint::from_static("http://in-process").connect_with_connector_lazy(connect))
    }
}
