//! Other callers of the same AWS: accounts, users with few rights, and sessions in a role.

use serde_json::{Value, json};

use super::{Aws, Refusal};
use crate::support::cloud::{random_name, text};

impl Aws {
    /// The admin of a fresh account.
    pub async fn other_account(&self) -> Aws {
        let reply = self.http.post(format!("{}/accounts", self.own_endpoint)).send().await.expect("AWS answers");
        let opened: Value = reply.json().await.unwrap();
        Aws {
            account: text(&opened["account"]),
            access_key_id: text(&opened["access_key_id"]),
            secret_access_key: text(&opened["secret_access_key"]),
            session_token: None,
            ..self.clone()
        }
    }

    /// A new user of this account who may do only `actions`, such as `ec2:DescribeVpcs`.
    pub async fn user_allowed(&self, actions: &[&str]) -> Aws {
        self.user_with_policy(&allowing(actions)).await
    }

    pub async fn user_with_policy(&self, policy: &str) -> Aws {
        let name = random_name("user");
        let user = ("UserName", name.as_str());
        self.iam("CreateUser", &[user]).await;
        self.iam("PutUserPolicy", &[user, ("PolicyName", "allowed"), ("PolicyDocument", policy)]).await;
        self.with_key(&self.iam("CreateAccessKey", &[user]).await["AccessKey"])
    }

    /// The ARN of a new role in this account, which `caller` may assume to do `actions`.
    pub async fn role_for(&self, caller: &Aws, external_id: Option<&str>, actions: &[&str]) -> String {
        // moto knows a caller only by its own ARN, not by its account's.
        let principal = text(&caller.sts("GetCallerIdentity", &[]).await["Arn"]);
        let name = random_name("role");
        let trust = trusting(&principal, external_id);
        let policy = allowing(actions);
        let role = ("RoleName", name.as_str());
        let created = self.iam("CreateRole", &[role, ("AssumeRolePolicyDocument", &trust)]).await;
        self.iam("PutRolePolicy", &[role, ("PolicyName", "allowed"), ("PolicyDocument", &policy)]).await;
        text(&created["Role"]["Arn"])
    }

    pub async fn assume(&self, role_arn: &str, external_id: Option<&str>) -> Result<Aws, Refusal> {
        let mut params = vec![("RoleArn", role_arn), ("RoleSessionName", "test")];
        params.extend(external_id.map(|id| ("ExternalId", id)));
        let session = self.try_call("sts", "AssumeRole", &params).await?;
        Ok(Aws { account: role_arn.split(':').nth(4).unwrap().into(), ..self.with_key(&session["Credentials"]) })
    }

    /// The caller that has this `AccessKey`, or the `Credentials` of a session.
    pub fn with_key(&self, key: &Value) -> Aws {
        Aws {
            access_key_id: text(&key["AccessKeyId"]),
            secret_access_key: text(&key["SecretAccessKey"]),
            session_token: key["SessionToken"].as_str().map(String::from),
            ..self.clone()
        }
    }
}

/// A policy document.
pub fn allowing(actions: &[&str]) -> String {
    document(json!({"Effect": "Allow", "Action": actions, "Resource": "*"}))
}

/// A trust policy.
pub fn trusting(principal: &str, external_id: Option<&str>) -> String {
    let mut statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": principal}});
    if let Some(id) = external_id {
        statement["Condition"] = json!({"StringEquals": {"sts:ExternalId": id}});
    }
    document(statement)
}

fn document(statement: Value) -> String {
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}
