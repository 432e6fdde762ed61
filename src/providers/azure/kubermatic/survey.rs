//! Everything in a subscription that bears Kubermatic's name for a cluster's resource.

use serde_json::Value;
use trowel_api::json::text_at;
use trowel_cloud::{inventory::marked, pass::Label};

use super::{context::Context, part::Part};

const VERSION: &str = "2021-04-01";

pub async fn search(cx: &Context<'_>) {
    let search = async {
        let (groups, resources) = futures::try_join!(
            cx.session.list(&["resourcegroups"], VERSION),
            cx.session.list(&["resources"], VERSION)
        )?;
        // The tag `cluster` alone is anybody's, and Kubermatic leaves it off a route table.
        let mark = |part: Part, found: &Value| {
            let name = text_at(found, "/name");
            marked(Label { kind: part.kind(), name }, "", name.strip_prefix("kubernetes-"))
        };
        let resources = resources.iter().filter_map(|found| mark(Part::of(found)?, found));
        Ok(groups.iter().filter_map(|group| mark(Part::ResourceGroup, group)).chain(resources).collect())
    };
    cx.input.pass.survey(async { Ok(cx.session.scope()) }, search).await;
}
