//! The load balancers and target groups that Kubernetes has left.

use serde::Deserialize;
use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Kind, Result, StepResult,
    pass::{Label, all},
    resource::Resource,
};

use crate::{
    client::{List, Parameters, Service, Tag, parameters},
    gardener::infrastructure::{context::Context, tags},
};

/// The most that one request for tags may name.
const TAG_BATCH: usize = 20;

/// The names that one of the three kinds has in its API.
struct Api {
    kind: &'static str,
    service: Service,
    describe: &'static str,
    delete: &'static str,
    id: &'static str,
    /// The parameter with which `DescribeTags` takes IDs.
    ids: &'static str,
}

static APIS: [Api; 3] = [
    Api {
        kind: "classic load balancer",
        service: Service::Elb,
        describe: "DescribeLoadBalancers",
        delete: "DeleteLoadBalancer",
        id: "LoadBalancerName",
        ids: "LoadBalancerNames",
    },
    Api {
        kind: "load balancer",
        service: Service::ElbV2,
        describe: "DescribeLoadBalancers",
        delete: "DeleteLoadBalancer",
        id: "LoadBalancerArn",
        ids: "ResourceArns",
    },
    Api {
        kind: "target group",
        service: Service::ElbV2,
        describe: "DescribeTargetGroups",
        delete: "DeleteTargetGroup",
        id: "TargetGroupArn",
        ids: "ResourceArns",
    },
];

/// A load balancer of either kind, or a target group.
#[derive(Clone)]
pub struct Balancer {
    api: &'static Api,
    pub name: String,
    /// Its ARN, or the name of a classic one.
    pub id: String,
    pub tags: List<Tag>,
    vpc: String,
    /// The load balancers that forward to a target group.
    used_by: Vec<String>,
}

#[derive(Deserialize)]
struct Description {
    #[serde(rename = "LoadBalancerName", alias = "TargetGroupName")]
    name: String,
    #[serde(rename = "LoadBalancerArn", alias = "TargetGroupArn")]
    arn: Option<String>,
    #[serde(default, rename = "VpcId", alias = "VPCId")]
    vpc: String,
    #[serde(default, rename = "LoadBalancerArns")]
    used_by: List<String>,
}

#[derive(Deserialize)]
struct TagDescription {
    #[serde(rename = "LoadBalancerName", alias = "ResourceArn")]
    id: String,
    #[serde(default, rename = "Tags")]
    tags: List<Tag>,
}

impl Balancer {
    /// Neither API has filters, so the whole region is listed. Tags are read only for those that are `wanted`.
    pub async fn list(cx: &Context<'_>, wanted: impl Fn(&Self) -> bool + Sync) -> Result<Vec<Self>> {
        let of_api = async |api: &'static Api| {
            let mut all = Self::list_untagged(cx, api).await?;
            all.retain(&wanted);
            for batch in all.chunks_mut(TAG_BATCH) {
                Self::add_tags(cx, api, batch).await?;
            }
            Ok::<_, trowel_cloud::Error>(all)
        };
        let (classic, newer, groups) = futures::try_join!(of_api(&APIS[0]), of_api(&APIS[1]), of_api(&APIS[2]))?;
        Ok([classic, newer, groups].concat())
    }

    async fn list_untagged(cx: &Context<'_>, api: &'static Api) -> Result<Vec<Self>> {
        let listed: Vec<Description> = cx.session.list(api.service, api.describe, Parameters::new()).await?;
        let of = |Description { name, arn, vpc, used_by }| Self {
            api,
            id: arn.unwrap_or_else(|| name.clone()),
            name,
            tags: List::default(),
            vpc,
            used_by: used_by.items,
        };
        Ok(listed.into_iter().map(of).collect())
    }

    async fn add_tags(cx: &Context<'_>, api: &Api, batch: &mut [Self]) -> Result<()> {
        let asked = (1..).zip(&*batch).map(|(n, it)| (format!("{}.member.{n}", api.ids), it.id.clone())).collect();
        let described: Vec<TagDescription> = match cx.session.list(api.service, "DescribeTags", asked).await {
            // One that has gone since the list fails the whole batch.
            Err(error) if error.kind == Kind::Gone => return Err(Kind::Waiting.because(error.message)),
            described => described?,
        };
        for balancer in batch {
            balancer.tags =
                described.iter().find(|it| it.id == balancer.id).map(|it| it.tags.clone()).unwrap_or_default();
        }
        Ok(())
    }

    pub fn kind(&self) -> &'static str {
        self.api.kind
    }

    pub fn is_target_group(&self) -> bool {
        std::ptr::eq(self.api, &APIS[2])
    }

    pub fn is_own(&self, cx: &Context<'_>) -> bool {
        self.tags.value(&cx.cluster_tag) == Some("owned")
    }
}

/// `vpcs` are those that the cluster is in.
pub async fn remove_all(cx: &Context<'_>, vpcs: &[String]) -> StepResult<()> {
    if vpcs.is_empty() {
        return Ok(());
    }
    let label = Label { kind: "load balancers of", name: cx.name };
    let listed = cx.pass.about(label, Balancer::list(cx, |it| vpcs.contains(&it.vpc)).await)?;
    let (groups, balancers): (Vec<_>, Vec<_>) = listed.iter().partition(|it| it.is_target_group());
    let own = Vec::from_iter(balancers.into_iter().filter(|it| it.is_own(cx)));
    let serves_only_ours = |group: &Balancer| {
        !group.used_by.is_empty() && group.used_by.iter().all(|id| own.iter().any(|it| it.id == *id))
    };
    let own_groups = Vec::from_iter(groups.into_iter().filter(|group| group.is_own(cx) || serves_only_ours(group)));
    all(Vec::from_iter(own_groups.iter().map(|group| tag_as_own(cx, group)))).await?;
    let remove = async |it: &Balancer| cx.pass.remove(&Left { cx, balancer: it }, Some(it)).await;
    all(Vec::from_iter(own.into_iter().map(remove))).await?;
    all(Vec::from_iter(own_groups.into_iter().map(remove))).await
}

/// Once its load balancer has gone, nothing else would show whose a target group is.
async fn tag_as_own(cx: &Context<'_>, group: &Balancer) -> StepResult<()> {
    let tag = [("Tags.member.1.Key", cx.cluster_tag.as_str()), ("Tags.member.1.Value", "owned")];
    let asked = parameters(tag.into_iter().chain([("ResourceArns.member.1", group.id.as_str())]));
    let write = async { cx.write(Service::ElbV2, "AddTags", asked).await.map(drop) };
    let has = group.tags.value(&cx.cluster_tag).unwrap_or_default();
    let changes = tags::shown(Vec::from_iter(Difference::between(&cx.cluster_tag, has, "owned")));
    cx.adjust(Label { kind: group.kind(), name: &group.name }, Action::Update, &group.id, changes, write).await
}

struct Left<'a> {
    cx: &'a Context<'a>,
    balancer: &'a Balancer,
}

impl Resource for Left<'_> {
    type Found = Balancer;

    fn label(&self) -> Label<'_> {
        Label { kind: self.balancer.kind(), name: &self.balancer.name }
    }

    fn id(found: &Balancer) -> &str {
        &found.id
    }

    async fn find(&self) -> Result<Option<Balancer>> {
        Ok(Balancer::list_untagged(self.cx, self.balancer.api).await?.into_iter().find(|it| it.id == self.balancer.id))
    }

    async fn delete(&self, found: &Balancer) -> Result<()> {
        let Api { service, delete, id, .. } = found.api;
        match self.cx.session.change(*service, delete, parameters([(*id, found.id.as_str())])).await {
            // A deleted load balancer's listeners hold their target groups a little longer.
            Err(error) if error.kind == Kind::Blocked && found.is_target_group() => {
                Err(Kind::Waiting.because(error.message))
            }
            result => result.map(drop),
        }
    }
}
