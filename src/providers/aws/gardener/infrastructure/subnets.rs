//! The cluster's own subnets.

use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{Kind, Result, StepResult, pass::Label, resource::Resource};

use super::{
    config::{Config, Purpose, Zone},
    context::{Context, difference},
    ipv6, keys,
    own::Own,
    validate::lies_in,
    vpc::is_same_range,
};
use crate::client::{HostNames, List, Object, Service, Subnet, parameters};

/// One subnet that the cluster should have.
pub struct Wanted<'a> {
    pub zone: &'a Zone,
    pub purpose: Purpose,
    name: String,
    /// Empty in a subnet that has only IPv6.
    ipv4: &'a str,
    /// The range that it gets if it has none. Empty without IPv6.
    ipv6: String,
}

/// The three subnets of each zone. `listed` are all of the VPC's.
pub fn wanted<'a>(
    cx: &Context<'_>,
    config: &'a Config,
    suffixes: &[String],
    ipv6_block: Option<&str>,
    listed: &[Subnet],
) -> Vec<Wanted<'a>> {
    let mut all = Vec::new();
    for (zone, suffix) in config.zones.iter().zip(suffixes) {
        for purpose in Purpose::ALL {
            let name = cx.named(&format!("{}-{suffix}", purpose.name()));
            let ipv4 = config.range_of(zone, purpose).unwrap_or_default();
            all.push(Wanted { zone, purpose, name, ipv4, ipv6: String::new() });
        }
    }
    let Some(block) = ipv6_block else { return all };
    let has_block = |wanted: &Wanted<'_>| {
        listed.iter().any(|subnet| wanted.is(cx, subnet) && subnet.ipv6_blocks.taken().next().is_some())
    };
    let lacking = Vec::from_iter(all.iter_mut().filter(|wanted| !has_block(wanted)));
    let numbers = Vec::from_iter(lacking.iter().map(|wanted| 3 * wanted.zone.index + wanted.purpose as usize));
    let taken = Vec::from_iter(listed.iter().flat_map(|subnet| subnet.ipv6_blocks.taken()));
    for (wanted, range) in lacking.into_iter().zip(ipv6::allocate(block, &numbers, &taken)) {
        wanted.ipv6 = range.unwrap_or_default();
    }
    all
}

impl Wanted<'_> {
    fn key(&self) -> String {
        keys::of_zone(&self.zone.name, self.purpose.key())
    }

    fn has_range_of(&self, subnet: &Subnet) -> bool {
        is_same_range(self.ipv4, &subnet.cidr_block)
    }

    fn is(&self, cx: &Context<'_>, subnet: &Subnet) -> bool {
        let is_like = subnet.name() == self.name || (!self.ipv4.is_empty() && self.has_range_of(subnet));
        cx.pass.recall(&self.key()).as_ref() == Some(&subnet.id)
            || (cx.owns(&subnet.tags) && subnet.availability_zone == self.zone.name && is_like)
    }

    /// Fails if the subnet exists with another range, or if another subnet has its range.
    pub fn check(&self, cx: &Context<'_>, config: &Config, listed: &[Subnet]) -> Result<()> {
        let wrong = |cause| Err(Kind::Configuration.in_field(&self.zone.field(self.purpose.field()), cause));
        let own = listed.iter().find(|subnet| self.is(cx, subnet));
        if config.needs_ipv6_block
            && self.ipv6.is_empty()
            && own.is_none_or(|own| own.ipv6_blocks.taken().next().is_none())
        {
            return Err(Kind::Blocked.because(format!("the VPC has no free IPv6 range for the subnet {}", self.name)));
        }
        let overlaps = |other: &&Subnet| lies_in(self.ipv4, &other.cidr_block) || lies_in(&other.cidr_block, self.ipv4);
        match (own, listed.iter().find(overlaps)) {
            // A Shoot that has gone from dual stack to IPv6 alone keeps its subnets as they are.
            (Some(own), _) if !self.ipv4.is_empty() && !self.has_range_of(own) => {
                wrong(format!("cannot change, and the subnet {} has {:?}", own.id, own.cidr_block))
            }
            (None, Some(other)) => wrong(format!("overlaps the subnet {} with {}", other.id, other.cidr_block)),
            _ => Ok(()),
        }
    }

    pub async fn ensure(&self, cx: &Context<'_>, vpc: &str) -> StepResult<Subnet> {
        let is_native = self.ipv4.is_empty();
        let planned = Subnet {
            availability_zone: self.zone.name.clone(),
            cidr_block: self.ipv4.to_owned(),
            ipv6_blocks: if self.ipv6.is_empty() { List::default() } else { List::of_range(&self.ipv6) },
            host_names: HostNames { form: String::new(), has_aaaa_record: is_native },
            ..Subnet::default()
        };
        let own = Own::new(cx, &self.name, self.key())
            .within(vpc)
            .tagged(self.purpose.role_tag(), "1")
            .or_like(|subnet: &Subnet| !is_native && self.has_range_of(subnet))
            .only_if(|subnet| subnet.availability_zone == self.zone.name)
            .with("VpcId", vpc)
            .showing("zone", "AvailabilityZone", &self.zone.name)
            .showing("cidr", "CidrBlock", self.ipv4)
            .showing("IPv6 cidr", "Ipv6CidrBlock", &self.ipv6)
            .with("Ipv6Native", if is_native { "true" } else { "" })
            .planning(planned);
        let mut subnet = own.ensure().await?;
        // EC2 refuses the settings for IPv6 until the block is associated.
        let is_ready = |subnet: &Subnet| !is_native || subnet.ipv6_blocks.associated().next().is_some();
        if !is_ready(&subnet) && !cx.pass.is_dry_run() {
            let fresh = cx.pass.about(own.label(), cx.reread(&subnet.id).await)?.filter(is_ready);
            subnet = cx
                .pass
                .about(own.label(), fresh.ok_or_else(|| Kind::Waiting.because("AWS is still associating its block")))?;
        }
        let lacks_block = !self.ipv6.is_empty() && subnet.ipv6_blocks.taken().next().is_none();
        self.ensure_settings(cx, own.label().name, &subnet, lacks_block).await?;
        if lacks_block {
            subnet.ipv6_blocks = List::of_range(&self.ipv6);
        }
        Ok(subnet)
    }

    async fn ensure_settings(
        &self,
        cx: &Context<'_>,
        name: &str,
        subnet: &Subnet,
        lacks_block: bool,
    ) -> StepResult<()> {
        let settings = settings_to_change(subnet);
        let mut differences = Vec::from_iter(settings.iter().map(|(_, shown)| shown.clone()));
        differences.extend(lacks_block.then(|| difference("IPv6 cidr", "", &self.ipv6)));
        let writes = async {
            let of_subnet = |name, value| parameters([("SubnetId", subnet.id.as_str()), (name, value)]);
            if lacks_block {
                cx.write(Service::Ec2, "AssociateSubnetCidrBlock", of_subnet("Ipv6CidrBlock", &self.ipv6)).await?;
            }
            // EC2 takes one attribute at a time.
            for (parameter, shown) in &settings {
                cx.write(Service::Ec2, "ModifySubnetAttribute", of_subnet(parameter, &shown.after)).await?;
            }
            Ok(())
        };
        cx.adjust(Label { kind: "settings of subnet", name }, Action::Update, &subnet.id, differences, writes).await
    }
}

/// Each with its parameter. Without IPv4, nodes need DNS64 to reach IPv4 hosts, and have no address to be named after.
fn settings_to_change(subnet: &Subnet) -> Vec<(&'static str, Difference)> {
    let is_native = subnet.cidr_block.is_empty();
    let form = if is_native { "resource-name" } else { "ip-name" };
    let HostNames { form: has_form, has_aaaa_record } = &subnet.host_names;
    let settings = [
        ("MapPublicIpOnLaunch.Value", Difference::between("public addresses", subnet.map_public_ip_on_launch, false)),
        ("EnableDns64.Value", Difference::between("DNS64", subnet.enable_dns64, is_native)),
        (
            "EnableResourceNameDnsAAAARecordOnLaunch.Value",
            Difference::between("AAAA records", has_aaaa_record, is_native),
        ),
        (
            "PrivateDnsHostnameTypeOnLaunch",
            Difference::between("host names", has_form, form).filter(|_| !has_form.is_empty()),
        ),
    ];
    settings.into_iter().filter_map(|(parameter, difference)| Some((parameter, difference?))).collect()
}
