//! Everything in an account and region that bears Kubermatic's tags or, in IAM, its names.

use trowel_cloud::{inventory::marked, pass::Label};

use super::context::{CLUSTER_TAG, Context, OWNER_TAG};
use crate::client::{InstanceProfile, List, Role, SecurityGroup, Service, Tag, Tagged, account_of};

pub async fn search(cx: &Context<'_>) {
    let session = &cx.session;
    let scope = async {
        let actor = session.actor().await?;
        Ok(format!("account {} in {}", account_of(&actor).unwrap_or_default(), session.region.name))
    };
    let search = async {
        let (groups, subnets, tables) = futures::try_join!(
            session.describe::<SecurityGroup>("DescribeSecurityGroups", &[]),
            session.describe::<Tagged>("DescribeSubnets", &[]),
            session.describe::<Tagged>("DescribeRouteTables", &[]),
        )?;
        let own = |group: &SecurityGroup| {
            marked(Label { kind: "security group", name: &group.name }, &group.id, named_in(&group.tags, OWNER_TAG))
        };
        let mut found = Vec::from_iter(groups.iter().filter_map(own));
        for cluster in subnets.iter().chain(&tables).flat_map(|resource| named_in(&resource.tags, CLUSTER_TAG)) {
            let tag = marked(Label { kind: "tag", name: &format!("{CLUSTER_TAG}{cluster}") }, "", [cluster]);
            found.extend(tag.filter(|tag| !found.contains(tag)));
        }
        if cx.spec.leaves_iam_alone {
            return Ok(found);
        }
        // IAM's lists leave the tags out.
        let listed = futures::try_join!(
            session.list::<Role>(Service::Iam, "ListRoles", Vec::new()),
            session.list::<InstanceProfile>(Service::Iam, "ListInstanceProfiles", Vec::new()),
        );
        let (roles, profiles) = cx.input.pass.foresee("what else is in IAM", listed).unwrap_or_default();
        for Role { name, arn, .. } in &roles {
            let stem = name.strip_suffix("-worker").or(name.strip_suffix("-control-plane"));
            found.extend(marked(
                Label { kind: "role", name },
                arn,
                stem.and_then(|stem| stem.strip_prefix("kubernetes-")),
            ));
        }
        for InstanceProfile { name, arn, .. } in &profiles {
            found.extend(marked(Label { kind: "instance profile", name }, arn, name.strip_prefix("kubernetes-")));
        }
        Ok(found)
    };
    cx.input.pass.survey(scope, search).await;
}

/// The clusters that the tags with this prefix name. A tag with a value, such as `owned`, is another installer's.
fn named_in<'a>(tags: &'a List<Tag>, start: &'a str) -> impl Iterator<Item = &'a str> {
    tags.items.iter().filter(|tag| tag.value.is_empty()).filter_map(move |tag| tag.key.strip_prefix(start))
}
