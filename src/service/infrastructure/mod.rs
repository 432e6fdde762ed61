//! `InfrastructureActuator`: the four operations, around whichever provider the object names.

mod metal;
mod openstack;
mod passes;
mod terraformer;

use trowel_api::v1::Outcome;

use crate::{
    Shared,
    call::{Call, Provider},
    line::Line,
    outcome::{FORCED, need},
};

pub async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let queries = match call.provider {
        Provider::OpenStack => openstack::queries(call),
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
