//! STS: who is calling, and sessions in a role.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::call::Call;
use super::form::violation;
use super::keys::{Holder, Key, new_id};
use super::wire::Outcome;
use super::{Aws, policy};
use crate::json::{new_hex_id, time};

impl Aws {
    pub(super) fn sts(&mut self, call: &Call) -> Outcome {
        match call.action {
            "GetCallerIdentity" => {
                Ok(json!({"Account": call.key.account, "Arn": call.caller(), "UserId": "AIDASANDBOX"}))
            }
            "AssumeRole" => self.assume_role(call),
            _ => Err(call.unknown_action()),
        }
    }

    fn assume_role(&mut self, call: &Call) -> Outcome {
        let form = call.form;
        let arn = form.sized("RoleArn", 20..=2048)?;
        let name = form.name("RoleSessionName", 2..=64)?;
        let external_id = form.get("ExternalId").map(|_| form.sized("ExternalId", 2..=1224)).transpose()?;
        let seconds =
            form.get("DurationSeconds").unwrap_or("3600").parse().ok().filter(|seconds| (900..=3600).contains(seconds));
        let seconds = seconds.ok_or_else(|| violation("DurationSeconds", "have value between 900 and 3600"))?;

        let account = arn.split(':').nth(4).unwrap_or_default();
        let names = [call.key.account.as_str(), &call.own_arn("root"), &call.caller(), &own_role(call)];
        // A missing role gets the same answer as a role that does not trust the caller.
        let role = self.accounts.get(account).and_then(|account| account.iam.role_by_arn(arn));
        let role = role.filter(|role| role.trust.trusts(&names, external_id)).ok_or_else(|| policy::denial(call))?;

        // Real tokens are Base64, so this one contains the characters that a careless encoding would corrupt.
        let id = new_id("ASIA");
        let secret = new_hex_id();
        let token = format!("{}/+{}==", new_hex_id(), new_hex_id());
        let expires = Timestamp::now() + SignedDuration::from_secs(seconds);
        let result = json!({
            "Credentials": {
                "AccessKeyId": id, "SecretAccessKey": secret, "SessionToken": token, "Expiration": time(expires, "Z"),
            },
            "AssumedRoleUser": {
                "Arn": call.arn("sts", account, &format!("assumed-role/{}/{name}", role.entity.name)),
                "AssumedRoleId": format!("{}:{name}", role.entity.id),
            },
        });
        let holder = Holder::Session { role: role.entity.name.clone(), name: name.into(), token, expires };
        self.keys.insert(id, Key { secret, account: account.into(), holder });
        Ok(result)
    }
}

/// A trust policy may name a session by its role.
fn own_role(call: &Call) -> String {
    match &call.key.holder {
        Holder::Session { role, .. } => call.own_arn(&format!("role/{role}")),
        Holder::User(_) => call.caller(),
    }
}
