//! `WorkerActuator`: Gardener's generic Worker actuator, as steps that never block.
//!
//! Each call observes, adds changes to a [`Step`], and ends at the first thing that it needs or must
//! wait for. Only `provider` talks to a cloud; the rest are functions of objects and time.
//!
//! Reconcile remembers its phase in the continuation. Delete, Migrate and Restore read theirs off
//! the objects, so a caller that dies at any point repeats nothing harmful.

mod availability;
mod class;
mod cleanup;
mod controller;
mod delete;
mod deployment;
mod migrate;
mod objects;
mod provider;
mod reconcile;
mod restore;
mod step;
mod wanted;

use std::sync::Arc;

use provider::Provider;
use step::{Flow, Step};
use tonic::{Request, Response, Status};
use trowel_api::{
    Operation,
    v1::{Outcome, WorkerRequest, worker_actuator_server::WorkerActuator},
};

use crate::{
    Shared,
    call::Call,
    calls::{Events, Line},
};

pub const TYPES: [&str; 1] = ["openstack"];

pub struct Actuator(pub Arc<Shared>);

impl Actuator {
    fn start(&self, operation: Operation, request: Request<WorkerRequest>) -> Result<Response<Events>, Status> {
        let (call, shared) = (Call::new(operation, request.into_inner().into(), &TYPES)?, self.0.clone());
        self.0.calls.start(call, |call, line| async move { run(&shared, &call, &line).await }).map(Response::new)
    }
}

async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let mut step = Step::new(call, &shared.settings);
    let flow = operate(shared, line, &mut step).await;
    let (progress, outcome) = step.end(flow);
    progress.into_iter().for_each(|progress| line.progress(progress));
    outcome
}

async fn operate<'a>(shared: &'a Shared, line: &'a Line, step: &mut Step<'a>) -> Flow {
    let call = step.call;
    match call.operation {
        Operation::Delete if call.force => Ok(()),
        Operation::Migrate => migrate::migrate(step),
        Operation::Delete => delete::delete(step, &mut Provider::new(shared, call, line)).await,
        Operation::Reconcile | Operation::Restore => {
            reconcile::reconcile(step, &mut Provider::new(shared, call, line)).await
        }
    }
}

#[tonic::async_trait]
impl WorkerActuator for Actuator {
    type ReconcileStream = Events;
    type DeleteStream = Events;
    type MigrateStream = Events;
    type RestoreStream = Events;

    async fn reconcile(&self, request: Request<WorkerRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Reconcile, request)
    }

    async fn delete(&self, request: Request<WorkerRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Delete, request)
    }

    async fn migrate(&self, request: Request<WorkerRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Migrate, request)
    }

    async fn restore(&self, request: Request<WorkerRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Restore, request)
    }
}
