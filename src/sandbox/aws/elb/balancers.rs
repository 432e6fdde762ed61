//! Network and application load balancers, and their listeners.

use serde_json::{Value, json};

use super::placement::Placement;
use super::tags::{Tags, with_requested_tags};
use super::{Elb, Entry, arn, checked_name, invalid, name_taken, no_such_balancer, no_such_target_group, port, select};
use crate::aws::call::Call;
use crate::aws::ec2::Region;
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, new_hex_id, now};

impl Elb {
    /// Repeating it with the same settings returns the first one.
    pub(super) fn create_balancer(&mut self, call: &Call, ec2: &mut Region) -> Outcome {
        let form = call.form;
        let name = checked_name(form, "Name")?;
        let kind = form.get("Type").unwrap_or("application");
        let (short_kind, interface_type) = match kind {
            "application" => ("app", "interface"),
            "network" => ("net", "network_load_balancer"),
            _ => return Err(invalid(format!("The type '{kind}' is not supported."))),
        };
        let place = Placement::read(form, ec2, kind == "application")?;
        if kind == "application" && place.subnets.len() < 2 {
            return Err(invalid("At least two subnets in two different Availability Zones must be specified"));
        }
        let tags = with_requested_tags(&Tags::new(), form)?;
        let full_name = format!("{short_kind}/{name}/{:.16}", new_hex_id());
        let arn = call.regional_arn(call.api, &format!("loadbalancer/{full_name}"));
        let zones =
            place.subnets.iter().map(|it| json!({"ZoneName": it["availabilityZone"], "SubnetId": it["subnetId"]}));
        let shown = json!({
            "LoadBalancerArn": arn, "LoadBalancerName": name, "Type": kind, "Scheme": place.scheme, "VpcId": place.vpc,
            "DNSName": format!("{name}.elb.{}.example", call.region), "AvailabilityZones": Vec::from_iter(zones),
            "SecurityGroups": place.groups, "State": {"Code": "active"}, "IpAddressType": "ipv4",
            "CreatedTime": now(".000Z"),
        });
        if let Some(first) = self.balancers.values().find(|other| other.shown["LoadBalancerName"] == name) {
            let settings = ["Type", "Scheme", "AvailabilityZones", "SecurityGroups"];
            let is_same = settings.iter().all(|field| first.shown[field] == shown[field]);
            return if is_same { Ok(json!({"LoadBalancers": [first.shown]})) } else { Err(name_taken(name)) };
        }
        let interfaces = place.add_interfaces(ec2, &full_name, interface_type);
        self.balancers.insert(arn, Entry { shown: shown.clone(), tags, interfaces });
        Ok(json!({"LoadBalancers": [shown]}))
    }

    pub(super) fn describe_balancers(&self, call: &Call) -> Outcome {
        let found = match call.form.texts("LoadBalancerArns.member") {
            arns if arns.len() > 20 => return Err(invalid("At most 20 load balancers can be named.")),
            arns if !arns.is_empty() => select(&self.balancers, "LoadBalancerArn", &arns, no_such_balancer)?,
            _ => select(&self.balancers, "LoadBalancerName", &call.form.texts("Names.member"), no_such_balancer)?,
        };
        call.page_shown("LoadBalancers", found, |entry| entry.shown.clone())
    }

    /// Its listeners go with it, but its target groups stay. Deleting one that does not exist succeeds.
    pub(super) fn delete_balancer(&mut self, form: &Form, ec2: &mut Region) -> Outcome {
        let arn = arn(form, "LoadBalancerArn")?;
        if let Some(balancer) = self.balancers.remove(arn) {
            balancer.abandon_interfaces(ec2);
        }
        self.listeners.retain(|_, listener| listener["LoadBalancerArn"] != arn);
        Ok(json!({}))
    }

    pub(super) fn named_balancer(&self, form: &Form) -> Outcome<&Value> {
        let arn = arn(form, "LoadBalancerArn")?;
        self.balancers.get(arn).map(|entry| &entry.shown).ok_or_else(|| no_such_balancer(arn))
    }

    /// The one action that a listener can have here is to forward to a target group.
    pub(super) fn create_listener(&mut self, form: &Form) -> Outcome {
        let balancer = self.named_balancer(form)?;
        let balancer_arn = balancer.text("LoadBalancerArn");
        let port = port(form, "Port")?;
        let group_arn = arn(form, "DefaultActions.member.1.TargetGroupArn")?;
        let group = self.target_groups.get(group_arn).ok_or_else(|| no_such_target_group(group_arn))?;
        if group.shown["VpcId"] != balancer["VpcId"] {
            return Err(bad_request("InvalidConfigurationRequest", "The target group is in another VPC."));
        }
        if self.users_of(group_arn).iter().any(|&user| user != balancer_arn) {
            let message = "A target group cannot be associated with more than one load balancer.";
            return Err(bad_request("TargetGroupAssociationLimit", message));
        }
        if self.listeners.values().any(|other| other["LoadBalancerArn"] == balancer_arn && other["Port"] == port) {
            return Err(bad_request("DuplicateListener", "A listener already exists on this port."));
        }
        let arn = format!("{}/{:.16}", balancer_arn.replacen(":loadbalancer/", ":listener/", 1), new_hex_id());
        let listener = json!({
            "ListenerArn": arn, "LoadBalancerArn": balancer_arn, "Port": port,
            "Protocol": form.sized("Protocol", 1..=8)?,
            "DefaultActions": [{"Type": "forward", "TargetGroupArn": group_arn}],
        });
        self.listeners.insert(arn, listener.clone());
        Ok(json!({"Listeners": [listener]}))
    }

    pub(super) fn describe_listeners(&self, call: &Call) -> Outcome {
        let balancer = &self.named_balancer(call.form)?["LoadBalancerArn"];
        let found = self.listeners.iter().filter(|(_, listener)| listener["LoadBalancerArn"] == *balancer);
        call.page("Listeners", found.map(|(arn, listener)| (arn.clone(), listener.clone())))
    }

    pub(super) fn delete_listener(&mut self, form: &Form) -> Outcome {
        let removed = self.listeners.remove(arn(form, "ListenerArn")?);
        removed.map(|_| json!({})).ok_or_else(|| bad_request("ListenerNotFound", "One or more listeners not found"))
    }
}
