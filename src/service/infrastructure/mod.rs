//! `InfrastructureActuator`: the four operations, around whichever provider the object names.

mod metal;
mod openstack;
mod passes;
mod terraformer;

use std::sync::Arc;

use tonic::{Request, Response, Status};
use trowel_api::{
    Operation,
    v1::{InfrastructureRequest, Outcome, infrastructure_actuator_server::InfrastructureActuator},
};

use crate::{
    Shared,
    call::{Call, Provider},
    calls::{Events, Line},
    outcome::{FORCED, need},
};

pub struct Actuator(pub Arc<Shared>);

impl Actuator {
    pub fn start(
        &self,
        operation: Operation,
        request: impl Into<trowel_api::Request>,
    ) -> Result<Response<Events>, Status> {
        let (call, shared) = (Call::new(operation, request.into())?, self.0.clone());
        self.0.calls.start(call.ticket(), |line| async move { run(&shared, &call, &line).await }).map(Response::new)
    }
}

async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let queries = match call.provider {
        Provider::OpenStack => terraformer::queries(&call.subject).into(),
        Provider::Metal => metal::queries(call),
    };
    let queries = call.observed.unanswered(queries.into_iter().chain(call.credentials_query()));
    if !queries.is_empty() {
        return need(queries);
    }
    let mut outcome = match call.provider {
        Provider::OpenStack => openstack::run(shared, call, line).await,
        Provider::Metal => metal::run(shared, call, line).await,
    };
    if call.force {
        outcome.warnings.push(FORCED.to_owned());
    }
    outcome
}

#[tonic::async_trait]
impl InfrastructureActuator for Actuator {
    type ReconcileStream = Events;
    type DeleteStream = Events;
    type MigrateStream = Events;
    type RestoreStream = Events;

    async fn reconcile(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Reconcile, request.into_inner())
    }

    async fn delete(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Delete, request.into_inner())
    }

    async fn migrate(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Migrate, request.into_inner())
    }

    async fn restore(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Restore, request.into_inner())
    }
}
