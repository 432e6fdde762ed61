//! `Inventory`: any actuator's Reconcile, as a dry run that lists what it comes across.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use trowel_api::{
    Actuator, Operation,
    json::FieldError,
    text::printable,
    v1::{Holdings, TakeRequest, inventory_server},
};

use crate::{Shared, call::invalid, calls::Events, cluster, infrastructure, outcome::MAX_FIELD, worker};

pub struct Inventory(pub Arc<Shared>);

#[tonic::async_trait]
impl inventory_server::Inventory for Inventory {
    type TakeStream = Events;

    async fn take(&self, request: Request<TakeRequest>) -> Result<Response<Events>, Status> {
        let request = request.into_inner().open().ok_or_else(|| invalid(FieldError::new("subject", "is required")))?;
        let shared = self.0.clone();
        match request.actuator {
            Actuator::Infrastructure => infrastructure::Actuator(shared).start(Operation::Reconcile, request),
            Actuator::Worker => worker::Actuator(shared).start(Operation::Reconcile, request),
            Actuator::Cluster => cluster::Actuator(shared).start(Operation::Reconcile, request),
        }
    }
}

/// In a fixed order. Names in a cloud are anybody's text.
pub fn presentable(mut holdings: Holdings, cluster: String, aliases: Vec<String>) -> Holdings {
    holdings.aliases = aliases.into_iter().filter(|alias| *alias != cluster).collect();
    holdings.aliases.insert(0, cluster);
    for list in [&mut holdings.resources, &mut holdings.marked] {
        list.sort_by(|a, b| (&a.kind, &a.name, &a.id).cmp(&(&b.kind, &b.name, &b.id)));
    }
    let resources = holdings.resources.iter_mut().chain(&mut holdings.marked);
    let texts = resources.flat_map(|it| it.clusters.iter_mut().chain([&mut it.name, &mut it.id]));
    texts.chain(&mut holdings.aliases).for_each(|text| *text = printable(text, MAX_FIELD));
    holdings
}
