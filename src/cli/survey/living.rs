//! The clusters on this seed, as far as a prune must keep clear of them.

use std::collections::HashMap;

use anyhow::bail;
use serde_json::Value;
use trowel::registry;
use trowel_api::{
    json::text_at,
    names,
    v1::{CloudChange, Resource},
};
use trowel_gardener::Cluster;
use trowel_shim::{ClusterRef, SeedClient};

pub struct Living {
    /// Each name that the resources of a cluster may bear, with that cluster.
    aliases: HashMap<String, String>,
    /// The IDs and names of the resources in question that a cluster's spec or status has, with that cluster.
    mentions: HashMap<String, String>,
}

impl Living {
    /// Reads every cluster on the seed, and notes which of the `resources` it mentions.
    pub async fn read(seed: &SeedClient, resources: &[Resource]) -> anyhow::Result<Self> {
        let mut living = Self { aliases: HashMap::new(), mentions: HashMap::new() };
        let take = |object: &Value| {
            let cluster =
                ClusterRef::of(object).map_or(names(object).1.to_owned(), |cluster| cluster.name().to_owned());
            let provider = text_at(object, "/spec/shoot/spec/provider/type");
            for alias in
                registry::providers().aliases(provider, Cluster(object), &cluster).into_iter().chain([cluster.clone()])
            {
                living.aliases.insert(alias, cluster.clone());
            }
            for handle in resources.iter().flat_map(handles) {
                if holds_text(&object["spec"], handle) || holds_text(&object["status"], handle) {
                    living.mentions.insert(handle.to_owned(), cluster.clone());
                }
            }
        };
        seed.for_each_on_the_seed(take).await?;
        Ok(living)
    }

    pub fn has(&self, name: &str) -> bool {
        self.aliases.contains_key(name)
    }

    pub fn refuse_its_own(&self, gone: &str) -> anyhow::Result<()> {
        match self.aliases.get(gone) {
            Some(cluster) if cluster == gone => {
                bail!("{gone} is on this seed, so nothing was deleted; its own deletion cleans up after it")
            }
            Some(cluster) => bail!("{gone} stands for {cluster}, which is on this seed, so nothing was deleted"),
            None => Ok(()),
        }
    }

    /// A hibernated cluster may have been given the network of the one that is gone, and no port would show that.
    pub fn refuse_what_is_used(&self, resources: &[Resource], plan: &[CloudChange]) -> anyhow::Result<()> {
        for resource in resources {
            let sharer = resource.clusters.iter().find_map(|name| self.aliases.get(name));
            let is_planned = plan.iter().any(|change| change.kind == resource.kind && change.id == resource.id);
            // What is openly shared loses only a tag, unless the plan has the resource itself.
            let user = match sharer {
                Some(_) if !is_planned => None,
                _ => sharer.or(handles(resource).find_map(|handle| self.mentions.get(handle))),
            };
            if let Some(user) = user {
                bail!("{user} on this seed uses the {} {}, so nothing was deleted", resource.kind, resource.name);
            }
        }
        Ok(())
    }
}

/// What a spec may call the resource. A name that is not made from a cluster's could be anybody's.
fn handles(resource: &Resource) -> impl Iterator<Item = &str> {
    let is_distinctive = resource.clusters.iter().any(|cluster| resource.name.contains(cluster));
    [Some(&resource.id), is_distinctive.then_some(&resource.name)]
        .into_iter()
        .flatten()
        .map(String::as_str)
        .filter(|handle| !handle.is_empty())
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
