//! Signatures, policies and assumed roles.

use std::time::{Duration, SystemTime};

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
