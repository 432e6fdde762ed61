//! What is particular to AWS.

pub mod rights;
mod roles;
mod throttling;

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};
use trowel_sandbox::Fault;

use crate::{
    infrastructure::{DEPENDENCIES, UNAUTHORIZED},
    support::{
        assert_contains,
        aws::{Aws, allowing, on_both_aws},
        cloud::text,
        faults::reply,
        kubermatic::Site,
        read_json, repository, upstream_data,
    },
};

on_both_aws!(
    a_new_cluster_gets_what_kubermatic_would_give_it,
    what_is_lost_or_changed_is_repaired,
    the_users_resources_get_only_what_the_cluster_cannot_do_without,
    an_assumed_role_leads_to_its_own_account,
    the_documented_rights_are_enough,
    with_iam_disabled_none_of_its_rights_is_needed,
    legacy_finalizers_become_tags,
    what_was_made_before_iam_was_disabled_is_still_deleted,
    a_role_that_another_cluster_uses_goes_only_after_it,
);

async fn a_new_cluster_gets_what_kubermatic_would_give_it(aws: Aws) {
    let mut site = Site::on_aws(aws).await;
    site.dual_stack().reconcile().await;
    let rules = [
        "-1 * group",
        "icmp * 0.0.0.0/0",
        "icmpv6 * ::/0",
        "tcp 22 0.0.0.0/0",
        "tcp 22 ::/0",
        "tcp 30000 0.0.0.0/0",
        "tcp 30000 ::/0",
        "udp 30000 0.0.0.0/0",
        "udp 30000 ::/0",
    ];
    assert_eq!(site.lines("rule").await, rules);
    let owned = [
        "group kubernetes-<c>",
        "profile kubernetes-<c>",
        "role kubernetes-<c>-control-plane",
        "role kubernetes-<c>-worker",
    ];
    assert_eq!(site.lines("tag owned-by.kubermatic.k8c.io/<c> on").await, owned);
    let found =
        ["group kubernetes-<c>", "subnet eu-central-1a", "subnet eu-central-1b", "subnet eu-central-1c", "table -"];
    assert_eq!(site.lines("tag kubernetes.io/cluster/<c> on").await, found);
    assert_eq!(site.lines("link").await, ["kubernetes-<c>-worker in kubernetes-<c>"]);
    assert_eq!(
        site.cluster["metadata"],
        json!({
            "name": site.name(), "annotations": {"kubermatic.io/aws-region": "eu-central-1"}, "finalizers": ["kubermatic.k8c.io/cleanup-aws"],
        })
    );
}

#[tokio::test]
async fn the_policies_are_kubermatics_own() {
    let Some(folder) = upstream_data("kubermatic/aws") else { return };
    let mut site = Site::simulated("aws").await.named("kramer");
    site.reconcile().await;
    let writes = site.writes();
    let sent = |role: &str, action: &str, field: &str| -> Value {
        let write = writes
            .iter()
            .find(|it| it.action() == action && it.body["RoleName"] == format!("kubernetes-kramer-{role}"));
        serde_json::from_str(&text(&write.unwrap().body[field]).replace(&site.aws().account, "000000000000")).unwrap()
    };
    for role in ["control-plane", "worker"] {
        assert_eq!(
            sent(role, "PutRolePolicy", "PolicyDocument"),
            read_json(folder.join(format!("kramer-{role}.golden.json")))
        );
        assert_eq!(
            sent(role, "CreateRole", "AssumeRolePolicyDocument"),
            read_json(folder.join("assume-role-with-account.golden.json"))
        );
    }
}

async fn what_is_lost_or_changed_is_repaired(aws: Aws) {
    let mut site = Site::on_aws(aws.clone()).await;
    site.reconcile().await;
    let whole = site.census().await;
    let name = site.default_name();
    let group = site.field("securityGroupID");
    let worker = format!("{name}-worker");
    let control_plane = format!("{name}-control-plane");
    let ssh =
        [("IpPermissions.1.IpProtocol", "tcp"), ("IpPermissions.1.FromPort", "22"), ("IpPermissions.1.ToPort", "22")];
    aws.ec2(
        "RevokeSecurityGroupIngress",
        &[&ssh[..], &[("GroupId", &*group), ("IpPermissions.1.IpRanges.1.CidrIp", "0.0.0.0/0")]].concat(),
    )
    .await;
    aws.ec2(
        "DeleteTags",
        &[
            ("ResourceId.1", &site.field("routeTableID")),
            ("Tag.1.Key", &format!("kubernetes.io/cluster/{}", site.name())),
        ],
    )
    .await;
    aws.iam("RemoveRoleFromInstanceProfile", &[("InstanceProfileName", &name), ("RoleName", &worker)]).await;
    aws.iam(
        "PutRolePolicy",
        &[("RoleName", &worker), ("PolicyName", "kubernetes-worker"), ("PolicyDocument", &allowing(&["s3:*"]))],
    )
    .await;
    aws.iam("DeleteRolePolicy", &[("RoleName", &control_plane), ("PolicyName", "kubernetes-control-plane")]).await;
    aws.iam("DeleteRole", &[("RoleName", &control_plane)]).await;

    let repairs = [
        "created policy",
        "created role",
        "updated instance profile",
        "updated policy",
        "updated security group",
        "updated tag",
    ];
    assert_eq!(site.plan(Reconcile).await.done().cloud_changes(), repairs);
    assert_eq!(site.reconcile().await.cloud_changes(), repairs);
    assert_eq!(site.census().await, whole);

    aws.ec2("DeleteSecurityGroup", &[("GroupId", &group)]).await;
    for _ in 0..2 {
        let failure = site.fails(DEPENDENCIES, "Kubermatic's webhook refuses any other ID").await;
        let filter = [("Filter.1.Name", "group-name"), ("Filter.1.Value.1", &*name)];
        let replacement = text(&aws.ec2("DescribeSecurityGroups", &filter).await["securityGroupInfo"][0]["groupId"]);
        assert_contains(failure.message, format!("its replacement is {replacement}"));
    }
    let mut mended = site.clone();
    assert_eq!(mended.set(json!({"securityGroupID": ""})).reconcile().await.cloud_changes(), ["updated tag"]);
    assert_eq!(site.census().await, whole);
    site.delete().await;
    assert_eq!(site.lines("group").await, ["default"]);
}

async fn the_users_resources_get_only_what_the_cluster_cannot_do_without(aws: Aws) {
    let mut site = Site::on_aws(aws).await;
    let group = site.aws_group("theirs").await;
    let role = site.aws_role("theirs").await;
    site.aws_profile("theirs", "theirs").await;
    let mut expected = site.census().await;
    site.set(json!({"securityGroupID": group, "roleARN": role, "instanceProfileName": "theirs"}));
    let mut second = site.neighbour();
    let (ran, other) = tokio::join!(site.run_once(Reconcile), second.run_once(Reconcile));
    other.done();
    let warnings = ran.done().warnings();
    for withheld in ["tcp 22", "icmp", "tcp 30000-32767", "udp 30000-32767"] {
        assert_contains(&warnings, format!("does not get Kubermatic's rule {withheld} from 0.0.0.0/0"));
    }
    assert_eq!(site.lines("rule").await, ["-1 * group"]);
    site.assert_settled().await;
    site.delete().await;
    second.assert_settled().await;
    second.delete().await;
    expected.push("rule -1 * group".to_owned());
    expected.sort();
    assert_eq!(site.census().await, expected);
}

async fn an_assumed_role_leads_to_its_own_account(aws: Aws) {
    let caller = aws.user_allowed(&["sts:AssumeRole"]).await;
    let other = aws.other_account().await;
    let role = other.role_for(&caller, Some("agreed"), &["ec2:*", "iam:*"]).await;
    // moto checks the external ID only within one account.
    let nearby = aws.role_for(&caller, Some("agreed"), &["ec2:*", "iam:*"]).await;
    let mut site = Site::on_aws(other).await;
    let home = Site::on_aws(aws).await;
    let before = [home.census().await, site.census().await];
    site.credentials(json!({"accessKeyId": caller.access_key_id, "secretAccessKey": caller.secret_access_key}));
    site.set(json!({"assumeRoleARN": nearby, "assumeRoleExternalID": "guessed"}));
    site.fails(UNAUTHORIZED, "cannot assume the role in spec.cloud.aws.assumeRoleARN").await;

    site.set(json!({"assumeRoleARN": role, "assumeRoleExternalID": "agreed"})).reconcile().await;
    assert_contains(site.field("roleARN"), &site.aws().account);
    assert_eq!(home.census().await, before[0]);
    site.delete().await;
    assert_eq!(site.census().await, before[1]);
}

/// Logs in as a user who has the actions of this service that the manual lists.
async fn with_documented_rights(aws: Aws, services: &[&str]) -> Site {
    let manual = std::fs::read_to_string(repository().join("docs/providers/kubermatic-aws.md")).unwrap();
    let listed = |service: &&str| {
        let row = manual.lines().find_map(|line| line.strip_prefix(&format!("| `{service}` |"))).unwrap();
        Vec::from_iter(row.split('`').skip(1).step_by(2).map(|action| format!("{service}:{action}")))
    };
    let actions: Vec<_> = services.iter().flat_map(listed).collect();
    let user = aws.user_allowed(&Vec::from_iter(actions.iter().map(String::as_str))).await;
    let mut site = Site::on_aws(aws).await;
    site.credentials(json!({"accessKeyId": user.access_key_id, "secretAccessKey": user.secret_access_key}));
    site
}

async fn the_documented_rights_are_enough(aws: Aws) {
    let mut site = with_documented_rights(aws, &["ec2", "iam"]).await;
    site.repeated_writes = vec!["PutRolePolicy"];
    site.reconcile().await;
    site.node_ports_from(&["192.0.2.0/24"]).reconcile().await;
    site.delete().await;
}

async fn with_iam_disabled_none_of_its_rights_is_needed(aws: Aws) {
    let mut site = with_documented_rights(aws, &["ec2"]).await;
    site.fails(UNAUTHORIZED, "GetRole").await;
    let fields = json!({"disableIAMReconciling": true, "instanceProfileName": site.default_name()});
    site.set(fields).reconcile().await;
    site.assert_settled().await;
    site.delete().await;
}

async fn what_was_made_before_iam_was_disabled_is_still_deleted(aws: Aws) {
    let mut site = Site::on_aws(aws).await;
    let empty = site.census().await;
    site.reconcile().await;
    site.set(json!({"disableIAMReconciling": true})).delete().await;
    assert_eq!(site.census().await, empty);
}

async fn a_role_that_another_cluster_uses_goes_only_after_it(aws: Aws) {
    let mut owner = Site::on_aws(aws.clone()).await;
    let empty = owner.census().await;
    let mut guest = owner.neighbour();
    owner.reconcile().await;
    guest.set(json!({"roleARN": owner.field("roleARN")})).reconcile().await;
    let role = owner.default_name() + "-control-plane";
    let document = allowing(&["s3:*"]);
    aws.iam(
        "PutRolePolicy",
        &[("RoleName", &role), ("PolicyName", "kubernetes-control-plane-extra"), ("PolicyDocument", &document)],
    )
    .await;
    let blockers = owner.run(Delete).await.failed(DEPENDENCIES, "other clusters use it").blockers;
    assert_eq!(Vec::from_iter(blockers.into_iter().map(|it| it.owner)), [format!("cluster {}", guest.name())]);
    guest.delete().await;
    owner.delete().await;
    assert_eq!(owner.census().await, empty);
}

async fn legacy_finalizers_become_tags(aws: Aws) {
    let mut site = Site::on_aws(aws).await;
    let empty = site.census().await;
    let name = site.default_name();
    let group = site.aws_group(&name).await;
    let control_plane = format!("{name}-control-plane");
    let worker = format!("{name}-worker");
    site.aws_role(&control_plane).await;
    site.aws_role(&worker).await;
    site.aws_profile(&name, &worker).await;
    let legacy = ["control-plane-role", "instance-profile", "security-group", "tags"]
        .map(|it| format!("kubermatic.k8c.io/cleanup-aws-{it}"));
    site.set(json!({"securityGroupID": group, "roleARN": control_plane, "instanceProfileName": name}));
    site.amend(json!({"metadata": {"finalizers": legacy}})).reconcile().await;
    assert_eq!((site.claims(), site.lines("tag owned-by").await.len()), (vec!["aws"], 4));
    site.delete().await;
    assert_eq!(site.census().await, empty);
}

#[tokio::test]
async fn every_page_of_a_list_is_read() {
    let mut site = Site::simulated("aws").await;
    let empty = site.census().await;
    let paged = |site: &Site, size| site.simulator().configure(|options| options.aws.page_size = size);
    paged(&site, Some(1));
    site.reconcile().await;
    paged(&site, None);
    assert_eq!(site.lines("tag kubernetes.io/cluster/<c> on subnet").await.len(), 3);

    let aws = site.aws().clone();
    let role = format!("{}-worker", site.default_name());
    let document = allowing(&["s3:*"]);
    for name in ["added", "more"] {
        aws.iam("PutRolePolicy", &[("RoleName", &role), ("PolicyName", name), ("PolicyDocument", &document)]).await;
        let arn = text(
            &aws.iam("CreatePolicy", &[("PolicyName", name), ("PolicyDocument", &document)]).await["Policy"]["Arn"],
        );
        aws.iam("AttachRolePolicy", &[("RoleName", &role), ("PolicyArn", &arn)]).await;
    }
    paged(&site, Some(1));
    site.delete().await;
    paged(&site, None);
    assert_eq!(site.census().await, empty);
}

#[tokio::test]
async fn a_group_in_use_holds_the_finalizer_and_throttling_is_only_a_wait() {
    let mut site = Site::simulated("aws").await;
    let mut throttled = 5;
    site.simulator().intercept(move |request| {
        let body = "<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>";
        throttled -= i32::from(request.action() == "CreateTags");
        if request.action() == "CreateTags" && throttled >= 0 { reply(503, &json!(body)) } else { Fault::None }
    });
    site.reconcile().await;

    let aws = site.aws().clone();
    let subnet = text(&aws.ec2("DescribeSubnets", &[]).await["subnetSet"][0]["subnetId"]);
    let interface = aws
        .ec2("CreateNetworkInterface", &[("SubnetId", &subnet), ("SecurityGroupId.1", &site.field("securityGroupID"))])
        .await;
    site.run(Delete).await.failed(DEPENDENCIES, "remove the network interfaces");
    assert_eq!(site.claims(), ["aws"]);
    aws.ec2(
        "DeleteNetworkInterface",
        &[("NetworkInterfaceId", &text(&interface["networkInterface"]["networkInterfaceId"]))],
    )
    .await;
    site.delete().await;
}

#[tokio::test]
async fn a_new_group_that_ec2_does_not_list_yet_is_waited_for() {
    let mut site = Site::simulated("aws").await;
    let mut lag = 0;
    site.simulator().intercept(move |request| match request.action() {
        "CreateSecurityGroup" => {
            lag = 4;
            Fault::None
        }
        "AuthorizeSecurityGroupIngress" if lag > 0 => reply(
            400,
            &json!("<Response><Errors><Error><Code>InvalidGroup.NotFound</Code></Error></Errors></Response>"),
        ),
        "DescribeSecurityGroups" if lag > 0 => {
            lag -= 1;
            reply(200, &json!("<DescribeSecurityGroupsResponse><securityGroupInfo/></DescribeSecurityGroupsResponse>"))
        }
        _ => Fault::None,
    });
    site.reconcile().await;
    assert_eq!(site.writes().iter().filter(|write| write.action() == "CreateSecurityGroup").count(), 1);
    site.assert_settled().await;
}

#[tokio::test]
async fn no_list_asks_ec2_for_a_whole_region_at_once() {
    let mut site = Site::simulated("aws").await;
    site.simulator().take_requests();
    site.reconcile().await;
    let mut lists = site.simulator().take_requests();
    lists.retain(|request| request.action().starts_with("Describe"));
    assert!(!lists.is_empty() && lists.iter().all(|request| request.body["MaxResults"].is_string()), "{lists:#?}");
}
