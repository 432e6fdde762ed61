//! What Trowel may assume of EC2, IAM and STS.
//!
//! Most tests run on both the simulator and moto. moto is itself a mock: where it is laxer than
//! AWS's API reference, the test follows the reference and runs on the simulator alone.

mod access;
mod groups;
mod networks;
mod paging;
mod roles;

use serde_json::Value;

use crate::support::aws::{Aws, Params, Refusal, trusting};
use crate::support::cloud::text;

/// Calls that must be refused, and the resources that many tests start from.
impl Aws {
    /// As in `400 InvalidGroup.NotFound`.
    async fn refusal(&self, service: &str, action: &str, params: Params<'_>) -> String {
        refused(self.try_call(service, action, params).await)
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
