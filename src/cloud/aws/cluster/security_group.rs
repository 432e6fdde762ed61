//! The nodes' security group. One that the user supplied gets no rule.

use ipnet::IpNet;
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference},
};
use trowel_kubermatic::{Family, Networking, PortRange, annotation::ADOPTED_RULES};

use super::{CLOUD, Context, LEGACY_GROUP, patiently};
use crate::{
    Kind, Result,
    aws::client::{List, NetworkInterface, Parameters, Peer, Permission, SecurityGroup, Service, parameters},
    kubermatic::{
        ingress::{Ingress, Opening, Present, Source, Traffic},
        irreplaceable, missing,
    },
    pass::{Label, Step, all},
    resource::{Resource, Spec},
};

const FIELD: &str = "securityGroupID";
/// In the pass's state, from the create until a read has shown the group.
const UNSEEN: &str = "new security group";

pub async fn ensure(cx: &Context<'_>, vpc: &str, networking: &Networking) -> Step<SecurityGroup> {
    let (pass, group) = (cx.input.pass, Group::new(cx, &cx.input.ledger.field(FIELD), vpc));
    let found = match pass.find(&group).await?.inspect(|_| pass.forget(UNSEEN)) {
        None if pass.recall(UNSEEN).is_some() => {
            return Err(pass.stop_step(group.label(), Kind::Waiting.because("waiting for EC2 to list it")));
        }
        None if !group.id.is_empty() => return Err(pass.stop_step(group.label(), irreplaceable(CLOUD, FIELD))),
        Some(found) if !group.is_own(&found) => pass.leave(&group, found),
        _ => {
            let ingress = Ingress::new(networking, [None].into_iter(), cx.input.cluster.annotation(ADOPTED_RULES));
            let spec = GroupSpec { group: &group, ingress, tagged: true };
            pass.ensure(&group, &spec).await.inspect(|found| spec.ingress.settle(&cx.input, &present(found)))?
        }
    };
    cx.input.ledger.write(FIELD, &found.id);
    Ok(found)
}

/// The first numbered migration. As in 2020, it is for the user's group too.
pub async fn allow_icmp(cx: &Context<'_>) -> Step<()> {
    let (pass, group) = (cx.input.pass, Group::new(cx, &cx.input.ledger.field(FIELD), ""));
    if group.id.is_empty() {
        return Ok(());
    }
    pass.find(&group).await?.ok_or_else(|| pass.stop_step(group.label(), missing(CLOUD, FIELD)))?;
    pass.ensure(&group, &GroupSpec { group: &group, ingress: Ingress::only_icmp(), tagged: false }).await.map(drop)
}

/// Returns the IDs of those that are gone now.
pub async fn remove(cx: &Context<'_>) -> Step<Vec<String>> {
    let (pass, named) = (cx.input.pass, Group::new(cx, &cx.input.ledger.field(FIELD), ""));
    // By tag, since Kubermatic replaces a lost group without being able to record the new ID.
    let tagged = cx.session.describe("DescribeSecurityGroups", &[("tag-key", &cx.owner_tag)]).await;
    let mut found: Vec<SecurityGroup> = pass.about(named.label(), tagged)?;
    if cx.input.ledger.owns(LEGACY_GROUP) && !named.id.is_empty() && found.iter().all(|it| it.id != named.id) {
        found.extend(pass.find(&named).await?);
    }
    found.retain(|found| named.is_own(found));
    let groups: Vec<_> = found.iter().map(|found| Group::new(cx, &found.id, "")).collect();
    all(groups.iter().zip(&found).map(|(group, found)| pass.remove(group, Some(found))).collect()).await?;
    Ok(found.into_iter().map(|found| found.id).collect())
}

/// The one with this ID or, without an ID, the one with the default name.
struct Group<'a> {
    cx: &'a Context<'a>,
    id: String,
    name: String,
    /// Empty: any.
    vpc: &'a str,
}

impl<'a> Group<'a> {
    fn new(cx: &'a Context<'a>, id: &str, vpc: &'a str) -> Self {
        Self { cx, id: id.to_owned(), name: cx.input.cluster.default_name(), vpc }
    }

    fn is_own(&self, found: &SecurityGroup) -> bool {
        self.cx.is_tagged(&found.tags) || (self.cx.input.ledger.owns(LEGACY_GROUP) && found.id == self.id)
    }

    /// As far as the keys may list them.
    async fn users(&self, id: &str) -> Vec<Blocker> {
        let (session, own) = (&self.cx.session, [("group-id", id)]);
        let (interfaces, groups) = futures::join!(
            session.describe::<NetworkInterface>("DescribeNetworkInterfaces", &own),
            session.describe::<SecurityGroup>("DescribeSecurityGroups", &[])
        );
        let interfaces = interfaces.into_iter().flatten().map(|it| {
            let owner = format!("{} {}", it.attachment.instance_id, it.description);
            Blocker::new("network interface", &it.network_interface_id, owner.trim())
        });
        let refers = |group: &SecurityGroup| {
            group.id != id && group.permissions.items.iter().flat_map(|it| &it.groups.items).any(|peer| peer.id == id)
        };
        let groups =
            groups.into_iter().flatten().filter(refers).map(|it| Blocker::new("security group", &it.id, it.name));
        interfaces.chain(groups).collect()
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

    async fn find(&self) -> Result<Option<SecurityGroup>> {
        let mut filters = vec![if self.id.is_empty() { ("group-name", &*self.name) } else { ("group-id", &*self.id) }];
        filters.extend((!self.vpc.is_empty()).then_some(("vpc-id", self.vpc)));
        let found: Vec<SecurityGroup> = self.cx.session.describe("DescribeSecurityGroups", &filters).await?;
        Ok(found.into_iter().find(|it| if self.id.is_empty() { it.name == self.name } else { it.id == self.id }))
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
    tagged: bool,
}

impl Spec<Group<'_>> for GroupSpec<'_> {
    fn diff(&self, found: Option<&SecurityGroup>) -> Vec<Difference> {
        let tag = self.group.cx.lacking_tag(found.map(|it| &it.tags)).filter(|_| self.tagged);
        tag.into_iter().chain(self.ingress.diff(&found.map(present).unwrap_or_default())).collect()
    }

    async fn create(&self) -> Result<SecurityGroup> {
        let Group { cx, name, vpc, .. } = self.group;
        let description = format!("Security group for the Kubernetes cluster {}", cx.input.cluster.name());
        let asked = parameters([
            ("GroupName", name.as_str()),
            ("GroupDescription", &description),
            ("VpcId", vpc),
            ("TagSpecification.1.ResourceType", "security-group"),
            ("TagSpecification.1.Tag.1.Key", &cx.owner_tag),
            ("TagSpecification.1.Tag.1.Value", ""),
        ]);
        let id: String = cx.session.create(Service::Ec2, "CreateSecurityGroup", asked).await?;
        cx.input.pass.remember(UNSEEN, &id);
        Ok(SecurityGroup { id, tags: cx.with_tag(List::default()), ..self.planned(None) })
    }

    async fn update(&self, found: &SecurityGroup) -> Result<SecurityGroup> {
        let (Group { cx, .. }, id, present) = (self.group, &found.id, present(found));
        if self.tagged && !cx.is_tagged(&found.tags) {
            let asked = parameters([("ResourceId.1", id.as_str()), ("Tag.1.Key", &cx.owner_tag), ("Tag.1.Value", "")]);
            self.group.write("CreateTags", asked).await?;
        }
        // The new ones first, so that a source that is in both is never shut out.
        let stale = self.ingress.stale(&present).into_iter().map(|rule| (rule.opening, None)).collect();
        for (verb, rules) in [("Authorize", self.ingress.missing(&present)), ("Revoke", stale)] {
            if !rules.is_empty() {
                let action = format!("{verb}SecurityGroupIngress");
                self.group.write(&action, permissions(id, &rules)).await.map_err(patiently)?;
            }
        }
        Ok(found.clone())
    }

    fn planned(&self, found: Option<SecurityGroup>) -> SecurityGroup {
        found.unwrap_or(SecurityGroup { id: UNKNOWN.to_owned(), name: self.group.name.clone(), ..Default::default() })
    }
}

/// One permission for each rule.
fn permissions(group: &str, rules: &[(Opening, Option<&str>)]) -> Parameters {
    let mut asked = parameters([("GroupId", group)]);
    for (n, (Opening(traffic, source), description)) in (1..).zip(rules) {
        let (peers, key, peer) = match source {
            Source::Members(_) => ("Groups", "GroupId", group.to_owned()),
            Source::Range(IpNet::V4(range)) => ("IpRanges", "CidrIp", range.to_string()),
            Source::Range(IpNet::V6(range)) => ("Ipv6Ranges", "CidrIpv6", range.to_string()),
        };
        let (protocol, ports) = match *traffic {
            Traffic::All => ("-1", None),
            Traffic::Icmp => (if key == "CidrIpv6" { "icmpv6" } else { "icmp" }, Some([-1, -1])),
            Traffic::Tcp(PortRange(first, last)) => ("tcp", Some([first, last].map(i32::from))),
            Traffic::Udp(PortRange(first, last)) => ("udp", Some([first, last].map(i32::from))),
        };
        let mut set = |name: &str, value: String| asked.push((format!("IpPermissions.{n}.{name}"), value));
        set("IpProtocol", protocol.to_owned());
        ["FromPort", "ToPort"]
            .into_iter()
            .zip(ports.into_iter().flatten())
            .for_each(|(end, port)| set(end, port.to_string()));
        set(&format!("{peers}.1.{key}"), peer);
        description.iter().for_each(|text| set(&format!("{peers}.1.Description"), (*text).to_owned()));
    }
    asked
}

/// Without the rules that could be none of ours.
fn present(group: &SecurityGroup) -> Vec<Present> {
    let rule = |permission: &Permission, peer: &Peer| {
        let source = if peer.id == group.id {
            Source::Members(None)
        } else {
            Source::Range(peer.id.parse::<IpNet>().ok()?.trunc())
        };
        let family = if let Source::Range(range) = source { Some(Family::of(range)) } else { None };
        let ports = || Some(PortRange(permission.from_port.parse().ok()?, permission.to_port.parse().ok()?));
        let any_type = matches!(permission.from_port.as_str(), "" | "-1");
        let traffic = match (permission.ip_protocol.as_str(), family) {
            ("-1", _) => Traffic::All,
            ("tcp" | "6", _) => Traffic::Tcp(ports()?),
            ("udp" | "17", _) => Traffic::Udp(ports()?),
            ("icmp" | "1", Some(Family::Ipv4)) | ("icmpv6" | "58", Some(Family::Ipv6)) if any_type => Traffic::Icmp,
            _ => return None,
        };
        Some(Present { opening: Opening(traffic, source), description: peer.description.clone(), id: String::new() })
    };
    let mut rules = Vec::new();
    for permission in &group.permissions.items {
        let peers = [&permission.groups, &permission.ip_ranges, &permission.ipv6_ranges];
        rules.extend(peers.into_iter().flat_map(|peers| &peers.items).filter_map(|peer| rule(permission, peer)));
    }
    rules
}
