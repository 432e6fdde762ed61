//! What a plan foresees of credentials, rights and quota. None of it stops a reconcile.

use serde_json::json;
use trowel_api::Operation::Reconcile;

use crate::support::{
    assert_contains,
    aws::Aws,
    cloud::{Cloud, on_both_clouds},
    kubermatic::Site,
    nodes::{Nodes, pool, server_group},
    world::World,
};

on_both_clouds!(
    neutrons_and_novas_quotas_are_set_against_what_would_be_made,
    a_reader_and_a_wrong_password_are_foreseen
);

async fn neutrons_and_novas_quotas_are_set_against_what_would_be_made(cloud: Cloud) {
    let mut nodes = Nodes::on(cloud).await;
    let project = nodes.world.project.clone();
    nodes.pools(&[pool(
        "cpu",
        crate::support::merged(server_group("affinity"), json!({"nodeTemplate": {"capacity": {"cpu": "4"}}})),
    )]);
    assert_eq!([nodes.world.plan(Reconcile).await.warnings, nodes.plan(Reconcile).await.warnings], [[""; 0]; 2]);

    project.create("network", json!({})).await;
    for (resource, limit) in
        [("network", 1), ("router", 1), ("key_pairs", 0), ("server_groups", 0), ("instances", 1), ("cores", 7)]
    {
        project.set_quota(resource, limit).await;
    }
    let mut warnings = [nodes.world.plan(Reconcile).await.warnings, nodes.plan(Reconcile).await.warnings].concat();
    warnings.sort();
    let expected = [
        ("cores", 8, 0, 7),
        ("key pairs", 1, 0, 0),
        ("networks", 1, 1, 1),
        ("server groups", 1, 0, 0),
        ("servers", 2, 0, 1),
    ];
    assert_eq!(
        warnings,
        expected.map(|(what, more, used, limit)| format!(
            "the quota for {what} is too small: {more} more needed, and {used} of {limit} in use"
        ))
    );

    project.set_quota("server_groups", 1).await;
    assert_eq!(nodes.advance(Reconcile).await.warnings(), "");
    assert_eq!(nodes.replicas(), [1, 1]);
}

async fn a_reader_and_a_wrong_password_are_foreseen(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.shoot.use_password_of(&world.project.reader().await);
    assert_contains(
        world.plan(Reconcile).await.warnings.join(""),
        "lack rights that these changes need: a role such as member",
    );

    world.shoot.credentials(json!({"password": "hunter2"}));
    assert_contains(world.plan(Reconcile).await.failure.unwrap().message, "Keystone refused the credentials");
    // Its reconcile would not call the cloud, and so would never find out.
    let mut nodes = Nodes::of(world);
    assert_contains(nodes.plan(Reconcile).await.warnings.join(""), "could not make the new machines: cannot log in");
    nodes.reconcile().await;
}

#[tokio::test]
async fn iams_policies_and_quota_are_foreseen() {
    let aws = Aws::simulated_with(|options| options.aws.iam_quota = Some(1)).await;
    let mut site = Site::on_aws(aws.clone()).await;
    let mut as_user = async |actions: &[&str]| {
        let user = aws.user_allowed(actions).await;
        site.credentials(json!({"accessKeyId": user.access_key_id, "secretAccessKey": user.secret_access_key}));
        site.plan(Reconcile).await.done().warnings()
    };
    let warnings = as_user(&["ec2:*", "iam:Get*", "iam:Simulate*", "iam:*InstanceProfile", "iam:TagRole"]).await;
    let expected = "the credentials seem to lack rights that these changes need: iam:CreateRole, iam:PassRole, iam:PutRolePolicy\n\
        the quota for roles is too small: 2 more needed, and 0 of 1 in use";
    assert_eq!(warnings, expected);
    assert_contains(
        as_user(&["ec2:*", "iam:*Role*", "iam:*InstanceProfile"]).await,
        "could not check the credentials' rights",
    );

    for doubt in [
        "<MissingContextValues><member>aws:RequestedRegion</member></MissingContextValues>",
        "<OrganizationsDecisionDetail><AllowedByOrganizations>false</AllowedByOrganizations></OrganizationsDecisionDetail>",
    ] {
        let undecided = format!(
            "<SimulatePrincipalPolicyResponse><SimulatePrincipalPolicyResult><EvaluationResults><member>\
            <EvalActionName>iam:CreateRole</EvalActionName><EvalDecision>implicitDeny</EvalDecision>{doubt}\
            </member></EvaluationResults></SimulatePrincipalPolicyResult></SimulatePrincipalPolicyResponse>"
        );
        site.simulator().intercept(move |request| match request.action() {
            "SimulatePrincipalPolicy" => crate::support::faults::reply(200, &json!(undecided)),
            _ => trowel_sandbox::Fault::None,
        });
        assert!(!site.plan(Reconcile).await.done().warnings().contains("rights"));
    }
    assert_eq!(site.reconcile().await.warnings(), "");
}

#[tokio::test]
async fn a_right_on_the_clusters_own_resources_is_enough() {
    let aws = Aws::simulated().await;
    let mut site = Site::on_aws(aws.clone()).await;
    for (prefix, lacks_rights) in [("kubernetes-", false), ("other-", true)] {
        let own = ["role", "instance-profile"].map(|kind| format!("arn:aws:iam::{}:{kind}/{prefix}*", aws.account));
        let statements = json!([
            {"Effect": "Allow", "Action": ["ec2:*", "iam:Get*", "iam:Simulate*"], "Resource": "*"},
            {"Effect": "Allow", "Action": "iam:*", "Resource": own},
        ]);
        let user = aws.user_with_policy(&json!({"Version": "2012-10-17", "Statement": statements}).to_string()).await;
        site.credentials(json!({"accessKeyId": user.access_key_id, "secretAccessKey": user.secret_access_key}));
        assert_eq!(site.plan(Reconcile).await.done().warnings().contains("iam:CreateRole"), lacks_rights);
    }
}

#[tokio::test]
#[ignore = "needs moto: run scripts/test"]
async fn moto_answers_for_iams_quota() {
    let warnings = Site::on_aws(Aws::moto().await).await.plan(Reconcile).await.done().warnings();
    assert!(!warnings.contains("quota"), "{warnings}");
}

#[tokio::test]
async fn azures_roles_and_quota_are_foreseen() {
    let mut site = Site::simulated("azure").await;
    assert_eq!(site.plan(Reconcile).await.done().warnings(), "");
    site.neighbour().reconcile().await;
    site.simulator().configure(|options| {
        options.azure.actions = ["*/read", "microsoft.network/*", "Microsoft.Resources/*"].map(String::from).into();
        options.azure.quota = 1;
    });
    let warnings = site.plan(Reconcile).await.done().warnings();
    assert_contains(&warnings, "need: Microsoft.Compute/availabilitySets/write\n");
    assert_contains(&warnings, "the quota for virtual networks is too small: 1 more needed, and 1 of 1 in use");
    assert_eq!((warnings.lines().count(), &*site.reconcile().await.warnings()), (5, ""));
}
