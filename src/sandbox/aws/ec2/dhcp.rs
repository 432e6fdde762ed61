//! Sets of DHCP options. A set cannot be changed, and outlives the VPCs that use it.

use serde_json::{Value, json};

use super::kinds::{DHCP_OPTIONS, VPC};
use super::validation::{has_dependencies, one_of};
use super::{Region, tags};
use crate::aws::form::{Form, missing};
use crate::aws::wire::Outcome;

const KEYS: [&str; 6] = [
    "domain-name",
    "domain-name-servers",
    "ntp-servers",
    "netbios-name-servers",
    "netbios-node-type",
    "ipv6-address-preferred-lease-time",
];

impl Region {
    pub(super) fn add_default_dhcp_options(&mut self) {
        let region = &self.name;
        let domain = if region == "us-east-1" { "ec2.internal".into() } else { format!("{region}.compute.internal") };
        let options = [option("domain-name", &[&domain]), option("domain-name-servers", &["AmazonProvidedDNS"])];
        self.default_dhcp_options = self.add(&DHCP_OPTIONS, json!({"dhcpConfigurationSet": options}));
    }

    pub(super) fn create_dhcp_options(&mut self, form: &Form) -> Outcome {
        let mut options = Vec::new();
        for entry in form.list("DhcpConfiguration") {
            let key = one_of(entry, "Key", &KEYS)?.ok_or_else(|| missing("Key"))?;
            options.push(option(key, &entry.texts("Value")));
        }
        options.first().ok_or_else(|| missing("DhcpConfiguration"))?;
        let tags = tags::specified(form, &DHCP_OPTIONS)?;
        let id = self.add(&DHCP_OPTIONS, json!({"dhcpConfigurationSet": options, "tagSet": tags}));
        Ok(json!({"dhcpOptions": self.created(&id)}))
    }

    pub(super) fn associate_dhcp_options(&mut self, form: &Form) -> Outcome {
        let (vpc, _) = self.named(&VPC, form)?;
        let options = form.required("DhcpOptionsId")?;
        // `default` means no options at all, not the region's default set.
        if options != "default" {
            self.get(&DHCP_OPTIONS, options)?;
        }
        self.update(vpc, json!({"dhcpOptionsId": options}));
        Ok(Value::Null)
    }

    pub(super) fn delete_dhcp_options(&mut self, form: &Form) -> Outcome {
        let (id, _) = self.named(&DHCP_OPTIONS, form)?;
        if self.all(&VPC).any(|vpc| vpc["dhcpOptionsId"] == id) {
            return Err(has_dependencies(&format!("dhcpOptions '{id}'")));
        }
        self.resources.remove(id);
        if self.default_dhcp_options == id {
            self.default_dhcp_options = "default".into();
        }
        Ok(Value::Null)
    }
}

fn option(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "valueSet": Vec::from_iter(values.iter().map(|value| json!({"value": value})))})
}
