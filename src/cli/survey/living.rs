//! The clusters on this seed, as far as a prune must keep clear of them.

use std::collections::HashMap;

use anyhow::bail;
use serde_json::Value;
use trowel::registry;
use trowel_api::{
    json::text_at,
    names,
    v1::{CloudChange, Resource, cloud_change::Action},
};
use trowel_gardener::Cluster;
use trowel_shim::{ClusterRef, SeedClient};

pub struct Living<'a> {
    gone: &'a str,
    deletions: Vec<&'a CloudChange>,
    /// Each name that the resources of a cluster may bear, with that cluster.
    aliases: HashMap<String, String>,
    /// A cluster whose spec or status names one of the resources to be deleted, with that name or ID.
    user: Option<(String, &'a str)>,
}

impl<'a> Living<'a> {
    /// Reads every cluster on the seed. `plan` is that for pruning the cluster `gone`.
    pub async fn read(seed: &SeedClient, gone: &'a str, plan: &'a [CloudChange]) -> anyhow::Result<Self> {
        let deletions = Vec::from_iter(plan.iter().filter(|change| change.action() == Action::Delete));
        let mut aliases = HashMap::new();
        let mut user = None;
        let take = |object: &Value| {
            let cluster =
                ClusterRef::of(object).map_or(names(object).1.to_owned(), |cluster| cluster.name().to_owned());
            let provider = text_at(object, "/spec/shoot/spec/provider/type");
            for alias in registry::providers().aliases(provider, Cluster(object), &cluster) {
                aliases.insert(alias, cluster.clone());
            }
            aliases.insert(cluster.clone(), cluster.clone());
            let is_named = |handle: &&str| holds_text(&object["spec"], handle) || holds_text(&object["status"], handle);
            if let Some(handle) = deletions.iter().flat_map(|change| handles(change, gone)).find(is_named) {
                user.get_or_insert((cluster, handle));
            }
        };
        seed.for_each_on_the_seed(take).await?;
        Ok(Self { gone, deletions, aliases, user })
    }

    pub fn has(&self, name: &str) -> bool {
        self.aliases.contains_key(name)
    }

    pub fn refuse_its_own(&self) -> anyhow::Result<()> {
        let gone = self.gone;
        match self.aliases.get(gone) {
            Some(cluster) if cluster == gone => {
                bail!("{gone} is on this seed, so nothing was deleted; its own deletion cleans up after it")
            }
            Some(cluster) => bail!("{gone} stands for {cluster}, which is on this seed, so nothing was deleted"),
            None => Ok(()),
        }
    }

    /// A hibernated cluster may have been given the network of the one that is gone, and no port would show that.
    /// `found` is what bears that one's name.
    pub fn refuse_what_is_used(&self, found: &[Resource]) -> anyhow::Result<()> {
        if let Some((user, handle)) = &self.user {
            bail!("{user} on this seed refers to {handle}, so nothing was deleted");
        }
        for Resource { kind, name, id, clusters, .. } in found {
            if let Some(sharer) = clusters.iter().find_map(|cluster| self.aliases.get(cluster))
                && self.deletions.iter().any(|change| (&change.kind, &change.name, &change.id) == (kind, name, id))
            {
                bail!("the {kind} {name} may also be that of {sharer}, which is on this seed, so nothing was deleted");
            }
        }
        Ok(())
    }
}

/// What a spec may call the resource. A name that is not made from the cluster's could be anybody's.
fn handles<'a>(change: &'a CloudChange, cluster: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let name = change.name.contains(cluster).then_some(change.name.as_str());
    name.into_iter().chain([change.id.as_str()]).filter(|handle| !handle.is_empty())
}

fn holds_text(value: &Value, wanted: &str) -> bool {
    match value {
        // Kubermatic joins the names of several security groups with commas.
        Value::String(text) => text.split(',').any(|part| part.trim().eq_ignore_ascii_case(wanted)),
        Value::Array(items) => items.iter().any(|item| holds_text(item, wanted)),
        Value::Object(fields) => fields.values().any(|field| holds_text(field, wanted)),
        _ => false,
    }
}
