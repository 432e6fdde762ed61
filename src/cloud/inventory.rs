//! The inventory that a call takes.
//!
//! The resources are those that the pass comes across, so an inventory cannot disagree with a reconcile.

use parking_lot::Mutex;
use trowel_api::v1::{Holdings, Resource, resource::Standing};

use crate::{Pass, Result, pass::Label};

pub struct InventoryCollector {
    /// The projects that need no search.
    surveyed: Vec<String>,
    holdings: Mutex<Holdings>,
}

impl InventoryCollector {
    pub fn new(surveyed: Vec<String>) -> Self {
        Self { surveyed, holdings: Mutex::default() }
    }

    pub fn holdings(&self) -> Holdings {
        std::mem::take(&mut self.holdings.lock())
    }
}

/// A resource whose name or tags stand for one of these clusters. `None` if for none.
pub fn marked<C: ToString>(label: Label<'_>, id: &str, clusters: impl IntoIterator<Item = C>) -> Option<Resource> {
    let clusters = Vec::from_iter(clusters.into_iter().map(|it| it.to_string()).filter(|it| !it.is_empty()));
    (!clusters.is_empty()).then(|| Resource { clusters, ..resource(label, Standing::Marked, id) })
}

/// Of a kind that the cluster's own controllers make, and that no pass lists.
pub fn made_within(resource: Resource) -> Resource {
    Resource { standing: Standing::Owned.into(), ..resource }
}

fn resource(label: Label<'_>, standing: Standing, id: &str) -> Resource {
    let [kind, name, id] = [label.kind, label.name, id].map(str::to_owned);
    Resource { kind, name, id, standing: standing.into(), clusters: Vec::new() }
}

impl Pass<'_> {
    /// A later word on the same resource replaces the earlier.
    pub fn list(&self, label: Label<'_>, standing: Standing, id: &str) {
        if let Some(inventory) = self.inventory() {
            let new = resource(label, standing, id);
            let resources = &mut inventory.holdings.lock().resources;
            resources.retain(|old| (&old.kind, &old.name, &old.id) != (&new.kind, &new.name, &new.id));
            resources.push(new);
        }
    }

    /// Searches the project, if this is an inventory and no earlier call has. Neither future runs otherwise.
    pub async fn survey(
        &self,
        scope: impl Future<Output = Result<String>>,
        search: impl Future<Output = Result<Vec<Resource>>>,
    ) {
        let Some(inventory) = self.inventory() else { return };
        let attempt = async {
            let scope = scope.await?;
            if !inventory.surveyed.contains(&scope) {
                let marked = search.await?;
                let mut holdings = inventory.holdings.lock();
                (holdings.surveyed, holdings.marked) = (scope, marked);
            }
            Ok(())
        };
        let searched: Result<()> = attempt.await;
        if let Err(error) = searched {
            self.stop(error.context("cannot search the project"));
        }
    }
}
