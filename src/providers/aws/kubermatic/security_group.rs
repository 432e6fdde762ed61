//! The nodes' security group.
//!
//! One that the user supplied gets the rule without which the nodes cannot reach each other. Unlike
//! Kubermatic, Trowel opens it to nobody else.

use parking_lot::Mutex;
use trowel_actuator::kubermatic::{
    NodePortRules,
    ingress::{Ingress, Present},
    missing,
    opening::{Opening, Source},
};
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference, resource::Standing},
};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult, Stopped, all},
    resource::{Resource, Spec},
};
use trowel_kubermatic::{Networking, annotation::ADOPTED_RULES};

use super::{
    context::{CLOUD, Context, LEGACY_GROUP, wait_if_stale},
    permissions::{permissions, present},
};
use crate::client::{List, NetworkInterface, Parameters, SecurityGroup, Service, Tagged, parameters};

const FIELD: &str = "securityGroupID";
const AUTHORIZE: &str = "AuthorizeSecurityGroupIngress";
/// A key in the pass's state, which is set from the create until a read has shown the group.
const UNSEEN: &str = "new security group";

pub async fn ensure(
    cx: &Context<'_>,
    vpc: &str,
    route_table: &Tagged,
    networking: &Networking,
) -> StepResult<SecurityGroup> {
    let pass = cx.input.pass;
    let group = Group::new(cx, &cx.input.draft.field(FIELD), vpc);
    let found = pass.find(&group).await?;
    if found.is_none() && !group.id.is_empty() {
        // The tag is set only once the group has been found, so without it the ID is a mistake.
        if route_table.tags.value(&cx.cluster_tag).is_none() {
            return Err(pass.stop_step(group.label(), missing(CLOUD, FIELD)));
        }
        return Err(replace_lost(&group, networking).await);
    }
    let found = ensure_group(&group, networking).await?;
    cx.input.draft.write(FIELD, &found.id);
    Ok(found)
}

/// Kubermatic makes a lost group again, and its webhook then refuses the new ID. So the pass fails
/// here too, but it says which group is ready.
async fn replace_lost(lost: &Group<'_>, networking: &Networking) -> Stopped {
    let replacement = match ensure_group(&Group::new(lost.cx, "", lost.vpc), networking).await {
        Ok(replacement) => replacement,
        Err(stopped) => return stopped,
    };
    let error = missing(CLOUD, FIELD).advice(format!(
        "its replacement is {}, but Kubermatic's webhook refuses any other ID there; set the field, and that of the \
         MachineDeployments, while the webhook is switched off",
        replacement.id
    ));
    // An inventory already lists a replacement that has yet to be made as missing.
    lost.cx.input.pass.stop_step(lost.label(), Error { is_absence: replacement.id != UNKNOWN, ..error })
}

async fn ensure_group(group: &Group<'_>, networking: &Networking) -> StepResult<SecurityGroup> {
    let cx = group.cx;
    let pass = cx.input.pass;
    let found = pass.find(group).await?;
    if found.is_some() {
        pass.forget(UNSEEN);
    } else if pass.recall(UNSEEN).is_some() {
        return Err(pass.stop_step(group.label(), Kind::Waiting.because("waiting for EC2 to list it")));
    }
    let ingress = Ingress::new(networking, [None].into_iter(), cx.input.cluster.annotation(ADOPTED_RULES));
    let node_ports = NodePortRules::new(pass, networking);
    match found {
        Some(found) if !group.is_own(&found) => return ensure_users_group(group, ingress).await,
        Some(_) => {}
        None => node_ports.announce(),
    }
    let spec = GroupSpec { node_ports: Some(&node_ports), ..GroupSpec::new(group, ingress, Scope::Everything) };
    let found = pass.ensure(group, &spec).await?;
    node_ports.are_in_place();
    // After a refusal the annotation stays as it is, or it would forget the rules that are still to be removed.
    if !*spec.was_refused.lock() {
        spec.ingress.settle(&cx.input, &present(&found));
    }
    Ok(found)
}

async fn ensure_users_group(group: &Group<'_>, ingress: Ingress) -> StepResult<SecurityGroup> {
    let pass = group.cx.input.pass;
    let spec = GroupSpec::new(group, ingress, Scope::BetweenMembers);
    let found = pass.ensure(group, &spec).await?;
    pass.list(group.label(), Standing::Used, &found.id);
    for (opening, _) in spec.ingress.missing(&present(&found)) {
        if !is_between_members(&opening) {
            pass.warn(format!(
                "the security group {} is the user's, so it does not get Kubermatic's rule {opening}; \
                 add that by hand if it is wanted",
                found.id
            ));
        }
    }
    Ok(found)
}

/// The first numbered migration. As in 2020, it is for the user's group too.
pub async fn allow_icmp(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let group = Group::new(cx, &cx.input.draft.field(FIELD), "");
    if group.id.is_empty() {
        return Ok(());
    }
    pass.find(&group).await?.ok_or_else(|| pass.stop_step(group.label(), missing(CLOUD, FIELD)))?;
    pass.ensure(&group, &GroupSpec::new(&group, Ingress::only_icmp(), Scope::Rules)).await.map(drop)
}

/// Returns the IDs of those that are gone now.
pub async fn remove(cx: &Context<'_>) -> StepResult<Vec<String>> {
    let pass = cx.input.pass;
    let named = Group::new(cx, &cx.input.draft.field(FIELD), "");
    let by_name = Group::new(cx, "", "");
    let look = || async {
        // By tag, since a lost group is replaced without its new ID being recorded.
        let mut found: Vec<SecurityGroup> =
            cx.session.describe("DescribeSecurityGroups", &[("tag-key", &cx.owner_tag)]).await?;
        if !named.id.is_empty() && found.iter().all(|group| group.id != named.id) {
            found.extend(named.find().await?);
        }
        Ok(if found.is_empty() { None } else { Some(found) })
    };
    let label = by_name.label();
    let found = if cx.input.is_known_missing(label) { look().await } else { pass.look_until_sure(label, look).await };
    let mut found = pass.about(named.label(), found)?.unwrap_or_default();
    found.retain(|found| named.is_own(found));
    // A create that is in doubt is noted under the group's name.
    if found.iter().any(|found| found.name == by_name.name) {
        pass.pending_creates().resolve(label);
    } else {
        pass.remove(&by_name, None).await?;
    }
    let groups: Vec<_> = found.iter().map(|found| Group::new(cx, &found.id, "")).collect();
    all(groups.iter().zip(&found).map(|(group, found)| pass.remove(group, Some(found))).collect()).await?;
    cx.input.note_missing(label);
    NodePortRules::went_with_their_group(pass);
    Ok(found.into_iter().map(|found| found.id).collect())
}

/// The one with this ID or, without an ID, the one with the default name.
struct Group<'a> {
    cx: &'a Context<'a>,
    id: String,
    name: String,
    /// Empty if the group may be in any VPC.
    vpc: &'a str,
}

impl<'a> Group<'a> {
    fn new(cx: &'a Context<'a>, id: &str, vpc: &'a str) -> Self {
        Self { cx, id: id.to_owned(), name: cx.input.cluster.default_name(), vpc }
    }

    fn is_own(&self, found: &SecurityGroup) -> bool {
        self.cx.is_tagged(&found.tags) || (self.cx.input.draft.owns(LEGACY_GROUP) && found.id == self.id)
    }

    /// The network interfaces and the other groups that use the group, as far as the credentials may list them.
    async fn users(&self, id: &str) -> Vec<Blocker> {
        let session = &self.cx.session;
        let own = [("group-id", id)];
        let (interfaces, groups) = futures::join!(
            session.describe::<NetworkInterface>("DescribeNetworkInterfaces", &own),
            session.describe::<SecurityGroup>("DescribeSecurityGroups", &[])
        );
        let mut users = Vec::from_iter(interfaces.unwrap_or_default().iter().map(NetworkInterface::blocker));
        for group in groups.unwrap_or_default() {
            let permissions = group.permissions.items.iter().chain(&group.outbound_permissions.items);
            let refers_to_it = permissions.flat_map(|permission| &permission.groups.items).any(|peer| peer.id == id);
            if group.id != id && refers_to_it {
                users.push(Blocker::new("security group", &group.id, group.name));
            }
        }
        users
    }

    async fn write(&self, action: &str, asked: Parameters) -> Result<()> {
        self.cx.session.write(Service::Ec2, action, asked).await.map(drop)
    }
}

impl Resource for Group<'_> {
    type Found = SecurityGroup;

    fn label(&self) -> Label<'_> {
        Label { kind: "security group", name: if self.id.is_empty() { &self.name } else { &self.id } }
    }

    fn id(found: &SecurityGroup) -> &str {
        &found.id
    }

    fn is_expected(&self) -> bool {
        !self.id.is_empty()
    }

    async fn find(&self) -> Result<Option<SecurityGroup>> {
        let mut filters = vec![if self.id.is_empty() { ("group-name", &*self.name) } else { ("group-id", &*self.id) }];
        if !self.vpc.is_empty() {
            filters.push(("vpc-id", self.vpc));
        }
        let found: Vec<SecurityGroup> = self.cx.session.describe("DescribeSecurityGroups", &filters).await?;
        Ok(found
            .into_iter()
            .find(|group| if self.id.is_empty() { group.name == self.name } else { group.id == self.id }))
    }

    async fn delete(&self, found: &SecurityGroup) -> Result<()> {
        match self.write("DeleteSecurityGroup", parameters([("GroupId", &*found.id)])).await {
            Err(error) if error.kind == Kind::Blocked => Err(error
                .advice("remove the network interfaces, and the other groups' rules, that use it")
                .with_blockers(self.users(&found.id).await)),
            result => result,
        }
    }
}

struct GroupSpec<'a> {
    group: &'a Group<'a>,
    ingress: Ingress,
    scope: Scope,
    /// `None` if the scope does not cover the rules for the node ports.
    node_ports: Option<&'a NodePortRules<'a>>,
    /// The credentials lack the right for a change that the cluster can do without.
    was_refused: Mutex<bool>,
}

/// How much of the group is brought in line.
#[derive(PartialEq)]
enum Scope {
    /// Its rules and its owner tag.
    Everything,
    Rules,
    /// Only the rule between its members.
    BetweenMembers,
}

impl<'a> GroupSpec<'a> {
    fn new(group: &'a Group<'a>, ingress: Ingress, scope: Scope) -> Self {
        Self { group, ingress, scope, node_ports: None, was_refused: Mutex::new(false) }
    }

    /// The missing rules, each with the description that it is to have.
    fn rules_to_add(&self, present: &[Present]) -> Vec<(Opening, Option<&'static str>)> {
        let mut rules = self.ingress.missing(present);
        if self.scope == Scope::BetweenMembers {
            rules.retain(|(opening, _)| is_between_members(opening));
        }
        rules
    }

    async fn add_rules(&self, found: &SecurityGroup, rules: &[(Opening, Option<&str>)]) -> Result<()> {
        let write = async { self.group.write(AUTHORIZE, permissions(&found.id, rules)).await.map_err(wait_if_stale) };
        let lacks_node_ports = |group: &SecurityGroup| self.ingress.lacks_node_ports(&present(group));
        let are_visible = || async { Ok(self.group.find().await?.is_some_and(|group| !lacks_node_ports(&group))) };
        match self.node_ports {
            Some(node_ports) if lacks_node_ports(found) => node_ports.add(write, are_visible).await,
            _ => write.await,
        }
    }

    /// Makes a change whose refusal is only worth a warning.
    async fn write_if_allowed(&self, action: &str, asked: Parameters, consequence: &str) -> Result<()> {
        match self.group.write(action, asked).await {
            Err(error) if error.kind == Kind::Unauthorized => {
                *self.was_refused.lock() = true;
                let label = self.group.label();
                self.group.cx.input.pass.warn(format!("{label}: the credentials lack ec2:{action}, so {consequence}"));
                Ok(())
            }
            result => result.map_err(wait_if_stale),
        }
    }
}

impl Spec<Group<'_>> for GroupSpec<'_> {
    fn diff(&self, found: Option<&SecurityGroup>) -> Vec<Difference> {
        let present = found.map(present).unwrap_or_default();
        if self.scope == Scope::BetweenMembers {
            let rules = self.rules_to_add(&present).into_iter();
            return rules.filter_map(|(opening, _)| Difference::between("rule", "", opening)).collect();
        }
        let mut differences = Vec::new();
        if self.scope == Scope::Everything {
            differences.extend(self.group.cx.owner_tag_difference(found.map(|found| &found.tags)));
        }
        differences.extend(self.ingress.diff(&present));
        differences
    }

    async fn create(&self) -> Result<SecurityGroup> {
        let Group { cx, name, vpc, .. } = self.group;
        // An earlier read of this pass has shown it, and the next pass will tell which read was right.
        if self.scope != Scope::Everything || !self.group.id.is_empty() {
            return Err(Kind::Waiting.because("EC2 has stopped listing it"));
        }
        let description = format!("Security group for the Kubernetes cluster {}", cx.input.cluster.name());
        let asked = parameters([
            ("GroupName", name.as_str()),
            ("GroupDescription", &description),
            ("VpcId", vpc),
            ("TagSpecification.1.ResourceType", "security-group"),
            ("TagSpecification.1.Tag.1.Key", &cx.owner_tag),
            ("TagSpecification.1.Tag.1.Value", ""),
        ]);
        let id: String = cx.session.create(Service::Ec2, "CreateSecurityGroup", asked).await.map_err(wait_if_stale)?;
        cx.input.pass.remember(UNSEEN, &id);
        Ok(SecurityGroup { id, tags: cx.with_tag(List::default()), ..self.planned(None) })
    }

    async fn update(&self, found: &SecurityGroup) -> Result<SecurityGroup> {
        let Group { cx, .. } = self.group;
        let id = &found.id;
        let present = present(found);
        if self.scope == Scope::Everything && !cx.is_tagged(&found.tags) {
            let asked = parameters([("ResourceId.1", id.as_str()), ("Tag.1.Key", &cx.owner_tag), ("Tag.1.Value", "")]);
            self.group.write("CreateTags", asked).await.map_err(wait_if_stale)?;
        }
        // The new ones first, so that a source that is in both is never shut out.
        let added = self.rules_to_add(&present);
        if self.scope == Scope::BetweenMembers {
            let consequence = "it lacks the rule that lets the nodes reach each other";
            self.write_if_allowed(AUTHORIZE, permissions(id, &added), consequence).await?;
            return Ok(found.clone());
        }
        if !added.is_empty() {
            self.add_rules(found, &added).await?;
        }
        let stale: Vec<_> = self.ingress.stale(&present).into_iter().map(|rule| (rule.opening, None)).collect();
        if !stale.is_empty() {
            // Kubermatic never removes a rule, and so does not need this right.
            let consequence = "the node ports stay open to sources that the spec no longer names";
            self.write_if_allowed("RevokeSecurityGroupIngress", permissions(id, &stale), consequence).await?;
        }
        Ok(found.clone())
    }

    fn planned(&self, found: Option<SecurityGroup>) -> SecurityGroup {
        found.unwrap_or(SecurityGroup { id: UNKNOWN.to_owned(), name: self.group.name.clone(), ..Default::default() })
    }
}

fn is_between_members(opening: &Opening) -> bool {
    matches!(opening, Opening(_, Source::Members(_)))
}
