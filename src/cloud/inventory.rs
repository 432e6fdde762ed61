//! The inventory that a call takes.
//!
//! The resources are those that the pass comes across, so an inventory cannot disagree with a reconcile.

use parking_lot::Mutex;
use trowel_api::v1::{Holdings, Resource, resource::Standing};

use crate::label::Label;

/// Collects the resources that the passes of one call come across.
pub struct InventoryCollector {
    /// The projects that an earlier call has searched already.
    surveyed: Vec<String>,
    holdings: Mutex<Holdings>,
}

impl InventoryCollector {
    pub fn new(surveyed: Vec<String>) -> Self {
        Self { surveyed, holdings: Mutex::default() }
    }

    /// Takes all that has been collected.
    pub fn holdings(&self) -> Holdings {
        std::mem::take(&mut self.holdings.lock())
    }

    /// Replaces any earlier entry for the same resource.
    pub(crate) fn add(&self, label: Label<'_>, standing: Standing, id: &str) {
        let new = resource(label, standing, id);
        let resources = &mut self.holdings.lock().resources;
        resources.retain(|old| (&old.kind, &old.name, &old.id) != (&new.kind, &new.name, &new.id));
        resources.push(new);
    }

    pub(crate) fn has_surveyed(&self, scope: &String) -> bool {
        self.surveyed.contains(scope)
    }

    pub(crate) fn set_survey(&self, scope: String, marked: Vec<Resource>) {
        let mut holdings = self.holdings.lock();
        holdings.surveyed = scope;
        holdings.marked = marked;
    }
}

/// A result of [`crate::Pass::survey`]: a resource whose name or tags refer to these clusters. `None` if there are
/// none.
pub fn marked<C: ToString>(label: Label<'_>, id: &str, clusters: impl IntoIterator<Item = C>) -> Option<Resource> {
    let mut clusters: Vec<String> = clusters.into_iter().map(|cluster| cluster.to_string()).collect();
    clusters.retain(|cluster| !cluster.is_empty());
    if clusters.is_empty() {
        return None;
    }
    Some(Resource { clusters, ..resource(label, Standing::Marked, id) })
}

/// Counts a marked resource as owned. This is for the kinds that the cluster's own controllers make, which no pass
/// lists.
pub fn made_within(resource: Resource) -> Resource {
    Resource { standing: Standing::Owned.into(), ..resource }
}

fn resource(label: Label<'_>, standing: Standing, id: &str) -> Resource {
    Resource {
        kind: label.kind.to_owned(),
        name: label.name.to_owned(),
        id: id.to_owned(),
        standing: standing.into(),
        clusters: Vec::new(),
    }
}
