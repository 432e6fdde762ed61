//! The changes that take time.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Region;
use crate::aws::call::Call;
use crate::aws::options::Options;

/// Each holds the ID of the resource that changes.
#[derive(Clone)]
pub enum Change {
    NatGatewayCreation(String),
    NatGatewayDeletion(String),
    /// Of a VPC or a subnet.
    Ipv6Association(String),
    InterfaceRemoval(String),
}

impl Change {
    fn duration(&self, options: &Options) -> Duration {
        match self {
            Change::NatGatewayCreation(_) => options.nat_gateway_creation,
            Change::NatGatewayDeletion(_) => options.nat_gateway_deletion,
            Change::Ipv6Association(_) => options.ipv6_association,
            Change::InterfaceRemoval(_) => options.interface_linger,
        }
    }
}

impl Region {
    pub(super) fn begin(&mut self, change: Change) {
        self.underway.push((Instant::now(), change));
    }

    /// Completes the changes that are due.
    pub fn settle(&mut self, call: &Call) {
        self.young.settle(call);
        let is_due = |(begun, change): &mut (Instant, Change)| begun.elapsed() >= change.duration(call.options);
        let due: Vec<_> = self.underway.extract_if(.., is_due).collect();
        for (_, change) in due {
            match change {
                Change::NatGatewayCreation(id) => self.finish_nat_creation(&id),
                Change::NatGatewayDeletion(id) => self.finish_nat_deletion(&id),
                Change::InterfaceRemoval(id) => self.remove_interface(&id),
                Change::Ipv6Association(id) => self.edit_list(&id, "ipv6CidrBlockAssociationSet", |blocks| {
                    blocks.iter_mut().for_each(|block| block["ipv6CidrBlockState"] = json!({"state": "associated"}));
                }),
            }
        }
    }
}
