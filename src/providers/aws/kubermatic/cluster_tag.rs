//! The tag by which Kubernetes' cloud provider finds the route table, the subnets and the group.

use futures::future::try_join_all;
use trowel_api::v1::Difference;
use trowel_cloud::{
    Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::context::{CLUSTER_TAG, Context, wait_if_stale};
use crate::client::{SecurityGroup, Service, Tagged, parameters};

/// EC2 takes up to 1,000 resources in one call.
const RESOURCES_PER_REQUEST: usize = 500;

pub async fn ensure(cx: &Context<'_>, vpc: &str, route_table: Tagged, group: SecurityGroup) -> StepResult<()> {
    let tag = ClusterTag { cx, scope: Scope::Vpc(vpc, [route_table, Tagged { id: group.id, tags: group.tags }]) };
    let wanted = cx.input.pass.about(tag.label(), tag.candidates().await)?;
    let spec = TagSpec { tag: &tag, ids: wanted.into_iter().map(|resource| resource.id).collect() };
    cx.input.pass.ensure(&tag, &spec).await.map(drop)
}

/// `gone` are the groups that have just been deleted, which a list may still show.
pub async fn remove(cx: &Context<'_>, gone: &[String]) -> StepResult<()> {
    let pass = cx.input.pass;
    let tag = ClusterTag { cx, scope: Scope::Region { gone } };
    // Each of the three lists may be stale by itself, so each must show the tag.
    let on_every_kind = || async {
        let tagged = tag.candidates().await?;
        let is_on = |kind: &str| tagged.iter().any(|resource| resource.id.starts_with(kind));
        let is_on_all = is_on("rtb-") && is_on("subnet-") && (is_on("sg-") || !gone.is_empty());
        Ok(is_on_all.then_some(()))
    };
    if !cx.input.is_known_missing(tag.label()) {
        pass.about(tag.label(), pass.look_until_sure(tag.label(), on_every_kind).await)?;
    }
    pass.find_and_remove(&tag).await?;
    cx.input.note_missing(tag.label());
    Ok(())
}

/// The other clusters of this account and region. Each has its tag on a route table.
pub async fn other_clusters(cx: &Context<'_>) -> Result<Vec<String>> {
    let tables: Vec<Tagged> = cx.session.describe("DescribeRouteTables", &[]).await?;
    let tags = tables.iter().flat_map(|table| &table.tags.items).filter(|tag| tag.key != cx.cluster_tag);
    Ok(tags.filter_map(|tag| tag.key.strip_prefix(CLUSTER_TAG)).map(str::to_owned).collect())
}

struct ClusterTag<'a> {
    cx: &'a Context<'a>,
    scope: Scope<'a>,
}

enum Scope<'a> {
    /// The VPC's subnets, together with the route table and the security group.
    Vpc(&'a str, [Tagged; 2]),
    /// A deletion need not know the VPC.
    Region { gone: &'a [String] },
}

impl ClusterTag<'_> {
    async fn candidates(&self) -> Result<Vec<Tagged>> {
        let Context { session, cluster_tag, .. } = self.cx;
        match &self.scope {
            Scope::Vpc(vpc, others) => {
                let label = Label { kind: "subnets", name: vpc };
                let subnets = super::vpc::list(self.cx, label, "DescribeSubnets", &[("vpc-id", vpc)]).await?;
                Ok([others.to_vec(), subnets].concat())
            }
            Scope::Region { gone } => {
                let filter = [("tag-key", cluster_tag.as_str())];
                let actions = ["DescribeRouteTables", "DescribeSubnets", "DescribeSecurityGroups"];
                let mut found =
                    try_join_all(actions.map(|action| session.describe::<Tagged>(action, &filter))).await?.concat();
                // With a value, such as `owned` or `shared`, it is somebody else's.
                found.retain(|resource| resource.tags.value(cluster_tag) == Some("") && !gone.contains(&resource.id));
                Ok(found)
            }
        }
    }

    async fn change(&self, action: &str, ids: &[String]) -> Result<()> {
        for ids in ids.chunks(RESOURCES_PER_REQUEST) {
            let mut asked = parameters([("Tag.1.Key", &*self.cx.cluster_tag), ("Tag.1.Value", "")]);
            asked.extend((1..).zip(ids).map(|(n, id)| (format!("ResourceId.{n}"), id.clone())));
            // One resource that has gone fails the request for all of them, so a deletion must wait and look again too.
            self.cx.session.write(Service::Ec2, action, asked).await.map_err(wait_if_stale)?;
        }
        Ok(())
    }
}

impl Resource for ClusterTag<'_> {
    /// The IDs of what bears it.
    type Found = Vec<String>;

    fn label(&self) -> Label<'_> {
        Label { kind: "tag", name: &self.cx.cluster_tag }
    }

    fn id(_: &Vec<String>) -> &str {
        ""
    }

    async fn find(&self) -> Result<Option<Vec<String>>> {
        let mut tagged = self.candidates().await?;
        tagged.retain(|resource| resource.tags.value(&self.cx.cluster_tag).is_some());
        if tagged.is_empty() {
            return Ok(None);
        }
        Ok(Some(tagged.into_iter().map(|resource| resource.id).collect()))
    }

    async fn delete(&self, tagged: &Vec<String>) -> Result<()> {
        self.change("DeleteTags", tagged).await
    }
}

/// The resources that should have the tag.
struct TagSpec<'a> {
    tag: &'a ClusterTag<'a>,
    ids: Vec<String>,
}

impl TagSpec<'_> {
    fn lacking(&self, tagged: Option<&Vec<String>>) -> Vec<String> {
        self.ids.iter().filter(|id| !tagged.is_some_and(|tagged| tagged.contains(id))).cloned().collect()
    }
}

impl Spec<ClusterTag<'_>> for TagSpec<'_> {
    fn diff(&self, tagged: Option<&Vec<String>>) -> Vec<Difference> {
        self.lacking(tagged).iter().filter_map(|id| Difference::between("resource", "", id)).collect()
    }

    async fn create(&self) -> Result<Vec<String>> {
        self.update(&Vec::new()).await
    }

    fn can_update_outlast_the_cluster(&self) -> bool {
        true
    }

    async fn update(&self, tagged: &Vec<String>) -> Result<Vec<String>> {
        self.tag.change("CreateTags", &self.lacking(Some(tagged))).await.map(|()| self.ids.clone())
    }

    fn planned(&self, _: Option<Vec<String>>) -> Vec<String> {
        self.ids.clone()
    }
}
