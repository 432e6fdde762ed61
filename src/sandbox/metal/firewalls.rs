//! Firewall machines. A spare machine is always available, and it has booted by the time it is allocated.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::body::{agrees, includes};
use super::errors::{bad_request, not_found, refusal, unprocessable};
use super::{Metal, catalog, change, entity, prefixes};
use crate::json::{Fields, new_uuid, now, overlay, pick};
use crate::reply::Outcome;

const FIRST_ASN: u64 = 4_210_000_000;

impl Metal {
    pub(super) fn firewall(&mut self, id: &str) -> Outcome<Value> {
        let machine = self.machine(id)?;
        if is_allocated(machine) { Ok(machine.clone()) } else { Err(refusal(404, "machine is not a firewall")) }
    }

    pub(super) fn find_firewalls(&self, query: &Value) -> Value {
        let found = self.machines.iter().filter(|machine| is_allocated(machine)).filter(|machine| {
            let allocation = &machine["allocation"];
            let equal = json!({
                "id": machine["id"], "name": machine["name"],
                "sizeid": machine["size"]["id"], "partition_id": machine["partition"]["id"],
                "allocation_name": allocation["name"], "allocation_hostname": allocation["hostname"],
                "allocation_project": allocation["project"], "allocation_image_id": allocation["image"]["id"],
                "allocation_succeeded": allocation["succeeded"],
            });
            let is_attached = |id| allocation.items("networks").iter().any(|network| network["networkid"] == id);
            equal.as_object().into_iter().flatten().all(|(name, _)| agrees(&equal, query, &[name]))
                && includes(machine, query, "tags")
                && query.texts("network_ids").all(is_attached)
        });
        found.cloned().collect()
    }

    pub(super) fn allocate_firewall(&mut self, asked: &Value) -> Outcome<Value> {
        let image = catalog::image(asked.text("imageid"))?;
        if image["features"][0] != "firewall" {
            return Err(unprocessable("given image is not usable for a firewall, features: machine"));
        }
        let size = catalog::size(asked.text("sizeid"))?;
        let partition = catalog::partition(asked.text("partitionid"))?;
        let project = catalog::project(asked.text("projectid"))?;
        let id = new_uuid();
        let networks = self.networks_for(asked)?.into_iter().map(|network| self.attach(&id, &network, asked));
        let networks = networks.collect::<Outcome<Vec<_>>>().inspect_err(|_| self.release_ips_of(&id))?;
        let allocation = json!({
            "allocationuuid": new_uuid(), "created": now("Z"), "creator": "sandbox", "role": "firewall",
            "name": asked.text("name"), "hostname": asked["hostname"].as_str().unwrap_or("metal"),
            "description": asked.text("description"), "project": project, "image": image, "networks": networks,
            "ssh_pub_keys": asked.items("ssh_pub_keys"), "user_data": asked.text("user_data"),
            // The real server never sets `succeeded` either.
            "succeeded": false, "reinstall": false,
        });
        let machine = entity(json!({
            "id": id, "name": "", "size": size, "partition": partition, "allocation": allocation, "tags": tags(asked),
            "liveliness": "Alive", "events": events("Phoned Home"),
            "bios": {"date": "", "vendor": "", "version": ""},
            "hardware": {"cpu_cores": 4, "memory": 1u64 << 33, "disks": [], "nics": []},
            "ledstate": {"value": "LED-OFF", "description": ""},
            "state": {"value": "", "description": "", "metal_hammer_version": ""},
        }));
        self.machines.push(machine.clone());
        Ok(machine)
    }

    /// An empty list changes nothing here, whereas it clears an IP's tags.
    pub(super) fn update_machine(&mut self, asked: &Value) -> Outcome<Value> {
        let machine = self.machine(asked.id())?;
        if !is_allocated(machine) {
            return Err(bad_request("only allocated machines can be updated"));
        }
        if !asked.items("tags").is_empty() {
            machine["tags"] = tags(asked);
        }
        if !asked.items("ssh_pub_keys").is_empty() {
            machine["allocation"]["ssh_pub_keys"] = asked["ssh_pub_keys"].clone();
        }
        let allocation = overlay(machine["allocation"].take(), &pick(asked, &["description"]));
        Ok(change(machine, &json!({"allocation": allocation})))
    }

    pub(super) fn free_machine(&mut self, id: &str) -> Outcome<Value> {
        let freed = change(self.machine(id)?, &json!({"allocation": null, "tags": [], "events": events("Waiting")}));
        self.release_ips_of(id);
        Ok(freed)
    }

    fn machine(&mut self, id: &str) -> Outcome<&mut Value> {
        self.machines.iter_mut().find(|machine| machine.id() == id).ok_or_else(|| not_found("machine", id))
    }

    fn networks_for(&self, asked: &Value) -> Outcome<Vec<Value>> {
        let networks = asked.items("networks").iter().map(|entry| self.network(entry.text("networkid")).cloned());
        let networks = networks.collect::<Outcome<Vec<_>>>()?;
        let is_repeated = |(at, network): (usize, &Value)| networks[..at].contains(network);
        let private: Vec<_> = networks.iter().filter(|network| is_private(network)).collect();
        let primary = private.iter().find(|network| !network.flag("shared")).or(private.first());
        if let Some(parent) = networks.iter().find(|network| network.flag("privatesuper")) {
            let message = format!("private super networks are not allowed to be set explicitly: {}", parent.id());
            return Err(unprocessable(message));
        }
        if networks.iter().enumerate().any(is_repeated) {
            return Err(unprocessable("given network ids are not unique"));
        }
        let primary = primary.ok_or_else(|| unprocessable("no private network given"))?;
        if primary["projectid"] != asked["projectid"] {
            let message = "the given private network does not belong to the project, which is not allowed";
            return Err(unprocessable(message));
        }
        if primary["partitionid"] != asked["partitionid"] {
            return Err(unprocessable(format!(
                "private network {} must be located in the partition where the machine is going to be placed",
                primary["id"]
            )));
        }
        Ok(networks)
    }

    /// Gives the machine an IP in each family of the network.
    fn attach(&mut self, machine: &str, network: &Value, asked: &Value) -> Outcome<Value> {
        let mut ips = Vec::new();
        for prefix in prefixes::of(network) {
            let wanted = json!({
                "networkid": network["id"], "projectid": asked["projectid"], "machineid": machine,
                "name": asked["name"], "description": "autoassigned", "addressfamily": prefixes::family(prefix.addr()),
            });
            ips.push(self.allocate_ip(&wanted, None)?["ipaddress"].take());
        }
        let own = json!({
            "networkid": network["id"], "ips": ips, "asn": FIRST_ASN + self.machines.len() as u64,
            "private": is_private(network),
            "networktype": if is_private(network) { "privateprimaryunshared" } else { "external" },
            "networktypev2": network["networktype"], "nattypev2": network["nattype"],
        });
        Ok(overlay(pick(network, &["prefixes", "destinationprefixes", "nat", "underlay", "vrf", "projectid"]), &own))
    }
}

fn is_allocated(machine: &Value) -> bool {
    machine["allocation"].is_object()
}

fn is_private(network: &Value) -> bool {
    !network.text("parentnetworkid").is_empty()
}

/// If several tags have the same key, the last one is kept.
fn tags(asked: &Value) -> Value {
    let by_key: BTreeMap<_, _> = asked.texts("tags").map(|tag| (tag.split_inclusive('=').next(), tag)).collect();
    by_key.into_values().collect()
}

fn events(last: &str) -> Value {
    json!({
        "log": [{"event": last, "time": now("Z"), "message": ""}],
        "last_event_time": now("Z"), "crash_loop": false, "failed_machine_reclaim": false,
    })
}
