//! The simulator's requests and replies, held to AWS's published API models.
//!
//! These tests call only the simulator. They are `::moto` tests because the models are installed with moto.

mod tour;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_sandbox::{Request, Service};

use crate::support::aws::Aws;
use crate::support::aws::model::{self, SERVICES};
use crate::support::cloud::text;

/// Finds the simulator's actions by trying all that AWS has, so that a new one cannot escape the check.
async fn simulated_actions() -> BTreeSet<String> {
    let aws = Aws::simulated().await;
    let mut actions = BTreeSet::new();
    for (service, _) in SERVICES {
        for (action, operation) in model::operations(service) {
            let outcome = if service == "efs" {
                let path = text(&operation["http"]["requestUri"]).replace("/2015-02-01/", "").replace(['{', '}'], "");
                aws.try_efs(&text(&operation["http"]["method"]), &path, Value::Null).await
            } else {
                aws.try_call(service, action, &[]).await
            };
            if !outcome.is_err_and(|(_, code)| code == "InvalidAction" || code == "UnknownOperationException") {
                actions.insert(format!("{service}:{action}"));
            }
        }
    }
    actions
}

mod every_action_fits_the_models {
    use super::*;

    #[tokio::test]
    #[ignore = "needs moto: run scripts/test"]
    async fn moto() {
        let aws = Aws::simulated().await.front_door().checking_replies();
        tour::take(&aws).await;
        let requests = aws.simulator().take_requests();
        requests.iter().for_each(model::check_request);
        let name = |request: &Request| format!("{}:{}", model::service_of(request).unwrap(), request.action());
        let toured = BTreeSet::from_iter(requests.iter().map(name));
        let simulated = simulated_actions().await;
        let differing: Vec<_> = simulated.symmetric_difference(&toured).collect();
        assert!(differing.is_empty(), "the tour must take each action of the simulator: {differing:?}");
    }
}

mod the_checks_find_flaws {
    use super::*;
    use crate::support::assert_contains;

    fn request(service: Service, path: &str, body: Value) -> Request {
        let (query, text, headers) = (String::new(), body.to_string(), Default::default());
        Request { service, method: "POST".into(), path: path.into(), query, body, text, headers }
    }

    #[test]
    #[ignore = "needs moto: run scripts/test"]
    fn moto() {
        const EC2: &str = "Version=2016-11-15&Action";
        for (form, flaw) in [
            (format!("{EC2}=DescribeVpc"), "DescribeVpc is unknown"),
            (format!("{EC2}=DescribeVpcs&Filters.1.Name=state"), "Filters is unknown"),
            (format!("{EC2}=DescribeVpcs&VpcId.0=vpc-1"), "numbered from 1"),
            (format!("{EC2}=DescribeVpcs&VpcId=vpc-1"), "no valid list"),
            (format!("{EC2}=DescribeVpcs&MaxResults=4"), "no valid integer"),
            (format!("{EC2}=DeleteVpc"), "VpcId is missing"),
            (format!("{EC2}=CreateVpc&InstanceTenancy=shared"), "is none of"),
            ("Version=2015-12-01&Action=DescribeTags&ResourceArns.1=a".into(), "under `member`"),
        ] {
            let form = url::form_urlencoded::parse(form.as_bytes()).collect();
            assert_contains(model::request_flaw(&request(Service::Aws, "/", form)).unwrap(), flaw);
        }
        for (body, flaw) in [
            (json!({}), "CreationToken is missing"),
            (json!({"CreationToken": "a", "Encrypted": "true"}), "Encrypted is no boolean"),
        ] {
            assert_contains(
                model::request_flaw(&request(Service::Efs, "/2015-02-01/file-systems", body)).unwrap(),
                flaw,
            );
        }
        for (vpc, flaw) in [
            ("<VpcId>a</VpcId>", "VpcId is unknown"),
            ("<state>ready</state>", "is none of"),
            ("<isDefault>yes</isDefault>", "no valid boolean"),
            ("<tagSet><member/></tagSet>", "names its entries"),
        ] {
            let reply = format!("<CreateVpcResponse><vpc>{vpc}</vpc></CreateVpcResponse>");
            assert_contains(model::reply_flaw("ec2", "CreateVpc", 200, &reply).unwrap(), flaw);
        }
        let error = "<ErrorResponse><Error><Code>NoSuchEntity</Code></Error></ErrorResponse>";
        assert_contains(model::reply_flaw("iam", "GetRole", 400, error).unwrap(), "has the status 404");
    }
}
