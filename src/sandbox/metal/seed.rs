//! The networks and the IP that an operator would have set up.

use serde_json::{Value, json};

use super::Metal;
use super::catalog::PROJECTS;
use super::networks::new_network;
use crate::reply::Outcome;

impl Metal {
    pub fn seeded() -> Outcome<Metal> {
        let internet = json!({
            "id": "internet", "name": "internet", "prefixes": ["203.0.113.0/24"], "destinationprefixes": ["0.0.0.0/0"],
            "networktype": "external", "nat": true, "nattype": "ipv4-masq", "vrf": 104009,
        });
        let networks = vec![
            new_network(&internet),
            super_network("part-a", &["10.0.0.0/16"], json!({"IPv4": 22})),
            super_network("part-dual", &["10.1.0.0/16", "2001:db8::/48"], json!({"IPv4": 22, "IPv6": 64})),
            super_network("part-tiny", &["10.2.0.0/21"], json!({"IPv4": 22})),
        ];
        // A child must be smaller than its parent, so `part-tiny` holds two. Leaking one leaves room for exactly one.
        let leaked_prefixes = "10.2.4.0/22".parse().into_iter().collect();
        let mut metal = Metal { networks, leaked_prefixes, ..Metal::default() };
        let egress = json!({"networkid": "internet", "projectid": PROJECTS[0], "type": "static"});
        metal.allocate_ip(&egress, Some("203.0.113.10"))?;
        Ok(metal)
    }
}

fn super_network(partition: &str, prefixes: &[&str], lengths: Value) -> Value {
    new_network(&json!({
        "id": format!("super-{partition}"), "partitionid": partition, "prefixes": prefixes,
        "defaultchildprefixlength": lengths, "privatesuper": true, "networktype": "super",
    }))
}
