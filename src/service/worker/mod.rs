//! `WorkerActuator`: Gardener's generic Worker actuator, as steps that never block.
//!
//! Each call observes, adds changes to a [`Step`], and ends at the first thing that it needs or must
//! wait for. Only a [`Provider`] talks to a cloud; the rest are functions of objects and time.
//!
//! Reconcile remembers its phase in the continuation. Delete, Migrate and Restore read theirs off
//! the objects, so a caller that dies at any point repeats nothing harmful.

mod availability;
mod class;
mod class_secret;
mod cleanup;
mod controller;
mod delete;
mod deployment;
mod effect;
mod hold;
mod metal;
mod migrate;
mod notes;
mod objects;
mod openstack;
mod outside;
mod provider;
mod reconcile;
mod restore;
mod step;
mod wanted;

use metal::Metal;
use openstack::OpenStack;
use provider::Provider;
use step::{Flow, Step};
use trowel_api::{Operation, v1::Outcome};
use trowel_cloud::Caller;

use crate::{
    Shared,
    call::{self, Call},
    line::Line,
};

pub async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    match call.provider {
        call::Provider::OpenStack => run_with(OpenStack::new(shared, call, line), shared, call, line).await,
        call::Provider::Metal => run_with(Metal::new(shared, line), shared, call, line).await,
    }
}

async fn run_with<P: Provider>(mut provider: P, shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let mut step = Step::new(call, &shared.settings, P::QUIRKS);
    let flow = operate(&mut step, &mut provider).await;
    let (progress, outcome) = step.end(flow);
    progress.into_iter().for_each(|progress| line.progress(progress));
    outcome
}

async fn operate(step: &mut Step<'_>, provider: &mut impl Provider) -> Flow {
    match step.call.operation {
        Operation::Delete if step.call.force => provider.let_go(step),
        Operation::Migrate => migrate::migrate(step, provider).and_then(|()| provider.let_go(step)),
        Operation::Delete => delete::delete(step, provider).await,
        Operation::Reconcile | Operation::Restore => reconcile::reconcile(step, provider).await,
    }
}
