//! Roles, their policies, and instance profiles.

use serde_json::{Value, json};

use crate::contract::each;
use crate::support::aws::{Aws, allowing, on_both_aws};
use crate::support::cloud::text;

const ROLE: (&str, &str) = ("RoleName", "worker");
const PROFILE: (&str, &str) = ("InstanceProfileName", "nodes");
const POLICY: (&str, &str) = ("PolicyName", "rights");
const OWNER: [(&str, &str); 2] = [("Tags.member.1.Key", "owner"), ("Tags.member.1.Value", "")];

on_both_aws!(
    a_role_keeps_its_path_and_tags,
    an_inline_policy_is_replaced_and_comes_back_url_encoded,
    a_role_stays_while_it_has_a_policy,
    a_profile_holds_one_role_and_both_stay_meanwhile,
);

fn decoded(document: &Value) -> Value {
    let document = text(document);
    assert!(document.starts_with("%7B"), "{document}");
    serde_json::from_str(&url::form_urlencoded::parse(document.as_bytes()).next().unwrap().0).unwrap()
}

async fn a_role_keeps_its_path_and_tags(aws: Aws) {
    assert_eq!(aws.refusal("iam", "GetRole", &[ROLE]).await, "404 NoSuchEntity");
    let trust = aws.own_trust();
    let params = [ROLE, ("Path", "/team/"), ("AssumeRolePolicyDocument", &trust), OWNER[0], OWNER[1]];
    aws.iam("CreateRole", &params).await;
    assert_eq!(aws.refusal("iam", "CreateRole", &params).await, "409 EntityAlreadyExists");
    let role = aws.iam("GetRole", &[ROLE]).await["Role"].take();
    assert_eq!(role["Arn"], format!("arn:aws:iam::{}:role/team/worker", aws.account));
    assert_eq!(role["Tags"], json!([{"Key": "owner", "Value": ""}]));
    assert_eq!(decoded(&role["AssumeRolePolicyDocument"]).to_string(), trust);

    aws.iam("TagRole", &[ROLE, ("Tags.member.1.Key", "more"), ("Tags.member.1.Value", "x")]).await;
    aws.iam("UntagRole", &[ROLE, ("TagKeys.member.1", "owner")]).await;
    assert_eq!(each(&aws.iam("GetRole", &[ROLE]).await["Role"]["Tags"], "Key"), ["more"]);
}

async fn an_inline_policy_is_replaced_and_comes_back_url_encoded(aws: Aws) {
    aws.given_role("worker").await;
    for action in ["ec2:*", "iam:Get*"] {
        aws.iam("PutRolePolicy", &[ROLE, POLICY, ("PolicyDocument", &allowing(&[action]))]).await;
        let policy = decoded(&aws.iam("GetRolePolicy", &[ROLE, POLICY]).await["PolicyDocument"]);
        assert_eq!(policy["Statement"][0]["Action"], json!([action]));
    }
    assert_eq!(aws.iam("ListRolePolicies", &[ROLE]).await["PolicyNames"], json!(["rights"]));
    let malformed = [ROLE, POLICY, ("PolicyDocument", "{}")];
    assert_eq!(aws.refusal("iam", "PutRolePolicy", &malformed).await, "400 MalformedPolicyDocument");
    aws.iam("DeleteRolePolicy", &[ROLE, POLICY]).await;
    for action in ["GetRolePolicy", "DeleteRolePolicy"] {
        assert_eq!(aws.refusal("iam", action, &[ROLE, POLICY]).await, "404 NoSuchEntity");
    }
}

async fn a_role_stays_while_it_has_a_policy(aws: Aws) {
    aws.given_role("worker").await;
    let document = allowing(&["ec2:*"]);
    aws.iam("PutRolePolicy", &[ROLE, POLICY, ("PolicyDocument", &document)]).await;
    assert_eq!(aws.refusal("iam", "DeleteRole", &[ROLE]).await, "409 DeleteConflict");
    aws.iam("DeleteRolePolicy", &[ROLE, POLICY]).await;

    let arn = text(&aws.iam("CreatePolicy", &[POLICY, ("PolicyDocument", &document)]).await["Policy"]["Arn"]);
    let attachment = [ROLE, ("PolicyArn", &arn)];
    aws.iam("AttachRolePolicy", &attachment).await;
    let attached = aws.iam("ListAttachedRolePolicies", &[ROLE]).await;
    assert_eq!(attached["AttachedPolicies"], json!([{"PolicyName": "rights", "PolicyArn": arn}]));
    assert_eq!(aws.refusal("iam", "DeleteRole", &[ROLE]).await, "409 DeleteConflict");
    aws.iam("DetachRolePolicy", &attachment).await;
    assert_eq!(aws.refusal("iam", "DetachRolePolicy", &attachment).await, "404 NoSuchEntity");

    aws.iam("DeleteRole", &[ROLE]).await;
    assert_eq!(aws.refusal("iam", "DeleteRole", &[ROLE]).await, "404 NoSuchEntity");
}

async fn a_profile_holds_one_role_and_both_stay_meanwhile(aws: Aws) {
    aws.given_role("worker").await;
    let created = aws.iam("CreateInstanceProfile", &[PROFILE, OWNER[0], OWNER[1]]).await;
    assert_eq!(created["InstanceProfile"]["Roles"], json!([]));
    assert_eq!(aws.refusal("iam", "CreateInstanceProfile", &[PROFILE]).await, "409 EntityAlreadyExists");
    aws.iam("TagInstanceProfile", &[PROFILE, ("Tags.member.1.Key", "more"), ("Tags.member.1.Value", "")]).await;
    aws.iam("AddRoleToInstanceProfile", &[PROFILE, ROLE]).await;
    assert_eq!(aws.refusal("iam", "AddRoleToInstanceProfile", &[PROFILE, ROLE]).await, "409 LimitExceeded");

    let profile = aws.iam("GetInstanceProfile", &[PROFILE]).await["InstanceProfile"].take();
    assert_eq!(each(&profile["Roles"], "RoleName"), ["worker"]);
    assert_eq!(each(&profile["Tags"], "Key"), ["more", "owner"]);
    let holders = aws.iam("ListInstanceProfilesForRole", &[ROLE]).await;
    assert_eq!(each(&holders["InstanceProfiles"], "InstanceProfileName"), ["nodes"]);
    assert_eq!(aws.refusal("iam", "DeleteRole", &[ROLE]).await, "409 DeleteConflict");
    assert_eq!(aws.refusal("iam", "DeleteInstanceProfile", &[PROFILE]).await, "409 DeleteConflict");

    aws.iam("RemoveRoleFromInstanceProfile", &[PROFILE, ROLE]).await;
    aws.iam("DeleteInstanceProfile", &[PROFILE]).await;
    assert_eq!(aws.refusal("iam", "GetInstanceProfile", &[PROFILE]).await, "404 NoSuchEntity");
}

#[tokio::test]
async fn names_are_limited_in_length_and_alphabet_and_blind_to_case() {
    let aws = Aws::simulated().await;
    let trust = aws.own_trust();
    for (action, param, limit) in
        [("CreateRole", "RoleName", 64), ("CreateInstanceProfile", "InstanceProfileName", 128)]
    {
        aws.iam(action, &[(param, &"a".repeat(limit)), ("AssumeRolePolicyDocument", &trust)]).await;
        let refusal =
            async |name: &str| aws.refusal("iam", action, &[(param, name), ("AssumeRolePolicyDocument", &trust)]).await;
        assert_eq!(refusal(&"a".repeat(limit + 1)).await, "400 ValidationError");
        assert_eq!(refusal("team/a").await, "400 ValidationError");
        assert_eq!(refusal(&"A".repeat(limit)).await, "409 EntityAlreadyExists");
    }
}
