//! The gRPC methods. Each hands its request to [`Handlers::start`], which checks it and gives it a task.

use std::sync::Arc;

use tonic::{Code, Request, Response, Status, service::Routes};
use tonic_types::{ErrorDetails, StatusExt};
use trowel_actuator::Actuators;
use trowel_api::{
    Actuator, MAX_MESSAGE_BYTES, Operation,
    json::FieldError,
    text::printable,
    v1::{
        ClusterRequest, InfrastructureRequest, ListProvidersRequest, ListProvidersResponse, PruneRequest, StopRequest,
        StopResponse, TakeRequest, WorkerRequest,
        cluster_actuator_server::{ClusterActuator, ClusterActuatorServer},
        infrastructure_actuator_server::{InfrastructureActuator, InfrastructureActuatorServer},
        inventory_server::{Inventory, InventoryServer},
        leftovers_server::{Leftovers, LeftoversServer},
        providers_server::{Providers, ProvidersServer},
        runs_server::{Runs, RunsServer},
        worker_actuator_server::{WorkerActuator, WorkerActuatorServer},
    },
};

use crate::{
    admission::{Calls, Events},
    intake::reserve_for_work,
};

const MAX_FIELD: usize = 200;
const MAX_CAUSE: usize = 300;

type Reply = Result<Response<Events>, Status>;

#[derive(Clone)]
struct Handlers {
    actuators: Arc<Actuators>,
    calls: Arc<Calls>,
}

pub fn routes(actuators: Actuators, calls: Arc<Calls>) -> Routes {
    let handlers = Handlers { actuators: Arc::new(actuators), calls };
    Routes::new(ProvidersServer::new(handlers.clone()))
        .add_service(RunsServer::new(handlers.clone()))
        .add_service(InfrastructureActuatorServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(WorkerActuatorServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(ClusterActuatorServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(LeftoversServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(InventoryServer::new(handlers).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

impl Handlers {
    async fn start(&self, operation: Operation, request: trowel_api::Request) -> Reply {
        let actuators = self.actuators.clone();
        let (call, summary) = actuators.check(operation, request).map_err(invalid)?;
        reserve_for_work(summary.footprint).await?;
        let events = self.calls.start(summary, |handle| async move { actuators.run(&call, &handle).await })?;
        Ok(Response::new(events))
    }
}

fn invalid(error: FieldError) -> Status {
    let field = printable(&error.field, MAX_FIELD);
    let cause = printable(&error.cause, MAX_CAUSE);
    let details = ErrorDetails::with_bad_request_violation(&field, &cause);
    Status::with_error_details(Code::InvalidArgument, format!("{field}: {cause}"), details)
}

/// The generated traits have the same methods, but nothing in common.
macro_rules! serve {
    ($actuator:ident, $request:ident, $($method:ident, $stream:ident => $operation:ident $(, $flag:ident)?);*) => {
        #[tonic::async_trait]
        impl $actuator for Handlers {$(
            type $stream = Events;

            async fn $method(&self, request: Request<$request>) -> Reply {
                let request = trowel_api::Request { $($flag: true,)? ..request.into_inner().into() };
                self.start(Operation::$operation, request).await
            }
        )*}
    };
}

serve!(InfrastructureActuator, InfrastructureRequest,
    reconcile, ReconcileStream => Reconcile; verify, VerifyStream => Reconcile, read_only;
    delete, DeleteStream => Delete; migrate, MigrateStream => Migrate; restore, RestoreStream => Restore);
serve!(WorkerActuator, WorkerRequest,
    reconcile, ReconcileStream => Reconcile; verify, VerifyStream => Reconcile, read_only;
    delete, DeleteStream => Delete; migrate, MigrateStream => Migrate; restore, RestoreStream => Restore);
serve!(ClusterActuator, ClusterRequest, reconcile, ReconcileStream => Reconcile; delete, DeleteStream => Delete);

#[tonic::async_trait]
impl Inventory for Handlers {
    type TakeStream = Events;

    /// Any actuator's Reconcile, as a dry run that lists what it comes across.
    async fn take(&self, request: Request<TakeRequest>) -> Reply {
        let request = request.into_inner().open().ok_or_else(|| invalid(FieldError::new("subject", "is required")))?;
        self.start(Operation::Reconcile, request).await
    }
}

#[tonic::async_trait]
impl Leftovers for Handlers {
    type PruneStream = Events;

    async fn prune(&self, request: Request<PruneRequest>) -> Reply {
        let request = request.into_inner().open().ok_or_else(|| invalid(FieldError::new("lender", "is required")))?;
        self.start(Operation::Delete, request).await
    }
}

#[tonic::async_trait]
impl Providers for Handlers {
    async fn list(&self, _: Request<ListProvidersRequest>) -> Result<Response<ListProvidersResponse>, Status> {
        let types = |actuator| self.actuators.types(actuator).into_iter().map(str::to_owned).collect();
        Ok(Response::new(ListProvidersResponse {
            infrastructure_types: types(Actuator::Infrastructure),
            worker_types: types(Actuator::Worker),
            cluster_types: types(Actuator::Cluster),
        }))
    }
}

#[tonic::async_trait]
impl Runs for Handlers {
    async fn stop(&self, request: Request<StopRequest>) -> Result<Response<StopResponse>, Status> {
        let run_id = request.into_inner().run_id;
        if run_id.is_empty() {
            return Err(invalid(FieldError::new("run_id", "is required")));
        }
        Ok(Response::new(StopResponse { found: self.calls.stop(&run_id) }))
    }
}
