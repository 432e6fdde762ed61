//! The Infrastructure of `examples/aws.yaml`, with its seed in memory and the test playing the shim.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{
    Actuator,
    Operation::{self, Delete, Reconcile},
    call_loop::{CallLoop, End, Report},
    memory::Memory,
    names, patch,
    plan::Plan,
    v1::{CloudChange, Continuation, Failure},
};
use trowel_sandbox::Request;

use super::Aws;
use crate::support::{assert_contains, cloud::text, eventually, merged, metal::yaml, repository, world::Replica};

pub const NAME: &str = "shoot--dev--aws";
pub const CLUSTER_TAG: &str = "kubernetes.io/cluster/shoot--dev--aws";

/// What the Go extension's manual asks for, of IAM's actions.
const IAM_RIGHTS: &str = "GetInstanceProfile GetPolicy GetPolicyVersion GetRole GetRolePolicy ListPolicyVersions \
    ListRolePolicies ListAttachedRolePolicies ListInstanceProfilesForRole CreateInstanceProfile CreatePolicy \
    CreatePolicyVersion CreateRole CreateServiceLinkedRole AddRoleToInstanceProfile AttachRolePolicy DetachRolePolicy \
    RemoveRoleFromInstanceProfile DeletePolicy DeletePolicyVersion DeleteRole DeleteRolePolicy DeleteInstanceProfile \
    PutRolePolicy PassRole UpdateAssumeRolePolicy";

#[derive(Clone, Copy, Debug)]
pub enum Setup {
    /// Dual stack, an endpoint and a file system.
    Everything,
    /// Here nothing goes with the VPC, so that whatever is lost stays behind.
    UsersVpc,
}

pub struct AwsShoot {
    /// The account's admin. The Shoot's own credentials have only the rights that Gardener asks for.
    pub aws: Aws,
    pub cluster: Value,
    pub objects: Memory,
    pub service: Replica,
    continuation: Option<Continuation>,
}

/// The zone with this number, as the example would have it.
pub fn zone(number: u8) -> Value {
    let range = |offset: u8, length| format!("10.250.{}.0/{length}", 64 * number + offset);
    let name = format!("eu-central-1{}", char::from(b'a' + number));
    json!({"name": name, "workers": range(0, 19), "public": range(32, 20), "internal": range(48, 20)})
}

pub fn gardeners_rights() -> Vec<String> {
    let of_iam = IAM_RIGHTS.split_whitespace().map(|action| format!("iam:{action}"));
    of_iam.chain(["ec2:*", "elasticloadbalancing:*"].map(str::to_owned)).collect()
}

/// Sorted, in the form `created subnet`.
pub fn changes(changes: &[CloudChange]) -> Vec<String> {
    let mut all = Vec::from_iter(changes.iter().map(|change| format!("{} {}", change.action().words().2, change.kind)));
    all.sort();
    all
}

/// The Cluster, the Infrastructure with one zone, and the Secret without its keys.
pub fn example(name: &str) -> [Value; 3] {
    let objects = yaml(&std::fs::read_to_string(repository().join("examples/aws.yaml")).unwrap().replace(NAME, name));
    let the = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap().clone();
    let one_zone =
        json!({"metadata": {"annotations": null}, "spec": {"providerConfig": {"networks": {"zones": [zone(0)]}}}});
    [the("Cluster"), merged(the("Infrastructure"), one_zone), merged(the("Secret"), json!({"stringData": null}))]
}

impl Aws {
    /// The values of a Secret for a new user with Gardener's rights, and these.
    pub async fn keys_for_gardener(&self, more: &[&str]) -> Value {
        let rights = gardeners_rights();
        let user = self.user_allowed(&Vec::from_iter(rights.iter().map(String::as_str).chain(more.to_vec()))).await;
        json!({"accessKeyID": user.access_key_id, "secretAccessKey": user.secret_access_key})
    }
}

impl AwsShoot {
    pub async fn simulated() -> Self {
        Self::on(Aws::simulated().await).await
    }

    pub async fn on(aws: Aws) -> Self {
        let [cluster, infrastructure, _] = example(NAME);
        Self::of(aws, cluster, infrastructure).await
    }

    pub async fn of(aws: Aws, cluster: Value, infrastructure: Value) -> Self {
        let service = Replica::start(json!({"aws": aws.endpoints()})).await;
        let mut shoot = Self { cluster, objects: Memory::new(infrastructure, []), service, aws, continuation: None };
        shoot.allow(&[]).await;
        shoot
    }

    pub async fn set_up(setup: Setup) -> Self {
        let mut shoot = Self::simulated().await;
        match setup {
            Setup::Everything => shoot.use_everything().await,
            Setup::UsersVpc => drop(shoot.supply_vpc().await),
        }
        shoot
    }

    pub async fn running(aws: Aws) -> Self {
        let mut shoot = Self::on(aws).await;
        shoot.reconcile().await;
        shoot.requests();
        shoot
    }

    /// Another Shoot in the same account.
    pub async fn neighbour(&self, name: &str) -> Self {
        let [mut cluster, infrastructure, _] = example(name);
        cluster["spec"]["shoot"]["metadata"]["uid"] = json!(uuid::Uuid::new_v4().to_string());
        Self::of(self.aws.clone(), cluster, infrastructure).await
    }

    pub fn name(&self) -> &str {
        names(&self.objects.subject).0
    }

    pub fn credentials(&mut self, values: Value) {
        let metadata = json!({"namespace": self.name(), "name": "cloudprovider"});
        self.objects.insert(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}));
    }

    /// Gives it these rights beside Gardener's.
    pub async fn allow(&mut self, more: &[&str]) {
        let keys = self.aws.keys_for_gardener(more).await;
        self.credentials(keys);
    }

    /// Applies a merge patch to the InfrastructureConfig.
    pub fn config(&mut self, merge: Value) -> &mut Self {
        patch::apply(&mut self.objects.subject["spec"]["providerConfig"], &merge);
        self
    }

    pub fn zones(&mut self, zones: &[Value]) -> &mut Self {
        self.config(json!({"networks": {"zones": zones}}))
    }

    /// Applies a merge patch to the Shoot.
    pub fn shoot(&mut self, merge: Value) -> &mut Self {
        patch::apply(&mut self.cluster["spec"]["shoot"], &merge);
        self
    }

    pub fn ip_families(&mut self, families: &[&str]) -> &mut Self {
        self.shoot(json!({"spec": {"networking": {"ipFamilies": families}}}))
    }

    pub async fn use_everything(&mut self) {
        self.allow(&["elasticfilesystem:*"]).await;
        self.config(json!({"elasticFileSystem": {"enabled": true}, "networks": {"vpc": {"gatewayEndpoints": ["s3"]}}}));
        self.ip_families(&["IPv4", "IPv6"]);
    }

    /// Gives the user a VPC that meets every demand, and has the Shoot use it. Returns its ID.
    pub async fn supply_vpc(&mut self) -> String {
        let aws = &self.aws;
        let named = |kind: &str| {
            let tags = "TagSpecification.1";
            format!("{tags}.ResourceType={kind} {tags}.Tag.1.Key=Name {tags}.Tag.1.Value=theirs")
        };
        let create = format!("CreateVpc CidrBlock=10.250.0.0/16 AmazonProvidedIpv6CidrBlock=true {}", named("vpc"));
        let vpc = aws.read(&create, "/vpc/vpcId").await;
        let create = format!(
            "CreateDhcpOptions DhcpConfiguration.1.Key=domain-name DhcpConfiguration.1.Value.1={}.compute.internal \
             DhcpConfiguration.2.Key=domain-name-servers DhcpConfiguration.2.Value.1=AmazonProvidedDNS {}",
            aws.region,
            named("dhcp-options")
        );
        let options = aws.read(&create, "/dhcpOptions/dhcpOptionsId").await;
        let gateway = aws.read("CreateInternetGateway", "/internetGateway/internetGatewayId").await;
        aws.run(&format!("AssociateDhcpOptions VpcId={vpc} DhcpOptionsId={options}")).await;
        aws.run(&format!("ModifyVpcAttribute VpcId={vpc} EnableDnsHostnames.Value=true")).await;
        aws.run(&format!("AttachInternetGateway VpcId={vpc} InternetGatewayId={gateway}")).await;
        aws.run(&format!("CreateEgressOnlyInternetGateway VpcId={vpc}")).await;
        self.config(json!({"networks": {"vpc": {"id": vpc, "cidr": null}}}));
        vpc
    }

    pub fn status(&self) -> &Value {
        &self.objects.subject["status"]
    }

    pub fn lose_status(&mut self) {
        self.objects.subject["status"] = Value::Null;
    }

    /// A value of the stored state.
    #[track_caller]
    pub fn stored(&self, key: &str) -> String {
        text(&self.status()["state"]["data"][key])
    }

    /// The same, for the first zone.
    #[track_caller]
    pub fn of_zone(&self, key: &str) -> String {
        self.stored(&format!("Zones/{}a/{key}", self.aws.region))
    }

    /// The summary of the one object with this ID.
    pub async fn object(&self, id: &str) -> Value {
        self.aws.summary().await.0.remove(id).unwrap_or_default()
    }

    /// Trowel's requests since they were last taken. moto records none.
    pub fn requests(&self) -> Vec<Request> {
        self.aws.try_simulator().map(|simulator| simulator.take_requests()).unwrap_or_default()
    }

    /// The actions of the writes among those, in their order.
    pub fn writes(&self) -> Vec<String> {
        let requests = self.aws.simulator().take_requests();
        requests.iter().filter(|request| request.is_write()).map(|request| request.action().to_owned()).collect()
    }

    pub async fn plan(&self, operation: Operation) -> Plan {
        let step = CallLoop::new(Actuator::Infrastructure, operation, Some(&self.cluster));
        Plan::of(step, &self.service.client, &self.objects).await
    }

    /// One run of a shim's loop, up to its first wait.
    pub async fn run(&mut self, operation: Operation) -> Report {
        self.run_for(operation, None).await
    }

    async fn run_for(&mut self, operation: Operation, pruned: Option<&str>) -> Report {
        let continuation = self.continuation.take();
        loop {
            let step = CallLoop::new(Actuator::Infrastructure, operation, Some(&self.cluster));
            let step = CallLoop { continuation: continuation.clone(), pruned: pruned.map(str::to_owned), ..step };
            match step.run(&self.service.client, &mut self.objects, drop).await {
                // The call of a shim that has died is still running.
                Err(trowel_api::call_loop::Error::Refused(status)) if status.code() == tonic::Code::Aborted => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                report => {
                    let report = report.unwrap();
                    if let End::Wait(wait) = &report.end {
                        self.continuation = wait.continuation.clone();
                    }
                    return report;
                }
            }
        }
    }

    /// Runs an operation through its waits. The report has the changes, records and warnings of all its runs.
    pub async fn finish(&mut self, operation: Operation) -> Result<Report, Failure> {
        self.finish_for(operation, None).await
    }

    pub async fn prune(&mut self, gone: &str) -> Result<Report, Failure> {
        self.finish_for(Delete, Some(gone)).await
    }

    async fn finish_for(&mut self, operation: Operation, pruned: Option<&str>) -> Result<Report, Failure> {
        let mut all = Report::default();
        let end = eventually("the operation's end", async || {
            let report = self.run_for(operation, pruned).await;
            all.changes.extend(report.changes);
            all.cloud_changes.extend(report.cloud_changes);
            all.records.extend(report.records);
            all.warnings.extend(report.warnings);
            match report.end {
                End::Done => Ok(Ok(())),
                End::Failure(failure) => Ok(Err(failure)),
                End::Wait(wait) => Err(wait.message),
            }
        });
        end.await.map(|()| all)
    }

    /// It must succeed, and a second pass must find nothing to do. That pass's requests are not recorded.
    pub async fn reconcile(&mut self) -> Report {
        let report = self.finish(Reconcile).await.unwrap();
        let earlier = self.requests();
        self.assert_settled().await;
        if let Some(simulator) = self.aws.try_simulator() {
            simulator.put_back_requests(earlier);
        }
        report
    }

    pub async fn assert_settled(&mut self) {
        self.requests();
        let before = self.objects.subject.clone();
        let again = self.finish(Reconcile).await.unwrap();
        assert_eq!((again.cloud_changes, &self.objects.subject), (Vec::new(), &before));
        assert_eq!(self.requests().iter().find(|request| request.is_write()).map(Request::action), None);
    }

    pub async fn delete(&mut self) -> Report {
        self.finish(Delete).await.unwrap()
    }

    /// Returns the whole message.
    pub async fn fails(&mut self, operation: Operation, code: &str, saying: &str) -> String {
        let failure = self.finish(operation).await.err().expect("it fails");
        assert_contains(&failure.message, saying);
        assert_eq!(failure.codes.join(", "), code, "{}", failure.message);
        failure.message
    }

    /// Runs until it waits for this.
    pub async fn waits(&mut self, operation: Operation, saying: &str) {
        eventually(saying, async || match self.run(operation).await.end {
            End::Wait(wait) if wait.message.contains(saying) => Ok(()),
            End::Wait(wait) => Err(wait.message),
            End::Failure(failure) => panic!("{failure:?}"),
            End::Done => panic!("it is done, and has not waited for {saying}"),
        })
        .await;
    }

    /// The load balancers, the target group and the security group of two Services. Returns the group's ID.
    pub async fn leave_what_kubernetes_leaves(&self) -> String {
        let (aws, vpc, subnet) = (&self.aws, self.stored("VPC"), self.of_zone("SubnetPublicUtility"));
        let key = format!("kubernetes.io/cluster/{}", self.name());
        let create = format!("CreateSecurityGroup VpcId={vpc} GroupName=k8s-elb-web GroupDescription=web");
        let group = aws.read(&create, "/groupId").await;
        let place = format!("Subnets.member.1={subnet} Tags.member.1.Key={key} Tags.member.1.Value=owned");
        let create = format!("elbv2:CreateLoadBalancer Name=api Type=network {place}");
        let balancer = aws.read(&create, "/LoadBalancers/0/LoadBalancerArn").await;
        let create = format!("elbv2:CreateTargetGroup Name=api Protocol=TCP Port=30443 VpcId={vpc}");
        let targets = aws.read(&create, "/TargetGroups/0/TargetGroupArn").await;
        let (listener, action, rule) = ("Listeners.member.1", "DefaultActions.member.1", "IpPermissions.1");
        for line in [
            format!("CreateTags ResourceId.1={group} Tag.1.Key={key} Tag.1.Value=owned"),
            format!(
                "AuthorizeSecurityGroupIngress GroupId={} {rule}.IpProtocol=-1 {rule}.Groups.1.GroupId={group}",
                self.stored("NodesSecurityGroup")
            ),
            format!(
                "elb:CreateLoadBalancer LoadBalancerName=web SecurityGroups.member.1={group} {place} \
                 {listener}.Protocol=TCP {listener}.LoadBalancerPort=80 {listener}.InstancePort=30080"
            ),
            format!(
                "elbv2:CreateListener LoadBalancerArn={balancer} Protocol=TCP Port=443 {action}.Type=forward \
                 {action}.TargetGroupArn={targets}"
            ),
        ] {
            aws.run(&line).await;
        }
        group
    }
}
