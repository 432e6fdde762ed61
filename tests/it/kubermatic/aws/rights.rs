//! Credentials that are enough for Kubermatic's own controller are enough for Trowel.

use serde_json::json;
use trowel_api::Operation::{Delete, Reconcile};

use super::roles::policies_on;
use crate::{
    infrastructure::DEPENDENCIES,
    support::{
        assert_contains,
        aws::{Aws, allowing, on_both_aws},
        kubermatic::{Site, legacy::Era},
    },
};

on_both_aws!(kubermatics_documented_rights_are_enough_for_a_whole_life, a_users_role_needs_no_right_to_read_policies);

/// The actions of IAM in the minimal policy of Kubermatic's manual, which also allows all of EC2.
const DOCUMENTED: &str = "GetInstanceProfile ListInstanceProfiles CreateRole DeleteRole DeleteRolePolicy GetRole \
    ListAttachedRolePolicies ListRolePolicies PassRole PutRolePolicy TagRole AddRoleToInstanceProfile \
    CreateInstanceProfile DeleteInstanceProfile RemoveRoleFromInstanceProfile TagInstanceProfile";
/// All that Kubermatic's controller asks of IAM if the role and the profile are the user's.
const ON_USERS_RESOURCES: &str = "GetRole PutRolePolicy DeleteRolePolicy GetInstanceProfile";

async fn with_rights(aws: Aws, ec2: &str, iam: &str) -> Site {
    let ec2 = ec2.split_whitespace().map(|action| format!("ec2:{action}"));
    let actions: Vec<_> = ec2.chain(iam.split_whitespace().map(|action| format!("iam:{action}"))).collect();
    let user = aws.user_allowed(&Vec::from_iter(actions.iter().map(String::as_str))).await;
    let mut site = Site::on_aws(aws).await;
    site.credentials(json!({"accessKeyId": user.access_key_id, "secretAccessKey": user.secret_access_key}));
    site.repeated_writes = vec!["PutRolePolicy"];
    site
}

pub async fn with_kubermatics_rights(aws: Aws) -> Site {
    with_rights(aws, "*", DOCUMENTED).await
}

async fn kubermatics_documented_rights_are_enough_for_a_whole_life(aws: Aws) {
    let mut site = with_kubermatics_rights(aws.clone()).await;
    let mut taken_over = site.neighbour();
    let empty = site.census().await;
    let planned = site.plan(Reconcile).await.done().cloud_changes();
    assert_eq!(site.reconcile().await.cloud_changes(), planned);

    let worker = format!("{}-worker", site.default_name());
    let document = allowing(&["s3:*"]);
    let tampering = [("RoleName", &*worker), ("PolicyName", "kubernetes-worker"), ("PolicyDocument", &*document)];
    aws.iam("PutRolePolicy", &tampering).await;
    let plan = site.plan(Reconcile).await.done();
    assert_eq!(plan.cloud_changes(), [""; 0]);
    assert_contains(plan.warnings(), format!("the policy kubernetes-worker on the role {worker} is unknown"));
    assert_eq!(site.reconcile().await.cloud_changes(), [""; 0]);
    assert!(!site.inventory().await.to_string().contains("s3%3A"));
    site.delete().await;
    assert_eq!(site.census().await, empty);

    taken_over.build_as_go_does(Era::Today).await;
    taken_over.reconcile().await;
    taken_over.node_ports_from(&["192.0.2.0/24"]).reconcile().await;
    taken_over.delete().await;
    assert_eq!(site.census().await, empty);
}

async fn a_users_role_needs_no_right_to_read_policies(aws: Aws) {
    let role = Site::on_aws(aws.clone()).await.aws_role("theirs").await;
    Site::on_aws(aws.clone()).await.aws_profile("theirs", "theirs").await;
    for rights in [DOCUMENTED, ON_USERS_RESOURCES] {
        let mut site = with_rights(aws.clone(), "*", rights).await;
        let before = site.census().await;
        site.set(json!({"roleARN": role, "instanceProfileName": "theirs"})).reconcile().await;
        assert_eq!(policies_on(&site, "theirs").await, [("kubernetes-control-plane".to_owned(), site.name())]);
        site.delete().await;
        assert_eq!(site.census().await, before);
    }
}

#[tokio::test]
async fn without_the_right_to_remove_a_rule_it_stays_with_a_warning() {
    let ec2 = "Describe* CreateSecurityGroup AuthorizeSecurityGroupIngress CreateTags";
    let mut site = with_rights(Aws::simulated().await, ec2, "*").await;
    site.repeated_writes = vec!["RevokeSecurityGroupIngress"];
    site.reconcile().await;
    let ran = site.node_ports_from(&["192.0.2.0/24"]).reconcile().await;
    assert_contains(ran.warnings(), "lack ec2:RevokeSecurityGroupIngress, so the node ports stay open");
    assert_eq!(site.lines("rule tcp 30000").await, ["0.0.0.0/0", "192.0.2.0/24"]);
}

#[tokio::test]
async fn a_blocked_deletion_names_what_is_in_the_way_of_each_resource() {
    let mut site = with_kubermatics_rights(Aws::simulated().await).await;
    let mut guest = site.neighbour();
    site.reconcile().await;
    guest.set(json!({"roleARN": site.field("roleARN")})).reconcile().await;
    site.aws_profile("bastion", &format!("{}-worker", site.default_name())).await;
    let database = site.aws_group("database").await;
    let own_group = site.field("securityGroupID");
    let rule = [
        ("GroupId", &*database),
        ("IpPermissions.1.IpProtocol", "-1"),
        ("IpPermissions.1.Groups.1.GroupId", &*own_group),
    ];
    site.aws().ec2("AuthorizeSecurityGroupIngress", &rule).await;

    let blockers = site.run(Delete).await.failed(DEPENDENCIES, "other clusters use it").blockers;
    let mut owners = Vec::from_iter(blockers.into_iter().map(|blocker| blocker.owner));
    owners.sort();
    assert_eq!(owners, ["bastion".to_owned(), format!("cluster {}", guest.name()), "database".to_owned()]);
}
