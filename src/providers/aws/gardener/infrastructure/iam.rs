//! The nodes' role, with its policy and its instance profile. All three have one name, by which they are found.

use futures::FutureExt;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trowel_api::{
    UNKNOWN,
    v1::{Difference, cloud_change::Action},
};
use trowel_cloud::{
    Error, Kind, Result, StepResult,
    pass::Label,
    resource::{Resource, Spec},
};

use super::{
    config::Config,
    context::{Context, as_lag, difference},
    keys,
};
use crate::client::{self, InstanceProfile, Parameters, Role, Service, parameters};

const FOR_EFS: [&str; 7] = [
    "elasticfilesystem:DescribeAccessPoints",
    "elasticfilesystem:DescribeFileSystems",
    "elasticfilesystem:DescribeMountTargets",
    "elasticfilesystem:CreateAccessPoint",
    "elasticfilesystem:DeleteAccessPoint",
    "elasticfilesystem:TagResource",
    "ec2:DescribeAvailabilityZones",
];
const FOR_ECR: [&str; 7] = [
    "ecr:GetAuthorizationToken",
    "ecr:BatchCheckLayerAvailability",
    "ecr:GetDownloadUrlForLayer",
    "ecr:GetRepositoryPolicy",
    "ecr:DescribeRepositories",
    "ecr:ListImages",
    "ecr:BatchGetImage",
];

/// What the three have in common.
pub struct Nodes<'a> {
    pub cx: &'a Context<'a>,
    pub name: String,
}

pub struct NodesRole<'a>(pub &'a Nodes<'a>);
pub struct NodesProfile<'a>(pub &'a Nodes<'a>);
pub struct NodesPolicy<'a>(pub &'a Nodes<'a>);

/// The policy that the role should have.
struct Document<'a>(&'a Nodes<'a>, Value);

impl<'a> Nodes<'a> {
    pub fn of(cx: &'a Context<'a>) -> Self {
        Self { cx, name: cx.named("nodes") }
    }

    pub async fn read_ahead(&self) {
        let (role, profile, policy) = (NodesRole(self), NodesProfile(self), NodesPolicy(self));
        let _ = futures::join!(role.find(), profile.find(), policy.find());
    }

    /// Returns the role's ARN.
    pub async fn ensure(&self, config: &Config) -> StepResult<String> {
        let pass = self.cx.pass;
        let (own_role, own_profile) = (NodesRole(self), NodesProfile(self));
        let (role, profile) =
            futures::join!(pass.ensure(&own_role, &own_role).boxed(), pass.ensure(&own_profile, &own_profile).boxed());
        let role = role?;
        let (own_policy, document) = (NodesPolicy(self), Document(self, policy(config)));
        let (policy, member) =
            futures::join!(pass.ensure(&own_policy, &document).boxed(), async { self.add_role(&profile?).await });
        policy.and(member).map(|()| role.arn)
    }

    /// A profile holds one role.
    async fn add_role(&self, profile: &InstanceProfile) -> StepResult<()> {
        let held = profile.roles.items.first().map_or("", |role| &role.name);
        let writes = async {
            if !held.is_empty() {
                self.cx.write(Service::Iam, "RemoveRoleFromInstanceProfile", membership(&self.name, held)).await?;
            }
            match self.cx.write(Service::Iam, "AddRoleToInstanceProfile", membership(&self.name, &self.name)).await {
                // It has a role already, which the read was too old to show.
                Err(error) if error.kind == Kind::Quota => Err(Kind::Waiting.because(error.message)),
                result => result.map(drop),
            }
        };
        let differences = Vec::from_iter(Difference::between("role", held, &self.name));
        let label = Label { kind: "role of instance profile", name: &self.name };
        self.cx.adjust(label, Action::Update, &profile.arn, differences, writes).await
    }

    pub fn asking(&self, names: &[&str]) -> Parameters {
        parameters(names.iter().map(|parameter| (*parameter, self.name.as_str())))
    }

    /// `kind` is `Role` or `InstanceProfile`.
    async fn get<T: DeserializeOwned>(&self, kind: &str) -> Result<Option<T>> {
        let found = self.cx.session.get(&format!("Get{kind}"), self.asking(&[&format!("{kind}Name")])).await?;
        self.cx.allow_for_lag(&format!("{kind} {}", self.name), found.is_some()).map(|()| found)
    }

    async fn create<T: DeserializeOwned>(&self, kind: &str, more: Parameters) -> Result<T> {
        let action = &format!("Create{kind}");
        let asked = [self.asking(&[&format!("{kind}Name")]), more, parameters([("Path", "/")])].concat();
        let reply = self.cx.write(Service::Iam, action, asked).await?;
        self.cx.note_created(&format!("{kind} {}", self.name));
        client::one(Service::Iam, action, &reply).map_err(Error::unsettled)
    }

    async fn delete(&self, action: &str, names: &[&str]) -> Result<()> {
        self.cx.session.change(Service::Iam, action, self.asking(names)).await.map(drop)
    }

    fn record(&self, key: &str, exists: bool) {
        self.cx.pass.remember_or_forget(key, exists.then_some(&self.name));
    }
}

/// Every cluster has the role. Making sure that it is absent takes as long as a read can be stale, so all later reads can
/// be believed, and no other resource needs that wait.
pub async fn has_role(cx: &Context<'_>) -> StepResult<bool> {
    Ok(cx.pass.find(&NodesRole(&Nodes::of(cx))).boxed().await?.is_some())
}

pub fn membership(profile: &str, role: &str) -> Parameters {
    parameters([("InstanceProfileName", profile), ("RoleName", role)])
}

fn trust() -> Value {
    let statement =
        json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
    json!({"Version": "2012-10-17", "Statement": [statement]})
}

fn policy(config: &Config) -> Value {
    let groups: [(bool, &[&str]); 3] = [
        (true, &["ec2:DescribeInstances"]),
        (config.file_system.is_some(), &FOR_EFS),
        (config.has_ecr_access, &FOR_ECR),
    ];
    let wanted = groups.iter().filter(|(is_wanted, _)| *is_wanted);
    let statements = wanted.map(|(_, actions)| json!({"Effect": "Allow", "Action": actions, "Resource": ["*"]}));
    json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)})
}

/// IAM returns a document percent-encoded, and laid out as it was written.
fn parse(document: &str) -> Value {
    serde_json::from_str(&percent_decode_str(document).decode_utf8_lossy()).unwrap_or_default()
}

fn actions(document: &Value) -> Vec<&str> {
    let statements = document["Statement"].as_array().into_iter().flatten();
    statements.filter_map(|statement| statement["Action"].as_array()).flatten().filter_map(Value::as_str).collect()
}

impl Resource for NodesRole<'_> {
    type Found = Role;

    fn label(&self) -> Label<'_> {
        Label { kind: "role", name: &self.0.name }
    }

    fn id(role: &Role) -> &str {
        &role.arn
    }

    async fn find(&self) -> Result<Option<Role>> {
        self.0.get("Role").await
    }

    async fn delete(&self, _: &Role) -> Result<()> {
        match self.0.delete("DeleteRole", &["RoleName"]).await {
            Err(error) if error.kind == Kind::Blocked => Err(super::delete::explain_role(self.0, error).await),
            result => result,
        }
    }

    fn record(&self, role: Option<&Role>) {
        self.0.record(keys::ROLE, role.is_some());
        // The ARN outlives the role, since it says which account the rest is in.
        if let Some(role) = role {
            self.0.cx.pass.remember(keys::ROLE_ARN, &role.arn);
        }
    }

    fn recorded(&self) -> Option<String> {
        self.0.cx.pass.recall(keys::ROLE)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.0.cx.may_have_unrecorded
    }
}

impl Spec<Self> for NodesRole<'_> {
    fn diff(&self, found: Option<&Role>) -> Vec<Difference> {
        match found.map(|role| parse(&role.assume_role_policy_document)) {
            None => vec![difference("trusts", "", "ec2.amazonaws.com")],
            Some(has) if has == trust() => Vec::new(),
            Some(has) => vec![difference("trust policy", &has.to_string(), &trust().to_string())],
        }
    }

    async fn create(&self) -> Result<Role> {
        let asked = parameters([("AssumeRolePolicyDocument", &*trust().to_string())]);
        Ok(Role { assume_role_policy_document: trust().to_string(), ..self.0.create("Role", asked).await? })
    }

    async fn update(&self, role: &Role) -> Result<Role> {
        let asked = parameters([("RoleName", self.0.name.as_str()), ("PolicyDocument", &trust().to_string())]);
        self.0.cx.write(Service::Iam, "UpdateAssumeRolePolicy", asked).await?;
        Ok(role.clone())
    }

    fn planned(&self, found: Option<Role>) -> Role {
        found.unwrap_or_else(|| Role { arn: UNKNOWN.to_owned(), ..Role::default() })
    }
}

impl Resource for NodesProfile<'_> {
    type Found = InstanceProfile;

    fn label(&self) -> Label<'_> {
        Label { kind: "instance profile", name: &self.0.name }
    }

    fn id(profile: &InstanceProfile) -> &str {
        &profile.arn
    }

    async fn find(&self) -> Result<Option<InstanceProfile>> {
        self.0.get("InstanceProfile").await
    }

    async fn delete(&self, profile: &InstanceProfile) -> Result<()> {
        for role in &profile.roles.items {
            self.0
                .cx
                .write(Service::Iam, "RemoveRoleFromInstanceProfile", membership(&self.0.name, &role.name))
                .await?;
        }
        match self.0.delete("DeleteInstanceProfile", &["InstanceProfileName"]).await {
            // Only its role can keep it, so IAM is behind.
            Err(error) if error.kind == Kind::Blocked => Err(Kind::Waiting.because(error.message)),
            result => result,
        }
    }

    fn record(&self, profile: Option<&InstanceProfile>) {
        self.0.record(keys::PROFILE, profile.is_some());
    }

    fn recorded(&self) -> Option<String> {
        self.0.cx.pass.recall(keys::PROFILE)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.0.cx.may_have_unrecorded
    }
}

impl Spec<Self> for NodesProfile<'_> {
    fn diff(&self, _: Option<&InstanceProfile>) -> Vec<Difference> {
        Vec::new()
    }

    async fn create(&self) -> Result<InstanceProfile> {
        self.0.create("InstanceProfile", Parameters::new()).await
    }

    fn planned(&self, found: Option<InstanceProfile>) -> InstanceProfile {
        found.unwrap_or_else(|| InstanceProfile { arn: UNKNOWN.to_owned(), ..InstanceProfile::default() })
    }
}

impl Resource for NodesPolicy<'_> {
    type Found = Value;

    fn label(&self) -> Label<'_> {
        Label { kind: "policy", name: &self.0.name }
    }

    fn id(_: &Value) -> &str {
        ""
    }

    async fn find(&self) -> Result<Option<Value>> {
        let document: Option<String> =
            self.0.cx.session.get("GetRolePolicy", self.0.asking(&["RoleName", "PolicyName"])).await?;
        Ok(document.as_deref().map(parse))
    }

    async fn delete(&self, _: &Value) -> Result<()> {
        self.0.delete("DeleteRolePolicy", &["RoleName", "PolicyName"]).await
    }

    fn record(&self, document: Option<&Value>) {
        self.0.record(keys::POLICY, document.is_some());
    }

    fn recorded(&self) -> Option<String> {
        self.0.cx.pass.recall(keys::POLICY)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.0.cx.may_have_unrecorded
    }
}

impl Spec<NodesPolicy<'_>> for Document<'_> {
    fn diff(&self, found: Option<&Value>) -> Vec<Difference> {
        let (has, wanted) = (found.map(actions).unwrap_or_default(), actions(&self.1));
        let added = wanted.iter().filter(|action| !has.contains(action)).map(|action| difference("action", "", action));
        let removed =
            has.iter().filter(|action| !wanted.contains(action)).map(|action| difference("action", action, ""));
        let differences = Vec::from_iter(added.chain(removed));
        match found {
            Some(has) if differences.is_empty() => {
                Vec::from_iter(Difference::between("document", has, &self.1).filter(|_| *has != self.1))
            }
            _ => differences,
        }
    }

    fn is_surely_missing(&self) -> bool {
        self.0.cx.pass.recall(keys::ROLE_ARN).is_some_and(|role| self.0.cx.pass.has_created(&role))
    }

    fn is_safe_to_repeat(&self) -> bool {
        true
    }

    async fn create(&self) -> Result<Value> {
        let asked =
            [self.0.asking(&["RoleName", "PolicyName"]), parameters([("PolicyDocument", &*self.1.to_string())])];
        self.0.cx.session.change(Service::Iam, "PutRolePolicy", asked.concat()).await.map_err(as_lag)?;
        Ok(self.1.clone())
    }

    async fn update(&self, _: &Value) -> Result<Value> {
        self.create().await
    }

    fn planned(&self, _: Option<Value>) -> Value {
        self.1.clone()
    }
}
