//! The clusters on AWS, which all share one account.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::Simulator;

use super::gardenlet::Survivor;
use crate::support::{
    aws::{Aws, shoot::example},
    cloud::{random_name, text},
    merged,
    shoot::Shoot,
};

/// The VPC with its DHCP options, main route table, default group, internet gateway, public route table, endpoint and
/// nodes' group; the zone's three subnets, address, NAT gateway and route table; the role, the profile and the key pair.
const OBJECTS_OF_A_CLUSTER: usize = 17;

pub struct Account {
    pub aws: Aws,
    keys: Value,
}

impl Account {
    pub async fn open(simulator: &Simulator) -> Self {
        let aws = Aws::beside(simulator).await;
        let keys = aws.keys_for_gardener(&[]).await;
        simulator.configure(|options| {
            options.aws.new_resource_lag = Duration::from_millis(500);
            options.aws.nat_gateway_creation = Duration::from_secs(2);
            options.aws.nat_gateway_deletion = Duration::from_secs(2);
            options.aws.failing_nat_gateways = 3;
        });
        Self { aws, keys }
    }

    pub fn shoot(&self) -> Shoot {
        let name = random_name("shoot--test-")[..24].to_owned();
        let [cluster, infrastructure, secret] = example(&name);
        Shoot {
            name,
            infrastructure,
            cluster,
            secret: merged(secret, json!({"stringData": self.keys})),
            others: Vec::new(),
        }
    }

    /// The account holds what its surviving clusters were first given, their endpoints, and nothing else.
    pub async fn check(&self, survivors: &[Survivor]) {
        let cloud = self.aws.summary().await;
        assert_eq!(cloud.0.len(), OBJECTS_OF_A_CLUSTER * survivors.len(), "{:#?}", cloud.labels());
        for Survivor { first_state, last_state, .. } in survivors {
            assert_eq!(merged(last_state.clone(), json!({"VPCEndpoints/s3": null})), *first_state);
            let endpoint = &cloud.0[&text(&last_state["VPCEndpoints/s3"])];
            let table = &cloud.0[&text(&endpoint["routeTables"][0])];
            let way_out = json!(format!("0.0.0.0/0 {}", text(&last_state["Zones/eu-central-1a/NATGateway"])));
            assert!(table["routes"].as_array().unwrap().contains(&way_out), "{table}");
        }
    }
}
