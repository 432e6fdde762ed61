//! What the user has supplied, as far as a deletion must know it. No mistake in the configuration blocks a deletion.

use serde_json::Value;

#[derive(Default)]
pub struct Supplied {
    pub vpc: Option<String>,
    /// Whether the configuration clearly asks for a VPC of the cluster's own. The state does not say whose a VPC is.
    pub has_own_vpc: bool,
    /// The same for the subnets, with their tables and gateways.
    pub has_own_subnets: bool,
    /// The zones whose NAT gateways have the user's addresses.
    pub zones_with_address: Vec<String>,
    pub has_file_system: bool,
    pub file_system: Option<String>,
    /// Every text in the configuration, so that an ID counts even in a field that Trowel does not know.
    mentioned: Vec<String>,
}

impl Supplied {
    pub fn read(config: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let vpc = &config["networks"]["vpc"];
        let zones = config["networks"]["zones"].as_array().map_or(&[][..], Vec::as_slice);
        let with_address = zones.iter().filter(|zone| !zone["elasticIPAllocationID"].is_null());
        let has_file_system = config["elasticFileSystem"]["enabled"] == true;
        let mut mentioned = Vec::new();
        collect_texts(config, &mut mentioned);
        Self {
            vpc: text(&vpc["id"]),
            has_own_vpc: vpc["id"].is_null() && vpc["cidr"].is_string(),
            has_own_subnets: !zones.is_empty() && zones.iter().all(|zone| zone["workersSubnetID"].is_null()),
            zones_with_address: with_address.filter_map(|zone| text(&zone["name"])).collect(),
            has_file_system,
            file_system: text(&config["elasticFileSystem"]["id"]).filter(|_| has_file_system),
            mentioned,
        }
    }

    pub fn mentions(&self, id: &str) -> bool {
        self.mentioned.iter().any(|text| text == id)
    }
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}
