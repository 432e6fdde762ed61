//! Signatures, policies and assumed roles.

use std::time::{Duration, SystemTime};

use serde_json::json;
use trowel_sandbox::aws::WEB_IDENTITY_TOKEN;

use super::refused;
use crate::support::aws::{Aws, Scope, on_both_aws};

on_both_aws!(
    a_wrong_secret_or_key_is_refused_in_each_services_words,
    a_user_may_do_only_what_its_policy_lists,
    a_role_leads_to_its_own_account_and_rights,
    a_session_needs_its_token,
    a_role_admits_only_its_principal_with_its_external_id,
);

async fn a_wrong_secret_or_key_is_refused_in_each_services_words(mut aws: Aws) {
    assert_eq!(aws.sts("GetCallerIdentity", &[]).await["Account"], aws.account);
    aws.secret_access_key.push('x');
    assert_eq!(aws.refusal("ec2", "DescribeVpcs", &[]).await, "401 AuthFailure");
    assert_eq!(aws.refusal("iam", "ListRoles", &[]).await, "403 SignatureDoesNotMatch");
    assert_eq!(aws.refusal("sts", "GetCallerIdentity", &[]).await, "403 SignatureDoesNotMatch");
    aws.access_key_id = "AKIAUNKNOWN".into();
    assert_eq!(aws.refusal("ec2", "DescribeVpcs", &[]).await, "401 AuthFailure");
    assert_eq!(aws.refusal("iam", "ListRoles", &[]).await, "403 InvalidClientTokenId");
}

async fn a_user_may_do_only_what_its_policy_lists(aws: Aws) {
    let user = aws.user_allowed(&["ec2:DescribeVpcs", "iam:List*"]).await;
    assert_eq!(user.given_default_vpc().await, aws.given_default_vpc().await);
    assert_eq!(user.iam("ListRoles", &[]).await["IsTruncated"], "false");
    assert_eq!(user.sts("GetCallerIdentity", &[]).await["Account"], aws.account);
    assert_eq!(user.refusal("iam", "GetRole", &[("RoleName", "any")]).await, "403 AccessDenied");
    let denial = if aws.try_simulator().is_some() { "403 UnauthorizedOperation" } else { "403 AccessDenied" };
    assert_eq!(user.refusal("ec2", "DescribeSubnets", &[]).await, denial);
}

async fn a_role_leads_to_its_own_account_and_rights(aws: Aws) {
    let other = aws.other_account().await;
    let role = other.role_for(&aws, Some("agreed"), &["ec2:*"]).await;
    let session = aws.assume(&role, Some("agreed")).await.unwrap();
    assert_eq!(session.sts("GetCallerIdentity", &[]).await["Account"], other.account);
    assert_eq!(session.given_default_vpc().await, other.given_default_vpc().await);
    assert_ne!(session.given_default_vpc().await, aws.given_default_vpc().await);
    assert_eq!(session.refusal("iam", "ListRoles", &[]).await, "403 AccessDenied");
}

async fn a_session_needs_its_token(aws: Aws) {
    let mut session = aws.assume(&aws.role_for(&aws, None, &["*"]).await, None).await.unwrap();
    for token in [Some("wrong".to_string()), None] {
        session.session_token = token;
        assert_eq!(session.refusal("ec2", "DescribeVpcs", &[]).await, "401 AuthFailure");
        assert_eq!(session.refusal("iam", "ListRoles", &[]).await, "403 InvalidClientTokenId");
    }
}

async fn a_role_admits_only_its_principal_with_its_external_id(aws: Aws) {
    let role = aws.role_for(&aws, Some("agreed"), &["*"]).await;
    let stranger = aws.user_allowed(&["sts:AssumeRole"]).await;
    assert!(aws.assume(&role, Some("agreed")).await.is_ok());
    for (caller, external_id) in [(&aws, Some("guessed")), (&stranger, Some("agreed"))] {
        assert_eq!(refused(caller.assume(&role, external_id).await), "403 AccessDenied");
    }
}

#[tokio::test]
async fn a_role_in_another_account_must_exist_and_trust_the_caller() {
    let aws = Aws::simulated().await;
    let other = aws.other_account().await;
    let role = other.role_for(&aws, Some("agreed"), &["*"]).await;
    assert_eq!(refused(aws.assume(&role, Some("guessed")).await), "403 AccessDenied");
    assert_eq!(refused(aws.assume(&role, None).await), "403 AccessDenied");
    assert_eq!(refused(aws.assume(&role, Some("")).await), "400 ValidationError");
    assert_eq!(refused(aws.assume(&format!("{role}x"), Some("agreed")).await), "403 AccessDenied");

    let for_its_account = other.given_role("own").await;
    let arn = for_its_account["Arn"].as_str().unwrap();
    assert!(other.assume(arn, None).await.is_ok());
    assert_eq!(refused(aws.assume(arn, None).await), "403 AccessDenied");
}

#[tokio::test]
async fn a_signature_is_for_one_service_region_and_time() {
    let aws = Aws::simulated().await;
    let now = SystemTime::now();
    let stale = SystemTime::now() - Duration::from_secs(3600);
    for (service, region, time) in
        [("iam", "eu-central-1", now), ("sts", "us-east-1", now), ("iam", "us-east-1", stale)]
    {
        let outcome = aws.try_scoped(Scope { service, region, time }, "iam", "ListRoles", &[]).await;
        assert_eq!(refused(outcome), "403 SignatureDoesNotMatch", "{service} in {region}");
    }
    let scope = Scope { service: "ec2", region: "eu-central-1", time: stale };
    assert_eq!(refused(aws.try_scoped(scope, "ec2", "DescribeVpcs", &[]).await), "400 RequestExpired");
}

#[tokio::test]
async fn odd_requests_are_refused_and_only_the_front_door_is_recorded() {
    let aws = Aws::simulated().await;
    assert_eq!(aws.refusal("ec2", "<Odd\0>", &[(&"a.".repeat(100_000), "")]).await, "400 InvalidAction");
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for authorization in ["", "AWS4-HMAC-SHA256 Credential=/, SignedHeaders=host, Signature="] {
        let request = http.post(format!("{}/", aws.endpoint)).header("authorization", authorization);
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let reply = request.body("Action=ListRoles&Version=2010-05-08").send().await.unwrap();
        assert!(reply.text().await.unwrap().contains("<Code>IncompleteSignature</Code>"));
    }
    let seen = aws.simulator().take_requests();
    assert_eq!(seen.iter().map(|request| request.action()).collect::<Vec<_>>(), ["ListRoles"; 2]);
}

#[tokio::test]
async fn a_web_identity_needs_no_key_but_the_right_token_and_an_existing_role() {
    let aws = Aws::simulated().await;
    let role = aws.role_for(&aws, None, &["ec2:*"]).await;
    let assume = |role: &str, token: &str| {
        format!("sts:AssumeRoleWithWebIdentity RoleArn={role} RoleSessionName=test WebIdentityToken={token}")
    };
    assert_eq!(aws.error(&assume(&role, "expired")).await, "InvalidIdentityToken");
    assert_eq!(aws.error(&assume(&format!("{role}x"), WEB_IDENTITY_TOKEN)).await, "AccessDenied");
    let session = aws.with_key(&aws.run(&assume(&role, WEB_IDENTITY_TOKEN)).await["Credentials"]);
    assert_eq!(session.given_default_vpc().await, aws.given_default_vpc().await);
    assert_eq!(session.error("iam:ListRoles").await, "AccessDenied");
}

#[tokio::test]
async fn tagging_a_new_resource_and_each_further_service_need_their_own_rights() {
    let aws = Aws::simulated().await;
    let user = aws.user_allowed(&["ec2:AllocateAddress"]).await;
    let tagged = "AllocateAddress TagSpecification.1.ResourceType=elastic-ip TagSpecification.1.Tag.1.Key=k";
    user.given_address().await;
    assert_eq!(user.error(tagged).await, "UnauthorizedOperation");
    assert_eq!(user.error("elbv2:DescribeLoadBalancers").await, "AccessDenied");
    assert_eq!(refused(user.try_efs("GET", "file-systems", json!(null)).await), "403 AccessDeniedException");

    assert_eq!(user.error("AllocateAddress DryRun=true").await, "DryRunOperation");
    assert_eq!(user.error("CreateInternetGateway DryRun=true").await, "UnauthorizedOperation");
    assert_eq!(aws.run("DescribeAddresses").await["addressesSet"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_role_can_be_passed_only_if_the_policy_names_it() {
    let aws = Aws::simulated().await;
    let policy = json!({"Statement": [
        {"Effect": "Allow", "Action": "iam:*", "Resource": "arn:aws:iam::*:instance-profile/*"},
        {"Effect": "Allow", "Action": "iam:PassRole", "Resource": "arn:aws:iam::*:role/shoot-*"},
    ]});
    let user = aws.user_with_policy(&policy.to_string()).await;
    aws.given_role("shoot-nodes").await;
    aws.given_role("other").await;
    user.run("iam:CreateInstanceProfile InstanceProfileName=nodes").await;
    assert_eq!(
        user.error("iam:AddRoleToInstanceProfile InstanceProfileName=nodes RoleName=other").await,
        "AccessDenied"
    );
    user.run("iam:AddRoleToInstanceProfile InstanceProfileName=nodes RoleName=shoot-nodes").await;
}
