//! What Trowel may assume of EC2, IAM, STS, ELB and EFS.
//!
//! Most tests run on both the simulator and moto. moto is itself a mock: where it is laxer than
//! AWS's API reference, the test follows the reference and runs on the simulator alone.

mod access;
mod balancers;
mod file_systems;
mod groups;
mod key_pairs;
mod limits;
mod models;
mod nat;
mod networks;
mod paging;
mod roles;
mod routes;
mod subnets;
mod vpcs;

use serde_json::Value;

use crate::support::aws::{Aws, LONG, Params, Refusal, trusting};
use crate::support::cloud::text;

struct Network {
    vpc: String,
    gateway: String,
    subnet: String,
}

/// Calls that must be refused, and the resources that many tests start from.
impl Aws {
    /// As in `400 InvalidGroup.NotFound`.
    async fn refusal(&self, service: &str, action: &str, params: Params<'_>) -> String {
        refused(self.try_call(service, action, params).await)
    }

    /// The code with which the call is refused.
    async fn error(&self, line: &str) -> String {
        self.try_line(line).await.map(|reply| format!("no error, but {reply}")).unwrap_or_else(|(_, code)| code)
    }

    /// A VPC with an internet gateway and one subnet.
    async fn given_network(&self) -> Network {
        let vpc = self.given_vpc().await;
        let gateway = self.read("CreateInternetGateway", "/internetGateway/internetGatewayId").await;
        self.run(&format!("AttachInternetGateway InternetGatewayId={gateway} VpcId={vpc}")).await;
        Network { subnet: self.given_subnet(&vpc, "10.0.0.0/24").await, vpc, gateway }
    }

    async fn given_subnet(&self, vpc: &str, cidr: &str) -> String {
        let zone = format!("{}a", self.region);
        self.read(&format!("CreateSubnet VpcId={vpc} CidrBlock={cidr} AvailabilityZone={zone}"), "/subnet/subnetId")
            .await
    }

    async fn given_table(&self, vpc: &str) -> String {
        self.read(&format!("CreateRouteTable VpcId={vpc}"), "/routeTable/routeTableId").await
    }

    async fn given_address(&self) -> String {
        self.read("AllocateAddress Domain=vpc", "/allocationId").await
    }

    async fn given_nat(&self, subnet: &str, address: &str) -> String {
        self.read(&format!("CreateNatGateway SubnetId={subnet} AllocationId={address}"), "/natGateway/natGatewayId")
            .await
    }

    /// All but the local ones.
    async fn routes(&self, table: &str) -> Vec<Value> {
        let tables = self.run(&format!("DescribeRouteTables RouteTableId.1={table}")).await;
        let routes = tables["routeTableSet"][0]["routeSet"].as_array().unwrap();
        routes.iter().filter(|route| route["gatewayId"] != "local").cloned().collect()
    }

    async fn filtered(&self, action: &str, name: &str, value: &str) -> Value {
        self.ec2(action, &[("Filter.1.Name", name), ("Filter.1.Value.1", value)]).await
    }

    async fn given_default_vpc(&self) -> String {
        text(&self.filtered("DescribeVpcs", "is-default", "true").await["vpcSet"][0]["vpcId"])
    }

    async fn given_vpc(&self) -> String {
        text(&self.ec2("CreateVpc", &[("CidrBlock", "10.0.0.0/16")]).await["vpc"]["vpcId"])
    }

    async fn given_group(&self, vpc: &str, name: &str) -> String {
        let params = [("VpcId", vpc), ("GroupName", name), ("GroupDescription", "a group")];
        text(&self.ec2("CreateSecurityGroup", &params).await["groupId"])
    }

    async fn shown_group(&self, id: &str) -> Value {
        self.ec2("DescribeSecurityGroups", &[("GroupId.1", id)]).await["securityGroupInfo"][0].take()
    }

    async fn given_role(&self, name: &str) -> Value {
        self.iam("CreateRole", &[("RoleName", name), ("AssumeRolePolicyDocument", &self.own_trust())]).await["Role"]
            .take()
    }

    fn own_trust(&self) -> String {
        trusting(&format!("arn:aws:iam::{}:root", self.account), None)
    }
}

#[track_caller]
fn refused<T>(outcome: Result<T, Refusal>) -> String {
    let (status, code) = outcome.err().expect("the call is refused");
    format!("{status} {code}")
}
