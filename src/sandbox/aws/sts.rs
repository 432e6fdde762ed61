//! STS: who is calling, and sessions in a role.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::call::Call;
use super::form::{Form, violation};
use super::keys::{Holder, Key, new_id};
use super::policy::Policy;
use super::wire::{Outcome, Refusal, bad_request};
use super::{Aws, WEB_IDENTITY_TOKEN, rights};
use crate::json::{new_hex_id, overlay, time};

/// What both ways to assume a role ask for.
struct Session<'a> {
    role_arn: &'a str,
    partition: &'a str,
    account: &'a str,
    name: &'a str,
    duration: SignedDuration,
}

impl Session<'_> {
    fn read(form: &Form) -> Outcome<Session<'_>> {
        let role_arn = form.sized("RoleArn", 20..=2048)?;
        let name = form.name("RoleSessionName", 2..=64)?;
        let seconds =
            form.get("DurationSeconds").unwrap_or("3600").parse().ok().filter(|seconds| (900..=3600).contains(seconds));
        let seconds = seconds.ok_or_else(|| violation("DurationSeconds", "have value between 900 and 3600"))?;
        let part = |index| role_arn.split(':').nth(index).unwrap_or_default();
        Ok(Session {
            role_arn,
            partition: part(1),
            account: part(4),
            name,
            duration: SignedDuration::from_secs(seconds),
        })
    }
}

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
        let session = Session::read(form)?;
        let external_id = form.get("ExternalId").map(|_| form.sized("ExternalId", 2..=1224)).transpose()?;
        let names = [call.key.account.as_str(), &call.own_arn("root"), &call.caller(), &own_role(call)];
        // A missing role gets the same answer as a role that does not trust the caller.
        let started = self.start(&session, |trust| trust.trusts(&names, external_id));
        started.ok_or_else(|| rights::denial(call, call.action))
    }

    /// There are no identity providers here, so every role trusts the one token.
    pub(super) fn assume_role_with_web_identity(&mut self, form: &Form) -> Outcome {
        let session = Session::read(form)?;
        if form.sized("WebIdentityToken", 4..=20_000)? != WEB_IDENTITY_TOKEN {
            return Err(bad_request("InvalidIdentityToken", "The web identity token could not be validated."));
        }
        let denial = || Refusal::new(403, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity");
        let started = self.start(&session, |_| true).ok_or_else(denial)?;
        Ok(overlay(started, &json!({"SubjectFromWebIdentityToken": "sandbox", "Audience": "sandbox"})))
    }

    /// `None` if the role does not exist, or if its trust policy does not admit the caller.
    fn start(&mut self, session: &Session, admits: impl Fn(&Policy) -> bool) -> Option<Value> {
        let Session { role_arn, partition, account, name, duration } = *session;
        let role = self.accounts.get(account)?.iam.role_by_arn(role_arn).filter(|role| admits(&role.trust))?;

        // Real tokens are Base64, so this one contains the characters that a careless encoding would corrupt.
        let id = new_id("ASIA");
        let secret = new_hex_id();
        let token = format!("{}/+{}==", new_hex_id(), new_hex_id());
        let expires = Timestamp::now() + duration;
        let result = json!({
            "Credentials": {
                "AccessKeyId": id, "SecretAccessKey": secret, "SessionToken": token, "Expiration": time(expires, "Z"),
            },
            "AssumedRoleUser": {
                "Arn": format!("arn:{partition}:sts::{account}:assumed-role/{}/{name}", role.entity.name),
                "AssumedRoleId": format!("{}:{name}", role.entity.id),
            },
        });
        let holder = Holder::Session { role: role.entity.name.clone(), name: name.into(), token, expires };
        self.keys.insert(id, Key { secret, account: account.into(), holder });
        Some(result)
    }
}

/// A trust policy may name a session by its role.
fn own_role(call: &Call) -> String {
    match &call.key.holder {
        Holder::Session { role, .. } => call.own_arn(&format!("role/{role}")),
        Holder::User(_) => call.caller(),
    }
}
