//! Writing EC2's tags.

use trowel_api::v1::Difference;
use trowel_cloud::Result;

use super::context::Context;
use crate::client::{Parameters, Service, parameters};

pub fn of_new(cx: &Context<'_>, name: &str) -> Vec<(String, String)> {
    parameters([("Name", name), (&cx.cluster_tag, "owned")])
}

/// Tags go into the create itself, since a resource without them could not be found again.
pub fn on_create(resource_type: &str, tags: &[(String, String)]) -> Parameters {
    let mut asked = parameters([("TagSpecification.1.ResourceType", resource_type)]);
    for (n, (key, value)) in (1..).zip(tags) {
        asked.push((format!("TagSpecification.1.Tag.{n}.Key"), key.clone()));
        asked.push((format!("TagSpecification.1.Tag.{n}.Value"), value.clone()));
    }
    asked
}

/// Each change has a tag's key as its field. An empty `after` removes the tag.
pub async fn apply(cx: &Context<'_>, id: &str, changes: &[Difference]) -> Result<()> {
    let (removed, set): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.after.is_empty());
    // Removing comes first, because a resource can have only 50 tags.
    for (action, changes) in [("DeleteTags", removed), ("CreateTags", set)] {
        let mut asked = parameters([("ResourceId.1", id)]);
        for (n, change) in (1..).zip(&changes) {
            asked.push((format!("Tag.{n}.Key"), change.field.clone()));
            if !change.after.is_empty() {
                asked.push((format!("Tag.{n}.Value"), change.after.clone()));
            }
        }
        if !changes.is_empty() {
            cx.write(Service::Ec2, action, asked).await?;
        }
    }
    Ok(())
}

/// The changes as a plan shows them.
pub fn shown(changes: Vec<Difference>) -> Vec<Difference> {
    changes.into_iter().map(|change| Difference { field: format!("tag {}", change.field), ..change }).collect()
}
