//! The gRPC methods. Each hands its request to [`Actuators::start`], which checks it and gives it a task.

use std::sync::Arc;

use tonic::{Request, Response, Status, service::Routes};
use trowel_api::{
    Actuator, MAX_MESSAGE_BYTES, Operation,
    json::FieldError,
    v1::{
        ClusterRequest, InfrastructureRequest, ListProvidersRequest, ListProvidersResponse, TakeRequest, WorkerRequest,
        cluster_actuator_server::{ClusterActuator, ClusterActuatorServer},
        infrastructure_actuator_server::{InfrastructureActuator, InfrastructureActuatorServer},
        inventory_server::{Inventory, InventoryServer},
        providers_server::{Providers, ProvidersServer},
        worker_actuator_server::{WorkerActuator, WorkerActuatorServer},
    },
};

use crate::{
    Shared,
    admission::Events,
    call::{Call, Provider},
    check::invalid,
    cluster, footprint, infrastructure,
    intake::reserve_for_work,
    pending, worker,
};

type Reply = Result<Response<Events>, Status>;

#[derive(Clone)]
struct Actuators(Arc<Shared>);

pub fn routes(shared: Shared) -> Routes {
    let all = Actuators(Arc::new(shared));
    Routes::new(ProvidersServer::new(all.clone()))
        .add_service(InfrastructureActuatorServer::new(all.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(WorkerActuatorServer::new(all.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(ClusterActuatorServer::new(all.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(InventoryServer::new(all).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

/// A request that has been checked.
enum Checked {
    Gardener(Box<Call>),
    Kubermatic(Box<cluster::Call>),
}

impl Actuators {
    async fn start(&self, operation: Operation, request: impl Into<trowel_api::Request>) -> Reply {
        let request = request.into();
        let shared = self.0.clone();
        let (pending_creates, terms) = pending::read(operation, &request, &shared.settings).map_err(invalid)?;
        let (ticket, bytes, checked) = if request.actuator == Actuator::Cluster {
            let call = cluster::Call::new(operation, request)?;
            (call.ticket(), footprint::of_kubermatic_call(&call), Checked::Kubermatic(Box::new(call)))
        } else {
            let call = Call::new(operation, request)?;
            (call.ticket(), footprint::of_gardener_call(&call), Checked::Gardener(Box::new(call)))
        };
        reserve_for_work(bytes).await?;
        let events = self.0.calls.start(ticket, pending_creates, |line| async move {
            let outcome = match &checked {
                Checked::Gardener(call) if call.actuator == Actuator::Worker => worker::run(&shared, call, &line).await,
                Checked::Gardener(call) => infrastructure::run(&shared, call, &line).await,
                Checked::Kubermatic(call) => cluster::run(&shared, call, &line).await,
            };
            terms.conclude(&line.pending_creates, outcome)
        });
        events.map(Response::new)
    }
}

/// The generated traits have the same methods, but nothing in common.
macro_rules! serve {
    ($actuator:ident, $request:ident, $($method:ident, $stream:ident => $operation:ident);*) => {
        #[tonic::async_trait]
        impl $actuator for Actuators {$(
            type $stream = Events;

            async fn $method(&self, request: Request<$request>) -> Reply {
                self.start(Operation::$operation, request.into_inner()).await
            }
        )*}
    };
}

serve!(InfrastructureActuator, InfrastructureRequest,
    reconcile, ReconcileStream => Reconcile; delete, DeleteStream => Delete;
    migrate, MigrateStream => Migrate; restore, RestoreStream => Restore);
serve!(WorkerActuator, WorkerRequest,
    reconcile, ReconcileStream => Reconcile; delete, DeleteStream => Delete;
    migrate, MigrateStream => Migrate; restore, RestoreStream => Restore);
serve!(ClusterActuator, ClusterRequest, reconcile, ReconcileStream => Reconcile; delete, DeleteStream => Delete);

#[tonic::async_trait]
impl Inventory for Actuators {
    type TakeStream = Events;

    /// Any actuator's Reconcile, as a dry run that lists what it comes across.
    async fn take(&self, request: Request<TakeRequest>) -> Reply {
        let request = request.into_inner().open().ok_or_else(|| invalid(FieldError::new("subject", "is required")))?;
        self.start(Operation::Reconcile, request).await
    }
}

#[tonic::async_trait]
impl Providers for Actuators {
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
