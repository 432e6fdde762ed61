//! Classic load balancers, which are known by name.

use serde_json::{Value, json};

use super::placement::Placement;
use super::tags::{Tags, with_requested_tags};
use super::{Elb, Entry, checked_name, invalid, name_taken, no_such_balancer, port, select};
use crate::aws::call::Call;
use crate::aws::ec2::Region;
use crate::aws::form::Form;
use crate::aws::wire::Outcome;
use crate::json::now;

impl Elb {
    pub(super) fn create_classic(&mut self, call: &Call, ec2: &mut Region) -> Outcome {
        let form = call.form;
        let name = checked_name(form, "LoadBalancerName")?;
        let listeners: Vec<_> = form.list("Listeners.member").map(listener).collect::<Outcome<_>>()?;
        listeners.first().ok_or_else(|| invalid("Listeners cannot be empty"))?;
        let place = Placement::read(form, ec2, true)?;
        let tags = with_requested_tags(&Tags::new(), form)?;
        if self.classic.contains_key(name) {
            return Err(name_taken(name));
        }
        let of_subnets = |field: &str| Vec::from_iter(place.subnets.iter().map(|subnet| subnet[field].clone()));
        let dns_name = format!("{name}.{}.elb.example", call.region);
        let shown = json!({
            "LoadBalancerName": name, "DNSName": dns_name, "VPCId": place.vpc, "Scheme": place.scheme,
            "Subnets": of_subnets("subnetId"), "AvailabilityZones": of_subnets("availabilityZone"),
            "SecurityGroups": place.groups, "ListenerDescriptions": listeners, "Instances": [],
            "CreatedTime": now(".000Z"),
        });
        let interfaces = place.add_interfaces(ec2, name, "interface");
        self.classic.insert(name.into(), Entry { shown, tags, interfaces });
        Ok(json!({"DNSName": dns_name}))
    }

    pub(super) fn describe_classic(&self, call: &Call) -> Outcome {
        let names = call.form.texts("LoadBalancerNames.member");
        let found = select(&self.classic, "LoadBalancerName", &names, no_such_balancer)?;
        call.page_shown("LoadBalancerDescriptions", found, |entry| entry.shown.clone())
    }

    /// Deleting one that does not exist succeeds.
    pub(super) fn delete_classic(&mut self, form: &Form, ec2: &mut Region) -> Outcome {
        if let Some(balancer) = self.classic.remove(form.sized("LoadBalancerName", 1..=32)?) {
            balancer.abandon_interfaces(ec2);
        }
        Ok(json!({}))
    }
}

fn listener(form: &Form) -> Outcome<Value> {
    let protocol = form.sized("Protocol", 1..=5)?.to_uppercase();
    let listener = json!({
        "Protocol": protocol, "LoadBalancerPort": port(form, "LoadBalancerPort")?,
        "InstanceProtocol": form.get("InstanceProtocol").unwrap_or(&protocol),
        "InstancePort": port(form, "InstancePort")?,
    });
    Ok(json!({"Listener": listener, "PolicyNames": []}))
}
